"""Splat files: PLY, compressed PLY, SPZ and SOG."""

import gzip
import json
import re
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from ..errors import InputError
from .value import Splats

MAX_SPLATS = 10_000_000
PACKED_BYTES = 100  # more than a splat takes in an SPZ or a SOG, once that is unzipped
HEADER_BYTES = 1 << 16
PLY_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4"}
MEANS, NORMALS, BASE, SHINE = list("xyz"), ["nx", "ny", "nz"], [f"f_dc_{i}" for i in range(3)], 15
SCALES, QUATERNIONS = [f"scale_{i}" for i in range(3)], [f"rot_{i}" for i in range(4)]
REST = [f"f_rest_{i}" for i in range(3 * SHINE)]
PROPERTIES = [*MEANS, *NORMALS, *BASE, *REST, "opacity", *SCALES, *QUATERNIONS]  # of the original trainer's PLY


def read_splats(path: Path) -> Splats:
    """From a file, or from the folder or the meta.json of an unbundled SOG."""
    path = path / "meta.json" if path.is_dir() else path
    readers = {".ply": _read_ply, ".spz": _read_spz, ".sog": _read_sog, ".json": _read_sog}
    if path.suffix.lower() not in readers:
        raise InputError(f"Cannot read {path.name} as Gaussian splats. Convert it to .ply, .spz or .sog.")
    try:
        return readers[path.suffix.lower()](path)
    except InputError:
        raise
    except Exception as error:  # a damaged file can fail anywhere in a parser
        cause = getattr(error, "strerror", None) or f"it is damaged, or of another kind ({error})"
        raise InputError(f"Cannot read {path} as Gaussian splats: {cause}.") from error


def holds_splats(path: Path) -> bool:
    """By its name, and where other files share that, by how it starts."""
    marks = {".ply": "f_dc_0|packed_position", "meta.json": '"means"'}
    mark = marks.get(path.name) or marks.get(path.suffix.lower())
    with suppress(OSError):
        return bool(re.search(mark, _start(path))) if mark else path.suffix.lower() in (".spz", ".sog")
    return False


def usual_up(path: Path) -> str:
    """SPZ has y up, and nerfstudio says its own. The others follow COLMAP."""
    stated = re.search(r"(?i)comment vertical axis: ([xyz])", _header(path)) if path.suffix.lower() == ".ply" else None
    return stated[1].lower() if stated else "y" if path.suffix.lower() == ".spz" else "-y"


def write_ply(path: Path, splats: Splats) -> None:
    """With all 62 properties, since some importers take nothing else."""
    header = [f"element vertex {len(splats)}", *(f"property float {name}" for name in PROPERTIES)]
    with path.open("wb") as file:
        file.write("\n".join(["ply", "format binary_little_endian 1.0", *header, "end_header", ""]).encode())
        for part in (splats[start : start + 10_000] for start in range(0, len(splats), 10_000)):
            shine = np.pad(part.shine, ((0, 0), (0, SHINE - part.shine.shape[1]), (0, 0))).transpose(0, 2, 1)
            colours = np.zeros_like(part.base), part.base, shine.reshape(len(part), -1), part.logits[:, None]
            np.hstack([part.means, *colours, part.log_scales, part.quaternions], dtype="<f4").tofile(file)


def write_spz(path: Path, splats: Splats) -> None:
    """Version 3, which viewers read most widely. Positions keep a thirtieth of the usual splat's size."""
    splats = splats.drawable()
    wanted, room = np.log2(30) - np.median(splats.log_scales.max(1)) / np.log(2), 23 - np.log2(abs(splats.means).max())
    if room < min(wanted - 3, 12):
        raise InputError("These splats lie too far from their origin for an SPZ to hold them. Write a .ply.")
    arrays = splats.means, splats.log_scales, splats.quaternions, splats.logits, splats.base, splats.shine
    _gsply().write_spz(path, _gsply().GSData(*arrays), fractional_bits=int(np.clip(min(wanted + 1, room), 1, 23)))


