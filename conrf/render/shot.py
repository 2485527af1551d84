"""Which cameras to render."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ..camera import OPENGL_AXES, Camera, even
from ..errors import InputError, check_range
from ..io.files import PathLike
from ..scene.file import Scene

MAX_FRAMES = 10_000
MIN_SIDE, MAX_SIDE = 16, 4096
MAX_PATH_BYTES = 20 * 10**6
KEY_CANDIDATES = 48

Size = int | Sequence[int]
CameraPath = PathLike | ArrayLike


@dataclass(frozen=True, eq=False)
class Shot:
    cameras: list[Camera]
    path: list[Camera]  # what the key views must cover; it does not depend on the number of frames
    exposure: tuple[float, ...] = (1.0, 1.0, 1.0)

    @classmethod
    def plan(cls, scene: Scene, frames: int, size: Size, view: str | None, path: CameraPath | None) -> "Shot":
        if view is not None and path is not None:
            raise InputError("Give either a view or a camera path, not both.")
        if view is not None:
            viewpoint = scene.viewpoint(view)
            return cls(_sized([viewpoint.camera], size), [viewpoint.camera], viewpoint.exposure)
        if path is not None:
            cameras = [replace(scene.orbit.lens, pose=pose * OPENGL_AXES) for pose in _read_path(path)]
            whole = cameras[:: -(-len(cameras) // KEY_CANDIDATES)]
        else:
            _check_whole("frames", frames, 1, MAX_FRAMES)
            cameras, whole = scene.orbit.cameras(frames), scene.orbit.cameras(KEY_CANDIDATES)
        return cls(_sized(cameras, size), whole)


def _check_whole(name: str, value: object, low: int, high: int) -> None:
    if not isinstance(value, Integral):
        raise InputError(f"{name.capitalize()} must be a whole number, not {value!r}.")
    check_range(name, int(value), low, high)


def _sized(cameras: list[Camera], size: Size) -> list[Camera]:
    sides = list(size) if isinstance(size, tuple | list) else [size]
    if len(sides) not in (1, 2):
        raise InputError(f"Size must be the longer side or (width, height), not {size!r}.")
    for side in sides:
        _check_whole("size", side, MIN_SIDE, MAX_SIDE)
    lengths = np.array(sides, int).tolist()
    shape = cameras[0].shape_at(lengths[0]) if len(lengths) == 1 else [even(side) for side in lengths]
    return [camera.covering(*shape) for camera in cameras]


def _read_path(path: CameraPath) -> np.ndarray:
    """Poses [T, 3, 4] with OpenGL's axes, from an array or from a file laid out like transforms.json."""
    name = str(path) if isinstance(path, str | os.PathLike) else "The camera path"
    try:
        if isinstance(path, str | os.PathLike):
            check_range(f"the size of {name} in bytes", Path(path).stat().st_size, 0, MAX_PATH_BYTES)
            path = [frame["transform_matrix"] for frame in json.loads(Path(path).read_bytes())["frames"]]
        poses = np.array(path, float)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from error
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f'{name} must hold "frames", each with a 4x4 "transform_matrix" ({error}).') from error
    if poses.shape[1:] not in ((3, 4), (4, 4)) or not np.isfinite(poses).all():
        raise InputError(f"{name} must be a list of finite 4x4 camera-to-world matrices.")
    check_range("the number of cameras", len(poses), 1, MAX_FRAMES)
    turns = poses[:, :3, :3]
    if np.abs(turns @ turns.transpose(0, 2, 1) - np.eye(3)).max() > 0.01 or np.linalg.det(turns).min() < 0:
        raise InputError(f"{name} has a matrix that is scaled, skewed or mirrored, not a rotation and a position.")
    return poses[:, :3]
