"""Splats drawn as the original trainer draws them: projected to ellipses, and blended from front to back.

A picture is cut into bands, which threads share out, and those into blocks of 4x4 pixels, one for each vector lane.
"""

from typing import Any

import numpy as np
import torch

from ..camera import Camera
from ..field.simd import (
    LANES,
    exp,
    if_positive,
    in_parallel,
    inline,
    kernel,
    larger,
    load,
    smaller,
    splat,
    store,
    total,
)
from .value import Splats

f = np.float32
BLOCK, BAND = 4, 64  # pixels
ACROSS, DOWN = np.arange(LANES, dtype=f) % BLOCK + f(0.5), np.arange(LANES, dtype=f) // BLOCK + f(0.5)
BLUR = 0.3  # square pixels added to every ellipse
FAINTEST, DENSEST = 1 / 255, 0.99  # of a splat's alpha at a pixel
BEYOND = 1.4  # times the picture's half sides: splats centred farther out are dropped, as viewers drop them


class Raster:
    """Splats as one camera sees them. Nothing nearer than `near` is drawn."""

    def __init__(self, splats: Splats, camera: Camera, near: float = 0) -> None:
        self.camera, count = camera, len(splats)
        self.ellipses, self.depths = np.empty((count, 8), f), np.empty(count, f)
        rows = np.zeros((count, 2), np.int16)
        lens = tuple(map(float, (camera.fx, camera.fy, camera.cx, camera.cy, camera.width, camera.height, near)))
        arrays = splats.means, splats.log_scales, splats.quaternions, splats.logits, self.ellipses, self.depths, rows
        pose = np.ascontiguousarray(camera.pose, float)
        in_parallel(lambda _, span: _project(pose, lens, *(array[span] for array in arrays)), count)
        self.shown = np.flatnonzero(rows[:, 1])
        (first, end), self.bands = rows.take(self.shown, 0).T.copy(), [self.shown] * -(-camera.height // BAND)

        def sort(band: int) -> None:
            own = self.shown[(first < (band + 1) * BAND) & (end > band * BAND)]
            self.bands[band] = own[self.depths[own].argsort()]

        self._each_band(sort)

    def draw(self, colours: np.ndarray) -> np.ndarray:
        """Premultiplied RGBA, float32 [H, W, 4], of splats with these `colours` [N, 3]."""
        blocks = self._blocks(4)
        self._each_band(lambda band: _draw(self.bands[band], self.ellipses, colours, band * BAND, blocks[band]))
        return self._pixels(blocks)[: self.camera.height, : self.camera.width]

    def gather(self, colours: np.ndarray, drawn: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """[N, 5]: the derivatives of sum(`errors` * `drawn`) by each splat's colour and by the log of its opacity,
        and how many pixels' worth of it show. Both are [H, W, 4], and `drawn` is `draw(colours)`.
        """
        blocks, parts = self._blocks(6), [np.zeros((len(order), 5), f) for order in self.bands]
        pixels = np.zeros((len(blocks) * BAND, blocks.shape[2] * BLOCK, 6), f)
        inside = pixels[: self.camera.height, : self.camera.width]
        inside[..., :4], inside[..., 4], inside[..., 5] = errors, np.einsum("ijk,ijk->ij", errors, drawn), 1
        blocks[:] = pixels.reshape(*blocks.shape[:2], BLOCK, -1, BLOCK, 6).transpose(0, 1, 3, 5, 2, 4)
        self._each_band(lambda b: _gather(self.bands[b], self.ellipses, colours, b * BAND, blocks[b], parts[b]))
        sums = torch.zeros(len(colours), 5)
        for order, part in zip(self.bands, parts, strict=True):
            sums.index_add_(0, torch.from_numpy(order), torch.from_numpy(part))
        return sums.numpy()

    def _blocks(self, channels: int) -> np.ndarray:
        return np.zeros((len(self.bands), BAND // BLOCK, -(-self.camera.width // BLOCK), channels, BLOCK, BLOCK), f)

    def _pixels(self, blocks: np.ndarray) -> np.ndarray:
        return blocks.transpose(0, 1, 4, 2, 5, 3).reshape(len(blocks) * BAND, -1, blocks.shape[3])

    def _each_band(self, work: Any) -> None:
        in_parallel(lambda _, span: list(map(work, range(len(self.bands))[span])), len(self.bands))


@inline
def _along(pose: Any, column: Any, x: Any, y: Any, z: Any) -> Any:
    return pose[0, column] * x + pose[1, column] * y + pose[2, column] * z


@kernel
def _project(
    pose: Any, lens: Any, means: Any, scales: Any, turns: Any, logits: Any, ellipses: Any, depths: Any, rows: Any
) -> None:
    """An ellipse is its centre, its half width and height, and the log of its alpha as a quadratic form."""
    fx, fy, cx, cy, width, height, near = lens
    for n in range(len(means)):
        dx, dy, dz = means[n, 0] - pose[0, 3], means[n, 1] - pose[1, 3], means[n, 2] - pose[2, 3]
        depths[n] = depth = _along(pose, 2, dx, dy, dz)
        if depth <= near:
            continue
        u, v = _along(pose, 0, dx, dy, dz) / depth, _along(pose, 1, dx, dy, dz) / depth
        column, row = u * fx + cx, v * fy + cy
        if abs(2 * column - width) > BEYOND * width or abs(2 * row - height) > BEYOND * height:
            continue
        w, x, y, z = np.float64(turns[n, 0]), np.float64(turns[n, 1]), np.float64(turns[n, 2]), np.float64(turns[n, 3])
        norm = (w * w + x * x + y * y + z * z) * depth
        a, b, c = BLUR, 0.0, BLUR
        axes = (
            (w * w + x * x - y * y - z * z, 2 * (x * y + w * z), 2 * (x * z - w * y)),
            (2 * (x * y - w * z), w * w - x * x + y * y - z * z, 2 * (y * z + w * x)),
            (2 * (x * z + w * y), 2 * (y * z - w * x), w * w - x * x - y * y + z * z),
        )
        for i, axis in enumerate(axes):
            size, away = np.exp(scales[n, i]) / norm, _along(pose, 2, *axis)
            across, down = (
                (_along(pose, 0, *axis) - u * away) * fx * size,
                (_along(pose, 1, *axis) - v * away) * fy * size,
            )
            a, b, c = a + across * across, b + across * down, c + down * down
        peak = -np.log(f(1) + np.exp(-logits[n]))
        reach = 2 * (peak - np.log(FAINTEST))
        wide, high, inverse = np.sqrt(max(reach, 0) * a), np.sqrt(max(reach, 0) * c), 1 / (a * c - b * b)
        if reach > 0 and -wide < column < width + wide and -high < row < height + high:
            rows[n, 0], rows[n, 1] = max(row - high, 0), min(row + high + 1, height)
            for i, value in enumerate((column, row, wide, high, -c * inverse / 2, b * inverse, -a * inverse / 2)):
                ellipses[n, i] = value
            ellipses[n, 7] = peak


@inline
def _span(centre: Any, half: Any, blocks: Any) -> Any:
    first, last = max(centre - half + f(0.5), f(0)), min(centre + half - f(0.5), f(blocks * BLOCK - 1))
    return range(np.int64(first) // BLOCK, np.int64(last + f(BLOCK)) // BLOCK)


@inline
def _alphas(ellipse: Any, left: Any, top: Any) -> Any:
    x, y = load(ACROSS, 0) + (f(left) - ellipse[0]), load(DOWN, 0) + (f(top) - ellipse[1])
    power = x * (x * ellipse[4] + y * ellipse[5]) + y * y * ellipse[6] + ellipse[7]
    return if_positive(power - np.log(FAINTEST), exp(smaller(larger(power, f(-9)), f(np.log(DENSEST)))), f(0))


@kernel
def _draw(order: Any, ellipses: Any, colours: Any, top: Any, blocks: Any) -> None:
    rows, columns = blocks.shape[:2]
    for n in order:
        ellipse = ellipses[n]
        for i in _span(ellipse[1] - f(top), ellipse[3], rows):
            for j in _span(ellipse[0], ellipse[2], columns):
                at = (i * columns + j) * 4 * LANES
                opacity = load(blocks, at + 3 * LANES)
                weights = _alphas(ellipse, j * BLOCK, top + i * BLOCK) * (1 - opacity)
                store(blocks, at + 3 * LANES, opacity + weights)
                for c in range(3):
                    store(blocks, at + c * LANES, load(blocks, at + c * LANES) + weights * colours[n, c])


@kernel
def _gather(order: Any, ellipses: Any, colours: Any, top: Any, blocks: Any, sums: Any) -> None:
    """A block holds four errors, what the splats still to come add to their sum, and the light that reaches those."""
    rows, columns = blocks.shape[:2]
    for place, n in enumerate(order):
        ellipse = ellipses[n]
        red = green = blue = denser = shown = splat(0)
        for i in _span(ellipse[1] - f(top), ellipse[3], rows):
            for j in _span(ellipse[0], ellipse[2], columns):
                at = (i * columns + j) * 6 * LANES
                r, g, b = load(blocks, at), load(blocks, at + LANES), load(blocks, at + 2 * LANES)
                alphas, light = _alphas(ellipse, j * BLOCK, top + i * BLOCK), load(blocks, at + 5 * LANES)
                weights = alphas * light
                own = weights * (
                    r * colours[n, 0] + g * colours[n, 1] + b * colours[n, 2] + load(blocks, at + 3 * LANES)
                )
                behind = load(blocks, at + 4 * LANES) - own
                store(blocks, at + 4 * LANES, behind)
                store(blocks, at + 5 * LANES, if_positive(light - 1e-9, light - weights, f(0)))
                red, green, blue = red + weights * r, green + weights * g, blue + weights * b
                denser, shown = denser + own - behind * alphas / (1 - alphas), shown + weights
        for i, lanes in enumerate((red, green, blue, denser, shown)):
            sums[place, i] = total(lanes)