def _read_ply(path: Path) -> Splats:
    """Plain ones are read here, since gsply misreads those that hold anything besides floats."""
    header = _header(path)
    listed = re.findall(r"element (\w+) (\d+)((?:\s+(?:property|comment).*)*)", header)
    elements = {name: (int(count), lines) for name, count, lines in listed}
    if not header.startswith("ply") or "vertex" not in elements:
        raise ValueError("it has no PLY header")
    count, properties = elements["vertex"][0], re.findall(r"property (\w+) (\w+)", elements["vertex"][1])
    names = [name for _, name in properties]
    if "chunk" not in elements and not {*MEANS, *BASE, "opacity", *SCALES[:2], *QUATERNIONS} <= set(names):
        kind = "a mesh" if elements.get("face", (0,))[0] else "a point cloud"
        raise InputError(f"{path.name} is {kind}, not Gaussian splats. Give splats, or the photos of the capture.")
    _check_count(path, count)
    if "binary_little_endian" not in header:
        raise InputError(f"{path.name} is a text or big-endian PLY. Save the splats as a binary one.")
    if "chunk" in elements:
        return _of(_gsply().plyread(path))
    row = np.dtype([(name, PLY_TYPES.get(kind, kind)) for kind, name in properties])
    if path.stat().st_size < len(header) + count * row.itemsize:
        raise ValueError("it is cut short")
    rows = np.memmap(path, row, "r", len(header), count)

    def columns(wanted: list[str], dtype: type = np.float32) -> np.ndarray:
        values = structured_to_unstructured(rows[wanted]) if wanted else np.empty((count, 0))
        return np.array(values, dtype, order="C")

    scales = columns([name for name in SCALES if name in names])
    scales = np.pad(scales, ((0, 0), (0, 3 - scales.shape[1])), constant_values=-20)  # 2DGS's are flat
    shine = columns([name for name in REST if name in names]).reshape(count, 3, -1).transpose(0, 2, 1)
    return Splats(columns(MEANS, float), scales, columns(QUATERNIONS), columns(["opacity"])[:, 0], columns(BASE), shine)


def _read_spz(path: Path) -> Splats:
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
    with gzip.open(path) if zipped else path.open("rb") as content:
        if (start := content.read(12))[:4] != b"NGSP":
            raise ValueError("it has no SPZ header")
        _check_count(path, count := int.from_bytes(start[8:], "little"))
        content.seek(count * PACKED_BYTES + HEADER_BYTES)
        if content.read(1):
            raise ValueError("it holds far more than its splats")
    return _of(_gsply().read_spz(path))


def _read_sog(path: Path) -> Splats:
    if path.suffix.lower() == ".json":
        meta = json.loads(path.read_bytes())
    else:
        with zipfile.ZipFile(path) as bundle:
            if sum(entry.file_size for entry in bundle.infolist()) > MAX_SPLATS * PACKED_BYTES:
                raise ValueError("it holds far more than splats")
            meta = json.loads(bundle.read("meta.json"))
    if "lodLevels" in meta:
        raise InputError(f"{path.name} lists levels of detail. Give the splats as one .sog or .ply.")
    names = [name for part in meta.values() if isinstance(part, dict) for name in part.get("files", ())]
    if any(Path(name).name != name for name in names):
        raise ValueError("it names files outside its folder")
    _check_count(path, meta["count"] if "count" in meta else meta["means"]["shape"][0])
    return _of(_gsply().sogread(path))


def _gsply() -> Any:
    """Imported only when needed, since that fails where numba finds no folder to write in."""
    import gsply

    return gsply


def _of(data: Any) -> Splats:
    shine = np.zeros((len(data.means), 0, 3)) if data.shN is None else data.shN
    others = data.scales, data.quats, data.opacities, data.sh0, shine
    return Splats(np.array(data.means, float), *(np.ascontiguousarray(array, np.float32) for array in others))


def _start(path: Path) -> str:
    with path.open("rb") as file:
        return file.read(HEADER_BYTES).decode("latin-1")


def _header(path: Path) -> str:
    found = re.match(r"(?s).*?end_header\r?\n", _start(path))
    return found[0] if found else ""


def _check_count(path: Path, count: int) -> None:
    if not 0 < count <= MAX_SPLATS:
        raise InputError(f"{path.name} holds {count:,} splats, and ConRF takes 1 to {MAX_SPLATS:,}.")
