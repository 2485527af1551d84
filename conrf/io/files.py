"""Files that are written whole or not at all, and our versioned safetensors container."""

import json
import math
import os
import tempfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ..errors import InputError

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike) -> None:
    """Refuse, before any work starts, a path that could not be written at its end."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder.")
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise InputError(f"Cannot write in the folder {path.parent}: {error.strerror}.") from error


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A scratch path that takes the place of `path` once the block has ended well."""
    path = Path(path)
    check_writable(path)
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".conrf-") as folder:
            scratch = Path(folder) / f"partial{path.suffix}"
            yield scratch
            scratch.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def write_tensors(
    path: PathLike, kind: str, version: int, arrays: Mapping[str, np.ndarray], details: Mapping[str, Any]
) -> None:
    """Store `arrays` and the JSON-able `details` as a file of one `kind` ("scene", "style", ...)."""
    header = json.dumps({"kind": kind, "version": version, **details}, default=lambda array: array.tolist())
    with replacing(path) as scratch:
        scratch.write_bytes(save({name: np.asarray(a, order="C") for name, a in arrays.items()}, {"conrf": header}))


@contextmanager
def read_tensors(path: PathLike, kind: str, version: int) -> Iterator[tuple[dict[str, np.ndarray], dict[str, Any]]]:
    """The arrays and details of a file of this `kind`, no newer than `version`.

    Build the stored object inside the block: a missing or misshapen part is then reported with the file's name.
    """
    if not Path(path).is_file():
        raise InputError(f"There is no {kind} file at {path}.")
    try:
        with safe_open(path, "np") as file:
            details = json.loads((file.metadata() or {}).get("conrf", "{}"))
            if details.get("kind") != kind:
                raise InputError(f"{path} is not a ConRF {kind} file.")
            if details["version"] > version:
                raise InputError(f"{path} has the newer {kind} format {details['version']}. Upgrade conrf to open it.")
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        yield arrays, details
    except InputError:
        raise
    except SafetensorError as error:
        with open(path, "rb") as stream:
            if stream.read(23) == b"version https://git-lfs":
                raise InputError(f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull`.") from error
        raise InputError(f"{path} is truncated or is not a safetensors file ({error}).") from error
    except KeyError as error:
        raise InputError(f"{path} is damaged: {error} is missing.") from error
    except (IndexError, OSError, RuntimeError, TypeError, ValueError, zlib.error) as error:
        raise InputError(f"{path} is damaged: {error}") from error


def pack(array: np.ndarray) -> np.ndarray:
    """The bytes of `array`, deflated."""
    return np.frombuffer(zlib.compress(array.tobytes()), np.uint8)


def unpack(packed: np.ndarray, dtype: type, shape: Sequence[int]) -> np.ndarray:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return np.frombuffer(bytearray(zlib.decompressobj().decompress(packed.tobytes(), size + 1)), dtype).reshape(shape)
