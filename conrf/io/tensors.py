"""The safetensors container of scenes, styles and weights: a kind, a version, a checksum, details and arrays."""

import hashlib
import json
import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ..errors import InputError
from .files import PathLike, replacing

Arrays = dict[str, np.ndarray]
MAX_UNPACKED_BYTES = 2**29  # of one array; a scene's largest takes a few MB
MAX_DIMENSIONS = 8


def write_tensors(
    path: PathLike, kind: str, version: int, arrays: Mapping[str, np.ndarray], details: Mapping[str, Any]
) -> None:
    """Store `arrays` and the JSON-able `details` as a file of one `kind` ("scene", "style", ...).

    An existing file of another kind is not replaced.
    """
    stored = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    # "checked" says a second time that there is a checksum, so that one flipped bit cannot hide it.
    header = {**details, "kind": kind, "version": version, "checked": True}
    header["checksum"] = _checksum(stored, header)
    with replacing(path, kind) as scratch:
        scratch.write_bytes(save(stored, {"conrf": _json(header)}))


@contextmanager
def read_tensors(path: PathLike, kind: str, version: int) -> Iterator[tuple[Arrays, dict[str, Any]]]:
    """The arrays and details of a file of this `kind`, no newer than `version`.

    Build the stored object inside the block, where a KeyError or a ValueError is reported as damage to the file.
    Other errors are the program's, unless the file has no checksum to vouch for it.
    """
    arrays, details = _read(Path(path), kind, version)
    doubts = () if "checked" in details else (ArithmeticError, AttributeError, IndexError, RuntimeError, TypeError)
    try:
        yield arrays, details
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{path} is damaged: {error} is missing.") from error
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from error
    except doubts as error:
        raise InputError(f"{path} has no checksum, and may be damaged: reading it gave {error!r}.") from error


def pack(array: np.ndarray) -> np.ndarray:
    """The bytes of `array`, deflated."""
    return np.frombuffer(zlib.compress(array.tobytes()), np.uint8)


def unpack(packed: np.ndarray, dtype: type, shape: Sequence[int]) -> np.ndarray:
    """The reverse of `pack`. Raises ValueError unless the bytes fill `shape`, which may come from a header."""
    size = checked_count(shape, MAX_UNPACKED_BYTES // np.dtype(dtype).itemsize) * np.dtype(dtype).itemsize
    try:
        data = zlib.decompressobj().decompress(packed.tobytes(), size + 1)
    except zlib.error as error:
        raise ValueError(f"an array cannot be unpacked ({error})") from error
    return np.frombuffer(bytearray(data), dtype).reshape(shape)


def checked_count(shape: object, most: int) -> int:
    """The number of elements in a `shape` from a header. Raises ValueError if it is no shape, or has over `most`."""
    sides = shape if isinstance(shape, list | tuple) and len(shape) <= MAX_DIMENSIONS else [-1]
    if not all(type(side) is int and 0 <= side <= most for side in sides) or math.prod(sides) > most:
        raise ValueError(f"an array cannot have the shape {str(shape)[:60]}")
    return math.prod(sides)


def _read(path: Path, kind: str, version: int) -> tuple[Arrays, dict[str, Any]]:
    if not path.is_file():
        raise InputError(f"There is no {kind} file at {path}.")
    try:
        with path.open("rb") as stream:
            if stream.read(23) == b"version https://git-lfs":
                raise InputError(f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull`.")
        with safe_open(path, "np") as file:
            details = dict(json.loads((file.metadata() or {}).get("conrf", "{}")))
            if details.get("kind") != kind:
                raise InputError(f"{path} is not a ConRF {kind} file.")
            if details["version"] > version:
                raise InputError(f"{path} has the newer {kind} format {details['version']}. Upgrade conrf to open it.")
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except SafetensorError as error:
        raise InputError(f"{path} is truncated or is not a safetensors file ({error}).") from error
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: its header cannot be read.") from error
    if {"checked", "checksum"} & details.keys() and details.pop("checksum", None) != _checksum(arrays, details):
        raise InputError(f"{path} is damaged: it does not match its checksum. Copy or download it again.")
    return arrays, details


def _checksum(arrays: Arrays, header: Mapping[str, Any]) -> str:
    digest = hashlib.sha256(_json(header).encode())
    for name, array in sorted(arrays.items()):
        digest.update(_json([name, array.dtype.name, array.shape]).encode())
        digest.update(array.ravel().data)
    return digest.hexdigest()


def _json(value: object) -> str:
    return json.dumps(value, default=lambda array: array.tolist())
