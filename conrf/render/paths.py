"""Camera paths that users bring: matrices, a transforms.json, or a path saved from nerfstudio's viewer."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from ..camera import Camera
from ..errors import InputError, check_range
from ..io.cameras import UnsupportedLensError, read_lens, read_pose
from ..io.files import PathLike, protect
from ..options import MAX_FRAMES
from ..scene.file import Scene

MAX_PATH_BYTES = 20 * 10**6


class Stop(NamedTuple):
    """One camera of a path. With neither a lens nor a field of view, it has the scene's own."""

    pose: np.ndarray  # [3, 4]
    lens: Camera | None = None
    fov: float | None = None  # vertical, in degrees; `lens` then gives only the picture's shape


def read_path(path: PathLike | ArrayLike, scene: Scene) -> list[Stop]:
    name = str(path) if isinstance(path, str | os.PathLike) else "The camera path"
    try:
        if isinstance(path, str | os.PathLike):
            check_range(f"the size of {name} in bytes", Path(path).stat().st_size, 0, MAX_PATH_BYTES)
            protect(path)
            meta = json.loads(Path(path).read_bytes())
            stops = list(_viewer_stops(meta, scene) if "camera_path" in meta else _transform_stops(meta, scene))
        elif (matrices := np.array(path, float)).ndim == 3:
            stops = [Stop(read_pose(matrix)) for matrix in matrices]
        else:
            raise ValueError("it must be a list of 4x4 camera-to-world matrices")
        check_range("the number of cameras", len(stops), 1, MAX_FRAMES)
        for stop in stops:
            _check(stop)
        return stops
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from error
    except UnsupportedLensError as error:
        raise InputError(f"{name} has {error} cameras, and only perspective ones can be rendered.") from error
    except KeyError as error:
        raise InputError(f"{name} lacks {error}. Give a transforms.json, or a path from nerfstudio.") from error
    except (ArithmeticError, AttributeError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"{name} cannot be used: {error}.") from error


def _transform_stops(meta: dict[str, Any], scene: Scene) -> Iterator[Stop]:
    for frame in meta["frames"]:
        settings = {name: value for given in (meta, frame) for name, value in given.items() if value is not None}
        if "w" in settings and "h" in settings:
            size = float(settings["w"]), float(settings["h"])
        elif "cx" in settings and "cy" in settings:
            size = 2 * float(settings["cx"]), 2 * float(settings["cy"])
        elif "fl_x" in settings or "fl_y" in settings:
            raise ValueError('it gives a focal length in pixels, but no "w" and "h"')
        else:
            size = scene.orbit.lens.size
        yield Stop(read_pose(frame["transform_matrix"]), read_lens(settings, *size))


def _viewer_stops(meta: dict[str, Any], scene: Scene) -> Iterator[Stop]:
    """The viewer's world is the capture's, turned so that the cameras' mean up is z, centred, and scaled to fit ±1."""
    if (kind := meta.get("camera_type", "perspective")).lower() != "perspective":
        raise UnsupportedLensError(kind)
    poses = np.array([viewpoint.camera.pose for viewpoint in scene.viewpoints.values()])
    centre = poses[:, :, 3].mean(0)
    back = Rotation.align_vectors(-poses[:, :, 1].mean(0), [0, 0, 1])[0].as_matrix()
    scale = np.abs((poses[:, :, 3] - centre) @ back).max()
    shape = scene.orbit.lens.resized(round(meta["render_width"]), round(meta["render_height"]))
    for camera in meta["camera_path"]:
        pose = back @ read_pose(np.reshape(camera["camera_to_world"], (4, 4)))
        pose[:, 3] = pose[:, 3] * scale + centre
        yield Stop(pose, shape, float(camera["fov"]))


def _check(stop: Stop) -> None:
    turn, lens = stop.pose[:, :3], stop.lens
    if not np.isfinite(stop.pose).all():
        raise ValueError("a matrix is not finite")
    if np.abs(turn @ turn.T - np.eye(3)).max() > 0.01 or np.linalg.det(turn) < 0:
        raise ValueError("a matrix is scaled, skewed or mirrored, not a rotation and a position")
    if stop.fov is not None and not 0 < stop.fov < 180:
        raise ValueError(f"a field of view of {stop.fov:g} degrees is impossible")
    if lens and not lens.is_sound:
        raise ValueError("a size or a focal length is not a positive number")
