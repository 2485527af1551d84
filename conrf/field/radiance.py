"""A fitted field, as cameras see it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..camera import Camera
from .grid import Grid
from .kernel import BACK, FRONT, FRONT_SHARE, OPACITY, Tracer
from .simd import inline, kernel
from .space import Space, cube_point, unit_point

f = np.float32
SMOOTH = 13.0  # pixels of depth within which neighbouring rays, or a ray's layers, are taken to meet one surface
BAND = 1 << 19  # rays traced together


@dataclass(frozen=True, eq=False)
class View:
    """What one camera sees."""

    picture: np.ndarray  # [H, W, 3] in 0..1
    opacity: np.ndarray  # [H, W]
    places: np.ndarray  # [H, W, 3]: where each pixel's main surface lies, see `Field.pixels`
    points: np.ndarray  # [H, W, 3]: the same in unit space


@dataclass(frozen=True, eq=False)
class Field:
    space: Space
    grid: Grid
    pixels: np.ndarray  # [3]: the cube's half sides in pixels of a usual view. A "place" is a cube point times this.

    @cached_property
    def tracer(self) -> Tracer:
        return Tracer(self.grid, self.space.contracted)

    @property
    def isolated(self) -> bool:
        """Whether there is nothing behind the scene. Such a background is drawn white."""
        return self.space.kind == "object"

    @property
    def depth_pixels(self) -> float:
        """About how many pixels one unit of a ray's s spans."""
        return float(self.pixels[2] if self.space.kind == "forward" else self.pixels.mean())

    @property
    def detail(self) -> float:
        """Texels for each pixel of a usual view."""
        return float(self.grid.shape[0] / (2 * self.pixels[0]))

    def picture(self, camera: Camera, exposure: Any = (1, 1, 1)) -> np.ndarray:
        """uint8 [H, W, 3]."""
        out, rows = np.empty((camera.height, camera.width, 3), np.uint8), max(BAND // camera.width, 1)
        for top in range(0, camera.height, rows):
            band = camera.cropped(0, top, camera.width, min(rows, camera.height - top))
            traced = self.tracer.trace(self.space.camera_rays(band))
            _develop(traced, self.isolated, np.array(exposure, f), out[top : top + rows].reshape(-1, 3))
        return out

    def view(self, camera: Camera) -> View:
        rays, shape = self.space.camera_rays(camera), (camera.height, camera.width)
        traced = self.tracer.trace(rays)
        picture, (places, points) = np.empty((len(rays), 3), np.uint8), np.empty((2, len(rays), 3), f)
        _develop(traced, self.isolated, np.ones(3, f), picture)
        _locate(rays, traced, self.space.contracted, self.pixels, f(SMOOTH / self.depth_pixels), places, points)
        opacity = traced[:, OPACITY].reshape(shape).copy() if self.isolated else np.ones(shape, f)
        return View(picture.reshape(*shape, 3) / f(255), opacity, places.reshape(*shape, 3), points.reshape(*shape, 3))


@inline
def layers(traced: Any, r: Any, smooth: Any) -> Any:
    """The s of ray r's front and back layer, and the front's share. Layers that lie close become one."""
    front, back, share = traced[r, FRONT], traced[r, BACK], traced[r, FRONT_SHARE]
    mean = back + (front - back) * share
    apart = min(max((back - front) / smooth - f(2), f(0)), f(1))
    return mean + (front - mean) * apart, mean + (back - mean) * apart, share


@kernel
def _develop(traced: Any, isolated: Any, exposure: Any, out: Any) -> None:
    for r in range(len(traced)):
        opacity = traced[r, OPACITY]
        empty = isolated or opacity < f(1e-3)
        gain, white = (f(1), f(1) - opacity) if empty else (f(1) / opacity, f(0))
        for c in range(3):
            out[r, c] = min(max((traced[r, c] * gain * exposure[c] + white) * f(255) + f(0.5), f(0)), f(255))


@kernel
def _locate(rays: Any, traced: Any, contracted: Any, pixels: Any, smooth: Any, places: Any, points: Any) -> None:
    for r in range(len(rays)):
        front, back, share = layers(traced, r, smooth)
        point = unit_point(rays, r, front if share > f(0.5) else back, contracted)
        place = cube_point(point, contracted)
        for i in range(3):
            places[r, i], points[r, i] = place[i] * pixels[i], point[i]
