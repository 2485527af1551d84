"""Where each pixel of a frame lies in the key views.

A pixel gets two taps into the keys: the owners of its front and back layers or, where it sees one surface, that
surface's owner and runner-up. Owners depend on the surface point alone, so paint stays put whatever the camera.
Most blocks of 4x4 pixels lie on one smooth surface in one key, and keep only the taps at their corners.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from ..camera import Camera
from ..field.kernel import BACK, FRONT, FRONT_SHARE, OPACITY
from ..field.radiance import BLOCK, HASTE, SMOOTH, Field, layers
from ..field.simd import LANES, in_parallel, inline, item, kernel, load, put, store
from ..field.space import RAY_FLOATS, START, cube_point, unit_point
from .keys import Keys

f = np.float32
ACROSS, DOWN = np.arange(LANES, dtype=f) % BLOCK, np.arange(LANES, dtype=f) // BLOCK  # of each lane, in its block
BILINEAR = np.stack([y * x for y in (BLOCK - DOWN, DOWN) for x in (BLOCK - ACROSS, ACROSS)], 1) / BLOCK**2
U, V, KEY_AND_WEIGHT, TAP = 0, 1, 2, 3  # a tap's uint16: where in the key, as a share of its side; key * 256 + weight
FEATHER = 16.0  # pixels over which a key's claim fades at its border
SAME, HIDDEN = 6.0, 12.0  # pixels between a point and what a key sees there: no doubt, and 16 times less claim
EXACTNESS = 2.5  # how much finer those are for an isolated object, whose depth is sure and whose parts may be thin
RIVAL = 0.7  # a runner-up with this share of the owner's claim starts to blend in
# A point that is hidden from every key borrows paint from beside it: so many pixels right and down, at this worth.
DETOURS = np.array(
    [(0, 0, 1), *((x * far, y * far, 0.002) for far in (12, 28) for x, y in pairwise((1, 0, -1, 0, 1)))], f
)
WEAK, HOPELESS = 3e-4, 1e-5  # claims so weak that another key may do better, and that the point is surely hidden
RIPPLING = 2.0  # frames so much finer than the keys would show the noise in depth as ripples in the paint
PLAIN, SEAM, EDGE = range(3)  # a block lies in one key; in several, on one surface; or on several surfaces


@dataclass(frozen=True, eq=False)
class Taps:
    """A pixel's two weights sum to 255 times its opacity."""

    camera: Camera
    corners: np.ndarray  # uint16 [rows + 1, columns + 1, 2 * TAP], at each block's first pixel
    numbers: np.ndarray  # int32 [rows, columns]: each block's place in `blocks`, or -1 where its corners will do
    blocks: np.ndarray  # uint16 [N, LANES, 2 * TAP]

    @classmethod
    def find(cls, field: Field, keys: Keys, camera: Camera) -> "Taps":
        origins, rays, outline = field.outline(camera)
        if camera.fx > RIPPLING * keys.cameras[0].fx:
            _calm(outline, SMOOTH / field.depth_pixels)
        corners = _taps_of(field, keys, rays, outline, np.full(len(rays), -1)).reshape(*origins.shape[:2], 2 * TAP)
        kinds = np.empty((len(origins) - 1, origins.shape[1] - 1), np.uint8)
        _sort_blocks(corners, outline, field.isolated, f(SMOOTH / field.depth_pixels), kinds)
        i, j = kinds.nonzero()
        numbers = np.full(kinds.shape, -1, np.int32)
        numbers[i, j] = np.arange(len(i))

        rays = field.space.pixel_rays(camera, origins[i, j, None] + np.stack([ACROSS, DOWN], 1))
        traced = BILINEAR @ np.stack([outline[i + y, j + x] for y in (0, 1) for x in (0, 1)], 1)
        edges = kinds[i, j] == EDGE
        retraced = rays.reshape(len(i), LANES, RAY_FLOATS)[edges]
        retraced[..., START] = np.maximum(retraced[..., START], field.starts(outline)[i, j][edges, None])
        traced[edges] = field.tracer.trace(retraced.reshape(-1, RAY_FLOATS), False, HASTE).reshape(traced[edges].shape)
        owners = 1 << (corners[..., KEY_AND_WEIGHT::TAP] >> 8).astype(np.int64)
        likely = np.bitwise_or.reduce([owners[i + y, j + x, tap] for y, x, tap in np.ndindex(2, 2, 2)])
        blocks = _taps_of(field, keys, rays, traced, likely.repeat(LANES))
        return cls(camera, corners, numbers, blocks.reshape(len(i), LANES, 2 * TAP))

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        return self.corners, self.numbers, self.blocks

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays)

    def dense(self) -> np.ndarray:
        """float32 [H, W, 2, 4]: each pixel's taps as u and v in 0..1, the key, and the weight in 0..1."""
        rows, columns = self.numbers.shape
        lanes = np.empty((rows, columns, 2, 4, BLOCK, BLOCK), f)
        _spread_all(self.arrays, lanes)
        pixels = lanes.transpose(0, 4, 1, 5, 2, 3).reshape(rows * BLOCK, columns * BLOCK, 2, 4)
        return pixels[: self.camera.height, : self.camera.width]


