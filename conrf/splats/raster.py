"""Splats drawn as the original trainer draws them: projected to ellipses, and blended from front to back.

A picture is cut into bands, which threads share out, and those into blocks of 4x4 pixels, one for each vector lane.
"""

from typing import Any

import numpy as np
import torch

from ..camera import Camera
from ..field import simd
from ..field.simd import LANES, if_positive, in_parallel, inline, item, kernel, load, prefetch, store
from .value import Splats

f = np.float32
BLOCK, BAND = 4, 64  # pixels
ACROSS, DOWN = np.arange(LANES, dtype=f) % BLOCK + f(0.5), np.arange(LANES, dtype=f) // BLOCK + f(0.5)
BLUR = 0.3  # square pixels added to every ellipse
REACH, DENSEST = 8.0, 0.99  # the square of the deviations at which a splat ends, and its greatest alpha
NEAR = 0.05  # of the distance to the subject. Trainers see nothing nearer, and leave litter there.
BEYOND = 1.4  # times the picture's half sides: splats centred farther out are dropped, as viewers drop them


class Raster:
    """Splats as one camera sees them, whose subject is `distance` away."""

    def __init__(self, splats: Splats, camera: Camera, distance: float = 0, blur: float = BLUR) -> None:
        self.camera, count = camera, len(splats)
        self.ellipses, self.depths = np.empty((count, 8), f), np.empty(count, f)
        rows = np.zeros((count, 2), np.int16)
        numbers = tuple(map(f, (camera.fx, camera.fy, camera.cx, camera.cy, *camera.size, NEAR * distance, blur)))
        lens = np.array(camera.pose[:, :3], f, order="C"), np.array(camera.position, float), numbers
        arrays = splats.means, splats.axes, splats.logits, self.ellipses, self.depths, rows
        in_parallel(lambda _, span: _project(lens, *(array[span] for array in arrays)), count)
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
        pixels = blocks.transpose(0, 1, 4, 2, 5, 3).reshape(len(blocks) * BAND, -1, 4)
        return pixels[: self.camera.height, : self.camera.width]

    def surface(self) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's depth, as a mean of disparities, and its alpha. Both are [H, W]."""
        drawn = self.draw(np.repeat(1 / self.depths.clip(min=1e-20)[:, None], 3, 1))
        return (drawn[..., 3] + 1e-9) / (drawn[..., 0] + 1e-20), drawn[..., 3]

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

    def _each_band(self, work: Any) -> None:
        in_parallel(lambda _, span: list(map(work, range(len(self.bands))[span])), len(self.bands))


@inline
def _in_camera(turn: Any, x: Any, y: Any, z: Any) -> Any:
    return (
        item(turn, 0) * x + item(turn, 3) * y + item(turn, 6) * z,
        item(turn, 1) * x + item(turn, 4) * y + item(turn, 7) * z,
        item(turn, 2) * x + item(turn, 5) * y + item(turn, 8) * z,
    )


@kernel
def _project(lens: Any, means: Any, axes: Any, logits: Any, ellipses: Any, depths: Any, rows: Any) -> None:
    """An ellipse is its centre, its half width and height, three factors of its exponent, and its opacity."""
    turn, eye, (fx, fy, cx, cy, width, height, near, blur) = lens
    for n in range(len(means)):
        x, y, depth = _in_camera(turn, f(means[n, 0] - eye[0]), f(means[n, 1] - eye[1]), f(means[n, 2] - eye[2]))
        depths[n], zoom = depth, f(1) / max(depth, f(1e-30))
        column, row = x * zoom * fx + cx, y * zoom * fy + cy
        if depth <= near or max(abs(column / width - f(0.5)), abs(row / height - f(0.5))) > f(BEYOND / 2):
            continue
        a, b, c = blur, f(0), blur
        for i in range(3):
            right, down, away = _in_camera(turn, axes[n, 0, i], axes[n, 1, i], axes[n, 2, i])
            right, down = (right - x * zoom * away) * fx * zoom, (down - y * zoom * away) * fy * zoom
            a, b, c = a + right * right, b + right * down, c + down * down
        wide, high = np.sqrt(f(REACH) * a), np.sqrt(f(REACH) * c)
        if -wide < column < width + wide and -high < row < height + high:
            rows[n, 0], rows[n, 1] = max(row - high, f(0)), min(row + high + f(1), height)
            half, opacity = f(0.5) / max(a * c - b * b, blur * max(a, c)), f(1) / (f(1) + np.exp(-logits[n]))
            for i, value in enumerate((column, row, wide, high, -c * half, f(2) * b * half, -a * half, opacity)):
                ellipses[n, i] = value


