"""Cameras as `transforms.json` states them, for captures and for camera paths. A wrong value raises ValueError."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..camera import OPENGL_AXES, Camera

PERSPECTIVE = ("OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL", "FULL_OPENCV", "PERSPECTIVE")


class UnsupportedLensError(ValueError):
    """Its message is the camera model's name."""


def read_pose(given: ArrayLike) -> np.ndarray:
    """Our pose [3, 4] of a camera-to-world matrix whose axes are right, up and back."""
    matrix = np.array(given, float)
    if matrix.shape not in ((3, 4), (4, 4)):
        raise ValueError("its matrix is not 4x4")
    if len(matrix) == 4 and (np.abs(matrix[3, :3]) > 1e-4).any():
        raise ValueError("its matrix looks transposed: it must end 0 0 0 1")
    return matrix[:3] * OPENGL_AXES


def read_lens(settings: Mapping[str, Any], width: float, height: float) -> Camera | None:
    """The intrinsics of a picture of this size, or None where `settings` give no focal length."""
    model = "fisheye" if settings.get("is_fisheye") in (True, "true") else settings.get("camera_model", "OPENCV")
    lens = settings.get("distortion_params") or [settings.get(key, 0) for key in ("k1", "k2", "k3", "k4", "p1", "p2")]
    k1, k2, k3, k4, p1, p2 = map(float, lens)
    if model.upper() not in PERSPECTIVE:
        raise UnsupportedLensError(model)
    if k4:
        raise UnsupportedLensError(f"{model} with k4")
    fx, fy = _focal(settings, "x", width), _focal(settings, "y", height)
    if not fx and not fy:
        return None
    cx, cy = float(settings.get("cx", width / 2)), float(settings.get("cy", height / 2))
    return Camera(np.eye(3, 4), round(width), round(height), fx or fy, fy or fx, cx, cy, (k1, k2, p1, p2, k3))


def _focal(settings: Mapping[str, Any], axis: str, pixels: float) -> float:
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