def _calm(outline: np.ndarray, smooth: float) -> None:
    """Even out the depths of neighbouring rays that meet one surface."""
    depth = outline[..., BACK] + (outline[..., FRONT] - outline[..., BACK]) * outline[..., FRONT_SHARE]
    calmer = depth
    for _ in range(4):  # along one axis, then the other
        steps = np.diff(calmer, axis=0, prepend=calmer[:1], append=calmer[-1:])
        calmer = (calmer + np.diff(steps * (abs(steps) < smooth / 2), axis=0) / 3).T
    outline[..., FRONT : BACK + 1] += (calmer - depth)[..., None]


def _taps_of(field: Field, keys: Keys, rays: np.ndarray, traced: np.ndarray, likely: np.ndarray) -> np.ndarray:
    """[N, 2 * TAP]. `likely` [N] has a bit for each key that is tried first; the others only if those claim little."""
    traced, taps = traced.reshape(-1, traced.shape[-1]), np.empty((len(rays), 2 * TAP), np.uint16)
    exactness = f(EXACTNESS**2 if field.isolated else 1)
    scene = keys.projections, keys.surface, keys.ranks, field.space.folding, field.pixels, exactness
    settings = field.isolated, f(SMOOTH / field.depth_pixels)
    in_parallel(lambda _, span: _find(rays[span], traced[span], likely[span], scene, *settings, taps[span]), len(rays))
    return taps


@inline
def _claim(surface: Any, at: Any, x: Any, y: Any, z: Any, exactness: Any) -> Any:
    """The claim of one pixel of a key to the place x, y, z."""
    dx, dy, dz = item(surface, at) - x, item(surface, at + 1) - y, item(surface, at + 2) - z
    doubt = f(1) + max((dx * dx + dy * dy + dz * dz) * exactness - f(SAME**2), f(0)) * f(1 / HIDDEN**2)
    doubt *= doubt
    return item(surface, at + 3) / (doubt * doubt)


