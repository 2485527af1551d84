"""How the world is folded into the field's cube, and the rays that cameras cast through it.

A projective map takes the world to "unit space", in which rays stay straight. For a forward-facing scene its third
axis is disparity. An unbounded scene is then contracted, so that all of space fits in the cube.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from ..camera import Camera
from .simd import in_parallel, inline, item, kernel, larger, magnitude, smaller

Kind = Literal["forward", "object", "unbounded"]
f = np.float32

# A ray is a row of floats: its points are ORIGIN + unfold(s) * DIRECTION for s from START to END.
ORIGIN, DIRECTION, START, END, VIEW, RAY_FLOATS = 0, 3, 6, 7, 8, 11
FAR = 0.97  # the s at which an unbounded ray ends; 1 is infinity


@dataclass(frozen=True, eq=False)
class Space:
    kind: Kind
    to_unit: np.ndarray  # [4, 4], on homogeneous world points
    near: float  # in the world's units: nothing lies closer to a camera
    core: float = 0.6  # half the side of the part of an unbounded scene that is not contracted

    @property
    def contracted(self) -> bool:
        return self.kind == "unbounded"

    @property
    def folding(self) -> np.float32:
        """The core as kernels take it: 0 where nothing is contracted."""
        return f(self.core * self.contracted)

    def pack(self, cameras: Sequence[Camera]) -> np.ndarray:
        """What `rays` needs to know of each camera."""
        rows = [
            [*self.from_camera(c).ravel(), *c.pose[:, :3].ravel(), c.fx, c.fy, c.cx, c.cy, *c.distortion]
            for c in cameras
        ]
        return np.array(rows, f)

    def from_camera(self, camera: Camera) -> np.ndarray:
        """[4, 4]: from the camera's frame to unit space."""
        return self.to_unit @ np.vstack([camera.pose, [0, 0, 0, 1]])

    def to_world(self, points: np.ndarray, camera: Camera) -> np.ndarray:
        """Of `points` [..., 3] in unit space, which `camera` sees. Those at infinity come a long way nearer."""
        inverse = np.linalg.inv(self.from_camera(camera)).astype(f)
        local = points @ inverse[:, :3].T + inverse[:, 3]
        local = local[..., :3] / np.maximum(local[..., 3:], np.abs(local[..., 2:3]) / f(1000 * self.near) + f(1e-30))
        return local @ camera.pose[:, :3].T + camera.position

    def rays(self, packed: np.ndarray, which: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        """Rays [N, RAY_FLOATS] through `pixels` [N, 2] (x, y) of the packed cameras numbered `which` [N]."""
        rays = np.empty((len(pixels), RAY_FLOATS), f)
        settings = self.kind == "forward", self.folding, f(self.near)
        in_parallel(lambda _, span: _cast(packed, which[span], pixels[span], *settings, rays[span]), len(rays))
        return rays

    def reach(self, camera: Camera, pixels: np.ndarray, depths: np.ndarray) -> np.ndarray:
        """The s [N, D] at which the rays through `pixels` [N, 2] reach the z-depths `depths` [N, D]. Unbounded only."""
        matrix = self.from_camera(camera)
        directions = camera.slopes(pixels) @ matrix[:3, :3].T
        lengths = np.linalg.norm(directions, axis=1, keepdims=True)
        t = depths * lengths + (directions / lengths) @ matrix[:3, 3:]
        folded = np.array(t, f, order="C")
        _fold_all(folded.ravel(), self.folding)
        return folded

    def pixel_rays(self, camera: Camera, pixels: np.ndarray) -> np.ndarray:
        """Rays [N, RAY_FLOATS] through one camera's `pixels` [..., 2]."""
        return self.rays(self.pack([camera]), np.zeros(pixels.size // 2, np.int32), pixels.reshape(-1, 2))

    def camera_rays(self, camera: Camera) -> np.ndarray:
        """One ray through the centre of each pixel, row by row."""
        return self.pixel_rays(camera, _pixel_centres(camera.width, camera.height))


@lru_cache(maxsize=2)
def _pixel_centres(width: int, height: int) -> np.ndarray:
    return np.stack(np.meshgrid(np.arange(width, dtype=f), np.arange(height, dtype=f)), -1).reshape(-1, 2) + f(0.5)


@inline
def fold(distance: Any, core: Any) -> Any:
    """Squeeze a distance from the centre into [0, 1): unchanged up to `core`, then smoothly like disparity."""
    beyond = larger(distance - core, f(0))
    return distance - beyond + beyond / (f(1) + beyond * (f(1) / (f(1) - core)))


@kernel
def _fold_all(distances: Any, core: Any) -> None:
    for i in range(len(distances)):
        distances[i] = np.copysign(fold(abs(distances[i]), core), distances[i])


@inline
def unfold(s: Any, core: Any) -> Any:
    """The inverse of `fold`, for either sign."""
    beyond = smaller(larger(magnitude(s) - core, f(0)), f(FAR) - core)
    stretch = beyond / (f(1) - beyond * (f(1) / (f(1) - core))) - beyond
    return s + s * stretch / larger(magnitude(s), core)


@inline
def unit_point(rays: Any, r: Any, s: Any, core: Any) -> Any:
    """Where ray r is at `s`, a float or a vector."""
    t, at = unfold(s, core) if core else s, r * RAY_FLOATS
    return (
        item(rays, at + ORIGIN) + t * item(rays, at + DIRECTION),
        item(rays, at + ORIGIN + 1) + t * item(rays, at + DIRECTION + 1),
        item(rays, at + ORIGIN + 2) + t * item(rays, at + DIRECTION + 2),
    )


@inline
def cube_point(point: Any, core: Any) -> Any:
    x, y, z = point
    if core:
        distance = larger(larger(magnitude(x), magnitude(y)), larger(magnitude(z), core))
        shrink = fold(distance, core) / distance
        return x * shrink, y * shrink, z * shrink
    return x, y, z


@inline
def _undistort(camera: Any, u: Any, v: Any) -> Any:
    k1, k2, p1, p2, k3 = camera[29], camera[30], camera[31], camera[32], camera[33]
    x, y = u, v
    if k1 != 0 or k2 != 0 or p1 != 0 or p2 != 0 or k3 != 0:
        for _ in range(8):
            r2 = x * x + y * y
            radial = f(1) / (f(1) + r2 * (k1 + r2 * (k2 + r2 * k3)))
            shift_x, shift_y = (
                f(2) * p1 * x * y + p2 * (r2 + f(2) * x * x),
                f(2) * p2 * x * y + p1 * (r2 + f(2) * y * y),
            )
            x, y = (u - shift_x) * radial, (v - shift_y) * radial
    return x, y


@inline
def _slab(origin: Any, direction: Any, start: Any, end: Any) -> Any:
    """Shorten a ray to where one of its coordinates lies in [-1, 1]."""
    inverse = f(1) / np.copysign(max(abs(direction), f(1e-9)), direction)
    a, b = (f(-1) - origin) * inverse, (f(1) - origin) * inverse
    return max(start, min(a, b)), min(end, max(a, b))


@kernel
def _cast(cameras: Any, which: Any, pixels: Any, forward: Any, core: Any, near: Any, rays: Any) -> None:
    for r in range(len(rays)):
        c = cameras[which[r]]
        u, v = _undistort(c, (pixels[r, 0] - c[27]) / c[25], (pixels[r, 1] - c[28]) / c[26])
        ox, oy, oz, ow = c[3], c[7], c[11], c[15]
        dx, dy, dz = c[0] * u + c[1] * v + c[2], c[4] * u + c[5] * v + c[6], c[8] * u + c[9] * v + c[10]
        if forward:  # from the near plane (z = -1) to infinity (z = 1)
            dw = max(c[12] * u + c[13] * v + c[14], f(1e-6))
            t = -(oz + ow) / (dz + dw)
            scale = f(1) / (ow + t * dw)
            ox, oy = (ox + t * dx) * scale, (oy + t * dy) * scale
            dx, dy, dz = (dx / dw - ox) * f(0.5), (dy / dw - oy) * f(0.5), f(1)
            ox, oy, oz, start = ox + dx, oy + dy, f(0), f(-1)
        else:  # from the point nearest the centre
            length = np.sqrt(dx * dx + dy * dy + dz * dz)
            dx, dy, dz = dx / length, dy / length, dz / length
            t = -(ox * dx + oy * dy + oz * dz)
            ox, oy, oz, start = ox + t * dx, oy + t * dy, oz + t * dz, near * length - t
        if core:
            start, end = np.copysign(fold(abs(start), core), start), f(FAR)
        else:
            start, end = _slab(oz, dz, *_slab(oy, dy, *_slab(ox, dx, start, f(2))))
        scale = f(1) / np.sqrt(u * u + v * v + f(1))
        for i, value in enumerate((ox, oy, oz, dx, dy, dz, start, end)):
            rays[r, i] = value
        for i in range(3):
            rays[r, VIEW + i] = (c[16 + 3 * i] * u + c[17 + 3 * i] * v + c[18 + 3 * i]) * scale
