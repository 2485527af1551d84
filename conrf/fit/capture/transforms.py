"""`transforms.json` and its splits, as Blender, instant-ngp and nerfstudio write them."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from ...camera import OPENGL_AXES, Camera
from ...errors import InputError
from .folder import Folder, Name
from .limits import MAX_JSON_BYTES
from .photo import MISSING, Capture, Photo, assemble, check_count, unsupported_lens
from .pictures import opened

WHOLE, TRAIN, TEST = "transforms.json", "transforms_train.json", "transforms_test.json"
PERSPECTIVE = ("OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL", "FULL_OPENCV", "PERSPECTIVE")


def read_transforms(folder: Folder, base: Name) -> Capture:
    files = [file for file in (TRAIN if base / TRAIN in folder.files else WHOLE, TEST) if base / file in folder.files]
    bases = [base, *folder.image_folders(base)]
    photos: list[Photo] = []
    left_out, dialects = {}, []
    for file in files:
        try:
            meta = _load(folder.root / base / file)
            dialects.append(_dialect(meta))
            check_count(len(photos) + len(meta["frames"]))
            split = meta.get("test_filenames") or meta.get("val_filenames") or []
            tests = {folder.find(written, bases) for written in split}
            for frame in meta["frames"]:
                name = folder.find(frame["file_path"], bases)
                if name is None:
                    left_out[frame["file_path"]] = MISSING
                    continue
                settings = frame | meta if dialects[-1] == "nerfstudio" else meta | frame
                camera = _camera(settings, folder.root / name, file)
                photos.append(Photo(str(name), folder.root / name, camera, held_out=file == TEST or name in tests))
        except InputError:
            raise
        except KeyError as error:
            raise InputError(f"{file} lacks {error}.") from error
        except (ArithmeticError, AttributeError, OSError, RecursionError, TypeError, ValueError) as error:
            raise InputError(f"{file} is damaged or is not a NeRF transforms file: {error}.") from error
    return assemble(photos, dialects[0], left_out)


def _load(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_JSON_BYTES:
        raise InputError(f"{path.name} is larger than {MAX_JSON_BYTES // 10**6} MB.")
    return json.loads(path.read_bytes(), object_pairs_hook=lambda pairs: {k: v for k, v in pairs if v is not None})


def _dialect(meta: dict[str, Any]) -> str:
    if "aabb_scale" in meta and "camera_model" not in meta:
        return "instant-ngp"
    if "camera_angle_x" in meta and "camera_model" not in meta:
        return "instant-ngp" if "fl_x" in meta else "Blender"
    return "nerfstudio"


def _camera(settings: dict[str, Any], picture: Path, file: str) -> Camera:
    """One frame's camera, at the size that the file states, or else at the picture's."""
    model = "fisheye" if settings.get("is_fisheye") in (True, "true") else settings.get("camera_model", "OPENCV")
    if model.upper() not in PERSPECTIVE:
        raise unsupported_lens(file, model)
    lens = settings.get("distortion_params") or [settings.get(key, 0) for key in ("k1", "k2", "k3", "k4", "p1", "p2")]
    k1, k2, k3, k4, p1, p2 = map(float, lens)
    if k4:
        raise unsupported_lens(file, f"{model} with k4")

    if "w" in settings and "h" in settings:
        width, height = float(settings["w"]), float(settings["h"])
    else:
        with opened(picture) as image:
            width, height = image.size
    fx, fy = _focal(settings, "x", width), _focal(settings, "y", height)
    if not fx and not fy:
        raise InputError(f"{file} gives no focal length for {picture.name}: it needs fl_x or camera_angle_x.")
    cx, cy = float(settings.get("cx", width / 2)), float(settings.get("cy", height / 2))

    matrix = np.array(settings["transform_matrix"], float)
    if matrix.shape not in ((3, 4), (4, 4)):
        raise InputError(f"In {file}, the transform_matrix of {picture.name} is not 4x4.")
    if len(matrix) == 4 and (np.abs(matrix[3, :3]) > 1e-4).any():
        raise InputError(f"In {file}, the transform_matrix of {picture.name} looks transposed: it must end 0 0 0 1.")
    pose = matrix[:3] * OPENGL_AXES
    return Camera(pose, round(width), round(height), fx or fy, fy or fx, cx, cy, (k1, k2, p1, p2, k3))


def _focal(settings: dict[str, Any], axis: str, pixels: float) -> float:
    """The focal length along one axis, or 0 where the file gives none."""
    if f"{axis}_fov" in settings:
        angle = math.radians(float(settings[f"{axis}_fov"]))
    elif f"fl_{axis}" in settings:
        return float(settings[f"fl_{axis}"])
    else:
        angle = float(settings.get(f"camera_angle_{axis}", 0))
    if not 0 <= angle < math.pi:
        raise ValueError(f"a field of view of {angle:g} radians is impossible")
    return pixels / 2 / math.tan(angle / 2) if angle else 0.0
