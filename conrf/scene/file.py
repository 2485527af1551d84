"""A fitted scene, and its file."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import PurePosixPath
from typing import Any, get_args

import numpy as np

from ..camera import Camera
from ..errors import InputError
from ..field import codec
from ..field.radiance import Field
from ..field.space import FAR, Kind, Space
from ..io.files import PathLike
from ..io.tensors import read_tensors, write_tensors
from .features import FeatureVolume
from .orbit import Orbit
from .selection.regions import Regions

FORMAT_VERSION = 2  # 1 held "selection", which is ignored, and no "regions"
MOST_PIXELS = 2**16  # of any length in a header
Part = tuple[dict[str, np.ndarray], dict[str, Any]]  # of a file: arrays, and JSON-able details


@dataclass(frozen=True, eq=False)
class Viewpoint:
    """Where one of the capture's photos was taken."""

    camera: Camera
    exposure: tuple[float, ...]  # the photo's gain on the field's red, green and blue
    held_out: bool


@dataclass(frozen=True, eq=False)
class Scene:
    field: Field
    orbit: Orbit
    viewpoints: dict[str, Viewpoint]  # by the photo's path inside the capture
    features: FeatureVolume
    basis_id: str  # of the feature basis that `features` is in
    window: int | None = None  # regions are named by the paper's windows of this many pixels, if not by patch tokens
    id: str = ""  # a hash of the stored field; a scene that is not from a file has none
    regions: Regions | None = None  # ready-made; without them, they are made when something is first selected

    @property
    def nbytes(self) -> int:
        return self.field.grid.table.nbytes + 2 * self.field.grid.occupied.nbytes

    def viewpoint(self, name: str) -> Viewpoint:
        """By a photo's file name, or by its path inside the capture."""
        path = PurePosixPath(name.replace("\\", "/"))
        found = [known for known in self.viewpoints if PurePosixPath(known).parts[-len(path.parts) :] == path.parts]
        if str(path) in found or len(found) == 1:
            return self.viewpoints[str(path) if str(path) in found else found[0]]
        if found:
            raise InputError(f"Several photos are named {name}. Give one of: {', '.join(found)}.")
        raise InputError(f"The scene has no photo named {name}. It has {', '.join(list(self.viewpoints)[:3])}, ...")

    def photograph(self, name: str) -> np.ndarray:
        """The plain render of one of the capture's photos, at the size at which it was fitted."""
        viewpoint = self.viewpoint(name)
        return self.field.picture(viewpoint.camera, viewpoint.exposure)

    def save(self, path: PathLike, grid: Part) -> None:
        """`grid` is the field's grid as `codec.encode` gave it: encoding loses detail, so it is done only once."""
        parts = {"grid": grid, "features": self.features.encode()}
        details = {
            "space": asdict(self.field.space),
            "pixels": self.field.pixels,
            "orbit": {"lens": asdict(self.orbit.lens), "target": self.orbit.target, "up": self.orbit.up},
            "viewpoints": {name: asdict(viewpoint) for name, viewpoint in self.viewpoints.items()},
            "basis": self.basis_id,
            "window": self.window,
        }
        _write(path, parts | ({"regions": self.regions.encode()} if self.regions else {}), details)

    @classmethod
    def load(cls, path: PathLike) -> "Scene":
        with read_tensors(path, "scene", FORMAT_VERSION) as stored:
            details, grid = stored[1], _part(stored, "grid")
            space, pixels = _space(details["space"]), _numbers(details["pixels"], 3).astype(np.float32)
            viewpoints = {
                name: Viewpoint(_camera(own["camera"]), tuple(_numbers(own["exposure"], 3).tolist()), own["held_out"])
                for name, own in details["viewpoints"].items()
            }
            features, window = FeatureVolume.decode(*_part(stored, "features")), details.get("window")
            sizes = _numbers([*pixels, features.voxel, features.step, window or 1], 6)
            if not viewpoints or sizes.min() <= 0 or sizes.max() > MOST_PIXELS:
                raise ValueError("it has no photos, or absurd sizes")
            aim, stands = details["orbit"], np.array([own.camera.position for own in viewpoints.values()])
            target, up = _numbers(aim["target"], 3), _numbers(aim["up"], 3)
            orbit = Orbit(_camera(aim["lens"]), target, up, stands, space.kind == "forward")
            regions = Regions.decode(*_part(stored, "regions")) if "regions" in details else None
            field = Field(space, codec.decode(*grid), pixels)
            return cls(field, orbit, viewpoints, features, details["basis"], window, _hash(grid[0]), regions)


def add_regions(source: PathLike, output: PathLike, regions: Regions) -> None:
    """Write the scene file `source` to `output` with `regions` inside. Its field stays as it is, and so does its id."""
    with read_tensors(source, "scene", FORMAT_VERSION) as stored:
        parts = {name: _part(stored, name) for name in ("grid", "features")} | {"regions": regions.encode()}
    _write(output, parts, {name: value for name, value in stored[1].items() if name != "selection"})


def _write(path: PathLike, parts: Mapping[str, Part], details: Mapping[str, Any]) -> None:
    arrays = {f"{part}.{name}": array for part, (own, _) in parts.items() for name, array in own.items()}
    write_tensors(path, "scene", FORMAT_VERSION, arrays, {**details, **{part: own for part, (_, own) in parts.items()}})


def _part(stored: Part, name: str) -> Part:
    arrays, details = stored
    return {key.partition(".")[2]: array for key, array in arrays.items() if key.startswith(f"{name}.")}, details[name]


def _hash(arrays: Mapping[str, np.ndarray]) -> str:
    return hashlib.sha256(b"".join(arrays[name].tobytes() for name in sorted(arrays))).hexdigest()[:16]


def _numbers(stored: Any, *shape: int) -> np.ndarray:
    """Raises ValueError unless they are finite, and of this shape."""
    return np.asarray_chkfinite(stored, float).reshape(shape)


def _space(stored: Mapping[str, Any]) -> Space:
    near, core = _numbers([stored["near"], stored.get("core", Space.core)], 2).tolist()  # format 1 had one core
    space = Space(stored["kind"], _numbers(stored["to_unit"], 4, 4), near, core)
    if space.kind not in get_args(Kind) or np.linalg.det(space.to_unit) == 0 or not 0 < core < FAR:
        raise ValueError("its space is impossible")
    return space


def _camera(stored: Mapping[str, Any]) -> Camera:
    camera = Camera.from_stored(stored)
    if not camera.is_sound or max(camera.size) > MOST_PIXELS:
        raise ValueError("one of its cameras is impossible")
    return camera
