"""A perspective camera with OpenCV's axes (right, down, forward) and lens model."""

from dataclasses import dataclass, replace

import numpy as np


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

    @property
    def position(self) -> np.ndarray:
        return self.pose[:, 3]

    @property
    def forward(self) -> np.ndarray:
        return self.pose[:, 2]

    def resized(self, width: int, height: int) -> "Camera":
        """The same view on another pixel grid."""
        x, y = width / self.width, height / self.height
        return replace(self, width=width, height=height, fx=self.fx * x, fy=self.fy * y, cx=self.cx * x, cy=self.cy * y)
