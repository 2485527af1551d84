"""A perspective camera with OpenCV's axes (right, down, forward) and lens model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

OPENGL_AXES = np.array([1, -1, -1, 1])  # scales a pose's columns between OpenCV's axes and OpenGL's


@dataclass(frozen=True, eq=False)
class Camera:
    pose: np.ndarray  # [3, 4] camera-to-world
    width: int
    height: int
    fx: float
    fy: float
    cx: float  # the first pixel's centre is (0.5, 0.5)
    cy: float
    distortion: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0, 0.0)  # k1, k2, p1, p2, k3

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Camera":
        """The reverse of `dataclasses.asdict`, after a trip through JSON."""
        pose, lens = np.array(stored["pose"], float).reshape(3, 4), np.array(stored["distortion"], float).reshape(5)
        fx, fy, cx, cy = (float(stored[name]) for name in ("fx", "fy", "cx", "cy"))
        return cls(pose, int(stored["width"]), int(stored["height"]), fx, fy, cx, cy, tuple(lens.tolist()))

    @property
    def is_sound(self) -> bool:
        """Whether its numbers are finite, and its sizes positive."""
        sizes = float(self.width), float(self.height), self.fx, self.fy
        return bool(np.isfinite([*self.pose.flat, *sizes, self.cx, self.cy, *self.distortion]).all()) and min(sizes) > 0

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def position(self) -> np.ndarray:
        return self.pose[:, 3]

    @property
    def forward(self) -> np.ndarray:
        return self.pose[:, 2]

    def slopes(self, pixels: np.ndarray) -> np.ndarray:
        """[N, 3]: the points at depth 1 behind `pixels` [N, 2], in the camera's frame and without its distortion."""
        return np.column_stack([(pixels - (self.cx, self.cy)) / (self.fx, self.fy), np.ones(len(pixels))])

    def project(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pixels [N, 2] and z-depths [N] of world `points` [N, 3], without the lens's distortion."""
        local = (points - self.position) @ self.pose[:, :3]
        return local[:, :2] / np.maximum(local[:, 2:], 1e-30) * (self.fx, self.fy) + (self.cx, self.cy), local[:, 2]

    def resized(self, width: int, height: int) -> "Camera":
        """The same view on another pixel grid."""
        x, y = width / self.width, height / self.height
        return replace(self, width=width, height=height, fx=self.fx * x, fy=self.fy * y, cx=self.cx * x, cy=self.cy * y)

    def cropped(self, left: float, top: float, width: int, height: int) -> "Camera":
        """A window of this view. It may reach beyond the picture."""
        return replace(self, width=width, height=height, cx=self.cx - left, cy=self.cy - top)

    def covering(self, width: int, height: int) -> "Camera":
        """The largest central part of this view that has this shape, on this many pixels."""
        scale = max(width / self.width, height / self.height)
        zoomed = replace(self, fx=self.fx * scale, fy=self.fy * scale, cx=self.cx * scale, cy=self.cy * scale)
        return zoomed.cropped((self.width * scale - width) / 2, (self.height * scale - height) / 2, width, height)

    def shape_at(self, longer_side: int) -> tuple[int, int]:
        """The width and height, both even, of this picture's shape at another size."""
        scale = longer_side / max(self.width, self.height)
        return even(self.width * scale), even(self.height * scale)

    @property
    def key(self) -> tuple[object, ...]:
        """Equal for equal cameras."""
        return self.pose.tobytes(), self.width, self.height, self.fx, self.fy, self.cx, self.cy, self.distortion


def even(side: float) -> int:
    return max(2 * round(side / 2), 2)