@inline
def _bid(scene: Any, k: Any, point: Any, place: Any, right: Any, down: Any, least: Any) -> Any:
    """Key k's claim to a point, as (strength, key, u, v), for the paint so many pixels `right` of it and `down`."""
    m, surface, exactness = scene[0][k], scene[1], scene[5]
    (x, y, z), (_, height, width, _) = point, surface.shape
    scale = f(1) / max(m[2, 0] * x + m[2, 1] * y + m[2, 2] * z + m[2, 3], f(1e-9))
    u = (m[0, 0] * x + m[0, 1] * y + m[0, 2] * z + m[0, 3]) * scale + right
    v = (m[1, 0] * x + m[1, 1] * y + m[1, 2] * z + m[1, 3]) * scale + down
    margin = min(u, v, f(width) - u, f(height) - v)
    inside = min(margin * f(1 / FEATHER), f(1)) if margin > f(0.01) else f(1e-4) / (f(1) - margin)
    if inside < least:
        return f(-1), k, f(0), f(0)
    u, v = min(abs(u), f(2 * width) - abs(u)), min(abs(v), f(2 * height) - abs(v))  # mirrored, if no key sees it
    u, v = min(max(u, f(0.5)), f(width) - f(0.51)), min(max(v, f(0.5)), f(height) - f(0.51))
    column, row = np.int64(u - f(0.5)), np.int64(v - f(0.5))
    across, lower, at = u - f(0.5) - f(column), v - f(0.5) - f(row), ((k * height + row) * width + column) * 4
    claim = f(0)
    for start, share in ((at, f(1) - lower), (at + 4 * width, lower)):  # interpolated, or its edges would be steps
        left = _claim(surface, start, *place, exactness)
        claim += share * (left + (_claim(surface, start + 4, *place, exactness) - left) * across)
    return inside * claim, k, u, v


@inline
def _owners(rays: Any, r: Any, s: Any, likely: Any, scene: Any) -> Any:
    """The two strongest claims to a point on ray r."""
    _, _, ranks, core, pixels, _ = scene
    point = unit_point(rays, r, s, core)
    x, y, z = cube_point(point, core)
    place = x * pixels[0], y * pixels[1], z * pixels[2]
    best = second = f(-1), 0, f(0), f(0)
    for attempt in range(len(DETOURS) + 1):
        i, tried = max(attempt - 1, 0), likely if attempt == 0 else ~likely if attempt == 1 else -1
        right, down, worth = item(DETOURS, 3 * i), item(DETOURS, 3 * i + 1), item(DETOURS, 3 * i + 2)
        if attempt and best[0] > f(HOPELESS if i else WEAK):
            break
        for k in range(len(ranks)):
            most = worth * item(ranks, k)
            if tried >> k & 1 and f(RIVAL) * best[0] < most:
                claim, _, u, v = _bid(scene, k, point, place, right, down, f(RIVAL) * best[0] / most)
                if claim * worth > best[0]:
                    best, second = (claim * worth, k, u, v), best
                elif claim * worth > second[0]:
                    second = claim * worth, k, u, v
    return best, second


@kernel
def _find(rays: Any, traced: Any, likely: Any, scene: Any, isolated: Any, smooth: Any, taps: Any) -> None:
    to_u, to_v = f(65536 / scene[1].shape[2]), f(65536 / scene[1].shape[1])
    for r in range(len(rays)):
        whole = np.int64(min(traced[r, OPACITY] * f(257), f(255))) if isolated else 255
        first = second = f(0), 0, f(0), f(0)
        share = f(1)
        if whole:
            front, back, share = layers(traced, r, smooth)
            share = min(max(f(1.3) * share - f(0.15), f(0)), f(1)) if back > front else f(1)  # a faint layer is haze
            first, second = _owners(rays, r, front if share > 0 else back, likely[r], scene)
            if 0 < share < 1:
                second = _owners(rays, r, back, likely[r], scene)[0]
            else:
                share = f(1) - max(second[0] / (first[0] + f(1e-30)) - f(RIVAL), f(0)) * f(0.5 / (1 - RIVAL))
        weight = np.int64(share * f(whole) + f(0.5))
        for at, (_, key, u, v), part in ((2 * TAP * r, first, weight), (2 * TAP * r + TAP, second, whole - weight)):
            put(taps, at + U, np.uint16(np.int32(u * to_u)))
            put(taps, at + V, np.uint16(np.int32(v * to_v)))
            put(taps, at + KEY_AND_WEIGHT, np.uint16(key * 256 + part))


@inline
def _depth(traced: Any, i: Any, j: Any) -> Any:
    ray = traced[min(max(i, 0), traced.shape[0] - 1), min(max(j, 0), traced.shape[1] - 1)]
    return ray[BACK] + (ray[FRONT] - ray[BACK]) * ray[FRONT_SHARE]


