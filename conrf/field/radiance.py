"""A fitted field, as cameras see it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..camera import Camera
from .grid import Grid
from .kernel import BACK, FRONT, FRONT_SHARE, OPACITY, Tracer
from .simd import inline, kernel
from .space import START, Space, cube_point, unit_point

f = np.float32
SMOOTH = 9.0  # pixels of depth within which neighbouring rays, or a ray's layers, are taken to meet one surface
BLOCK = 4  # pixels between the rays that outline a view: a block has one for each lane of a vector
HASTE = 1.7  # where only depth is wanted, samples lie this many times as far apart as in the fit
SEARCHED = 12.0  # pixels of depth before the nearest surface around it at which a ray may start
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
        return Tracer(self.grid, self.space.folding)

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

    def outline(self, camera: Camera) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The pixels [h, w, 2] at the corners of all blocks, their rays [h * w, ...], and their traces [h, w, ...]."""
        ticks = (np.arange(0, side + BLOCK, BLOCK, dtype=f) + f(0.5) for side in camera.size)
        pixels = np.stack(np.meshgrid(*ticks), -1)
        rays = self.space.pixel_rays(camera, pixels)
        return pixels, rays, self.tracer.trace(rays, False, HASTE).reshape(*pixels.shape[:2], -1)

    def starts(self, outline: np.ndarray) -> np.ndarray:
        """For each block of an `outline`, the s before which its rays can meet only what the outline would miss."""
        nearest = np.pad(outline[..., FRONT], 1, "edge")
        for _ in range(3):
            nearest = np.minimum(nearest[1:], nearest[:-1])
            nearest = np.minimum(nearest[:, 1:], nearest[:, :-1])
        return nearest - f(np.inf if self.isolated else SEARCHED / self.depth_pixels)

    def surface(self, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
        """Quickly, the world point [H, W, 3] of each pixel, and its opacity [H, W]."""
        rays = self.space.camera_rays(camera)
        view = self._view(camera, rays, self.tracer.trace(rays, False, HASTE))
        return self.space.to_world(view.points, camera), view.opacity

    def view(self, camera: Camera) -> View:
        rays = self.space.camera_rays(camera)
        if self.space.contracted:  # most of whose cost is the haze on the way to a surface
            starts = self.starts(self.outline(camera)[2]).repeat(BLOCK, 0).repeat(BLOCK, 1)
            rays[:, START] = np.maximum(rays[:, START], starts[: camera.height, : camera.width].ravel())
        return self._view(camera, rays, self.tracer.trace(rays))

    def _view(self, camera: Camera, rays: np.ndarray, traced: np.ndarray) -> View:
        shape = camera.height, camera.width
        picture, (places, points) = np.empty((len(rays), 3), np.uint8), np.empty((2, len(rays), 3), f)
        _develop(traced, self.isolated, np.ones(3, f), picture)
        _locate(rays, traced, self.space.folding, self.pixels, f(SMOOTH / self.depth_pixels), places, points)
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
def _locate(rays: Any, traced: Any, core: Any, pixels: Any, smooth: Any, places: Any, points: Any) -> None:
    for r in range(len(rays)):
        front, back, share = layers(traced, r, smooth)
        point = unit_point(rays, r, front if share > f(0.5) else back, core)
        place = cube_point(point, core)
        for i in range(3):
            places[r, i], points[r, i] = place[i] * pixels[i], point[i]
