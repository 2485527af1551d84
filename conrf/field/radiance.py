"""A fitted field, as cameras see it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..camera import Camera
from .grid import Grid
from .kernel import BACK, FRONT, FRONT_SHARE, OPACITY, Tracer
from .simd import in_parallel, inline, kernel
from .space import Space, cube_point, unit_point

f = np.float32
STRIDE = 4  # pixels between the rays that outline a surface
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
    pixels: (
        np.ndarray
    )  # [3]: the cube's half sides in pixels of a 504-pixel view. A "place" is a cube point times this.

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

    def surface(self, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's ray and its trace without colour. Where the surface is smooth, traces are interpolated."""
        rays = self.space.camera_rays(camera)
        rows, columns = (np.minimum(np.arange(0, n + STRIDE - 1, STRIDE), n - 1) for n in (camera.height, camera.width))
        haste = 1.7 if self.space.kind == "forward" else 1  # a spiral's small parallax needs no finer depth
        outline = self.tracer.trace(rays.take((rows[:, None] * camera.width + columns).ravel(), 0), False, haste)
        outline = outline.reshape(len(rows), len(columns), -1)
        traced = np.empty((camera.height, camera.width, outline.shape[-1]), f)
        rough = np.zeros(traced.shape[:2], bool)
        settings = self.isolated, f(SMOOTH / self.depth_pixels)
        in_parallel(lambda _, span: _fill(outline, span.start, span.stop, *settings, traced, rough), len(rows) - 1)
        flat, edges = traced.reshape(len(rays), -1), np.flatnonzero(rough)
        if len(edges):
            flat[edges] = self.tracer.trace(rays.take(edges, 0), False, haste)
        return rays, flat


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


@kernel
def _fill(outline: Any, first: Any, last: Any, isolated: Any, smooth: Any, traced: Any, rough: Any) -> None:
    """Interpolate between the outline's rays, in its rows `first` to `last`, and mark where that will not do."""
    height, width = rough.shape
    for i in range(first, last):
        top, bottom = i * STRIDE, min(i * STRIDE + STRIDE, height - 1)
        for j in range(outline.shape[1] - 1):
            left, right = j * STRIDE, min(j * STRIDE + STRIDE, width - 1)
            corners = outline[i, j], outline[i, j + 1], outline[i + 1, j], outline[i + 1, j + 1]
            a, b, c, d = _mean(corners[0]), _mean(corners[1]), _mean(corners[2]), _mean(corners[3])
            opacities = corners[0][OPACITY], corners[1][OPACITY], corners[2][OPACITY], corners[3][OPACITY]
            edge = max(a, b, c, d) - min(a, b, c, d) > smooth
            if isolated:
                edge = max(opacities) > 0 and (edge or min(opacities) < f(0.97))
            for y in range(top, bottom + (bottom == height - 1)):
                down = f(y - top) / f(bottom - top)
                for x in range(left, right + (right == width - 1)):
                    rough[y, x] = edge and (y != top or x != left)
                    across = f(x - left) / f(right - left)
                    for k in range(OPACITY, FRONT_SHARE + 1):
                        upper = corners[0][k] + (corners[1][k] - corners[0][k]) * across
                        lower = corners[2][k] + (corners[3][k] - corners[2][k]) * across
                        traced[y, x, k] = upper + (lower - upper) * down


@inline
def _mean(ray: Any) -> Any:
    return ray[BACK] + (ray[FRONT] - ray[BACK]) * ray[FRONT_SHARE]