@kernel
def _sort_blocks(corners: Any, traced: Any, isolated: Any, smooth: Any, kinds: Any) -> None:
    rows, columns = kinds.shape
    for i in range(rows):
        for j in range(columns):
            first, depth = corners[i, j], _depth(traced, i, j)
            step = bend = f(0)
            seam = other_second = False
            seconds, least, most = 0, f(1), f(0)
            for y, x in ((i, j), (i, j + 1), (i + 1, j), (i + 1, j + 1)):
                taps, own = corners[y, x], _depth(traced, y, x)
                step = max(step, abs(own - depth))
                bend = max(bend, abs(_depth(traced, y - 1, x) + _depth(traced, y + 1, x) - f(2) * own))
                bend = max(bend, abs(_depth(traced, y, x - 1) + _depth(traced, y, x + 1) - f(2) * own))
                seam |= taps[KEY_AND_WEIGHT] >> 8 != first[KEY_AND_WEIGHT] >> 8
                other_second |= taps[TAP + KEY_AND_WEIGHT] >> 8 != first[TAP + KEY_AND_WEIGHT] >> 8
                seconds += taps[TAP + KEY_AND_WEIGHT] & 255 > 0
                least, most = min(least, traced[y, x, OPACITY]), max(most, traced[y, x, OPACITY])
            seam |= seconds > 0 and (other_second or seconds < 4)
            edge = min(step, f(2) * bend) > smooth or (isolated and least < f(0.97))
            kinds[i, j] = PLAIN if isolated and most == 0 else EDGE if edge else SEAM if seam else PLAIN


@inline
def spread(arrays: Any, i: Any, j: Any, tap: Any, lanes: Any, at: Any) -> Any:
    """Write one tap of a block's pixels at `lanes[at]`, as vectors of u, v, key and weight. False if it is unused."""
    corners, numbers, blocks = arrays
    number = np.int64(item(numbers, i * numbers.shape[1] + j))
    if number >= 0:
        weights = 0
        for lane in range(LANES):
            own = (number * LANES + lane) * 2 * TAP + tap * TAP
            both = item(blocks, own + KEY_AND_WEIGHT)
            weights |= both & 255
            put(lanes, at + lane, f(item(blocks, own + U)) * f(1 / 65536))
            put(lanes, at + LANES + lane, f(item(blocks, own + V)) * f(1 / 65536))
            put(lanes, at + 2 * LANES + lane, f(both >> 8))
            put(lanes, at + 3 * LANES + lane, f(both & 255) * f(1 / 255))
        return weights > 0
    top = (i * corners.shape[1] + j) * 2 * TAP + tap * TAP
    bottom = top + corners.shape[1] * 2 * TAP
    across, down = load(ACROSS, 0) * f(1 / BLOCK), load(DOWN, 0) * f(1 / BLOCK)
    for field, slot, bits, scale in ((U, 0, 65535, 65536), (V, 1, 65535, 65536), (KEY_AND_WEIGHT, 3, 255, 255)):
        a, b = f(item(corners, top + field) & bits), f(item(corners, top + 2 * TAP + field) & bits)
        c, d = f(item(corners, bottom + field) & bits), f(item(corners, bottom + 2 * TAP + field) & bits)
        upper = across * (b - a) + a
        store(lanes, at + slot * LANES, (upper + (across * (d - c) + c - upper) * down) * (f(1) / f(scale)))
    store(lanes, at + 2 * LANES, f(item(corners, top + KEY_AND_WEIGHT) >> 8))
    return item(corners, top + KEY_AND_WEIGHT) & 255 > 0


@kernel
def _spread_all(arrays: Any, lanes: Any) -> None:
    rows, columns = arrays[1].shape
    for i in range(rows):
        for j in range(columns):
            for tap in range(2):
                spread(arrays, i, j, tap, lanes, ((i * columns + j) * 2 + tap) * 4 * LANES)