@inline
def _next(order: Any, place: Any, ellipses: Any, colours: Any) -> Any:
    """The ellipse and the colour at this place in the order. Later ones are fetched from memory meanwhile."""
    n, later = item(order, place), item(order, min(place + 16, len(order) - 1))
    prefetch(ellipses, 8 * later)
    prefetch(ellipses, 8 * later + 7)
    prefetch(colours, 3 * later)
    return ellipses[n], (item(colours, 3 * n), item(colours, 3 * n + 1), item(colours, 3 * n + 2))


@inline
def _span(centre: Any, half: Any, blocks: Any) -> Any:
    first, last = max(centre - half + f(0.5), f(0)), min(centre + half - f(0.5), f(blocks * BLOCK - 1))
    return range(np.int64(first) // BLOCK, np.int64(last + f(BLOCK)) // BLOCK)


@inline
def _alphas(ellipse: Any, left: Any, top: Any) -> Any:
    x, y = load(ACROSS, 0) + (f(left) - ellipse[0]), load(DOWN, 0) + (f(top) - ellipse[1])
    power = x * (x * ellipse[4] + y * ellipse[5]) + y * y * ellipse[6]
    return if_positive(power + f(REACH / 2), simd.smaller(simd.exp(power) * ellipse[7], f(DENSEST)), f(0))


@kernel
def _draw(order: Any, ellipses: Any, colours: Any, top: Any, blocks: Any) -> None:
    rows, columns = blocks.shape[:2]
    for place in range(len(order)):
        ellipse, colour = _next(order, place, ellipses, colours)
        for i in _span(ellipse[1] - f(top), ellipse[3], rows):
            for j in _span(ellipse[0], ellipse[2], columns):
                at = (i * columns + j) * 4 * LANES
                opacity = load(blocks, at + 3 * LANES)
                weights = _alphas(ellipse, j * BLOCK, top + i * BLOCK) * (1 - opacity)
                store(blocks, at + 3 * LANES, opacity + weights)
                for c in range(3):
                    store(blocks, at + c * LANES, load(blocks, at + c * LANES) + weights * colour[c])


@kernel
def _gather(order: Any, ellipses: Any, colours: Any, top: Any, blocks: Any, sums: Any) -> None:
    """A block holds four errors, what the splats still to come add to their sum, and the light that reaches those."""
    rows, columns = blocks.shape[:2]
    for place in range(len(order)):
        ellipse, colour = _next(order, place, ellipses, colours)
        red = green = blue = denser = shown = simd.splat(0)
        for i in _span(ellipse[1] - f(top), ellipse[3], rows):
            for j in _span(ellipse[0], ellipse[2], columns):
                at = (i * columns + j) * 6 * LANES
                r, g, b = load(blocks, at), load(blocks, at + LANES), load(blocks, at + 2 * LANES)
                alphas, light = _alphas(ellipse, j * BLOCK, top + i * BLOCK), load(blocks, at + 5 * LANES)
                weights = alphas * light
                own = weights * (r * colour[0] + g * colour[1] + b * colour[2] + load(blocks, at + 3 * LANES))
                behind = load(blocks, at + 4 * LANES) - own
                store(blocks, at + 4 * LANES, behind)
                store(blocks, at + 5 * LANES, if_positive(light - 1e-9, light - weights, f(0)))
                red, green, blue = red + weights * r, green + weights * g, blue + weights * b
                denser, shown = denser + own - behind * alphas / (1 - alphas), shown + weights
        for i, lanes in enumerate((red, green, blue, denser, shown)):
            sums[place, i] = simd.total(lanes)
