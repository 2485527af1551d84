"""Carrying painted key views to a frame, through its taps."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..field.radiance import BLOCK
from ..field.simd import (
    LANES,
    aligned_zeros,
    floor,
    if_positive,
    in_parallel,
    inline,
    item,
    kernel,
    larger,
    load,
    put,
    smaller,
    splat,
    store,
    total_by_four,
)
from .taps import Taps, spread

f = np.float32
PHASES, SOFTNESSES, BORDER = 32, 8, 2
CROWDING = (1.1, 2.4)  # texels between neighbouring pixels, over which the filter goes from sharp to soft
# A block's scratch vectors: a tap; where it lies in the texture; and the sums of red, green, blue, alpha and weight.
U, V, KEY, WEIGHT, COLUMN, ROW, COLUMN_PHASE, ROW_PHASE, SUMS, ALPHA, OPACITY = (
    LANES * i for i in (0, 1, 2, 3, 4, 5, 6, 7, 8, 11, 12)
)


def _filters() -> np.ndarray:
    """[SOFTNESSES, PHASES, 4]: from Keys' cubic, sharper than Catmull-Rom, to a tent four texels wide."""
    x, a = np.abs((np.arange(PHASES)[:, None] + 0.5) / PHASES - np.arange(-1, 3)), -0.85
    sharp = np.where(x < 1, ((a + 2) * x - a - 3) * x * x + 1, a * (((x - 5) * x + 8) * x - 4))
    return np.linspace(sharp, (2 - x) / 4, SOFTNESSES).astype(f)


DOWN, ACROSS = _filters(), np.repeat(_filters(), 4, axis=-1)


def blank_texture(count: int, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """What `carry` reads, and the part of it, uint8 [K, H, W, 4], to fill with premultiplied RGBA keys."""
    texture = np.zeros((count, height + 2 * BORDER, width + 2 * BORDER, 4), np.uint8)
    return texture, texture[:, BORDER:-BORDER, BORDER:-BORDER]


def seal(texture: np.ndarray) -> np.ndarray:
    """Continue a filled texture's keys into their borders."""
    for pixels in (texture, texture.swapaxes(1, 2)):
        pixels[:, :BORDER], pixels[:, -BORDER:] = pixels[:, BORDER, None], pixels[:, -BORDER - 1, None]
    return texture


def carry(texture: np.ndarray, taps: Taps, under: np.ndarray | None = None) -> np.ndarray:
    """uint8 [H, W, 3]: `texture` laid over the frame `under`, or over white."""
    out = np.empty((taps.camera.height, taps.camera.width, 3), np.uint8)
    arguments = texture, taps.arrays, under is not None, out if under is None else under, out

    def work(_: int, rows: slice) -> None:
        _carry(*arguments, rows.start, rows.stop, aligned_zeros(OPACITY + LANES))

    in_parallel(work, len(taps.numbers))
    return out


def carry_smoothly(pictures: Tensor, taps: Tensor) -> Tensor:
    """`pictures` [K, C, H, W] as the frame [1, C, h, w] of the dense `taps`, differentiably and with no opacity."""
    count, _, height, _ = pictures.shape
    u, v, key, weight = taps.permute(3, 2, 0, 1)
    where = torch.stack([u, (key + v.clamp(0.5 / height, 1 - 0.5 / height)) / count], -1).flatten(0, 1)[None] * 2 - 1
    stacked = pictures.transpose(0, 1).flatten(1, 2)[None]
    both = F.grid_sample(stacked, where, padding_mode="border", align_corners=False)
    return (both.unflatten(2, (2, -1)) * (weight / weight.sum(0).clamp(min=1e-3))).sum(2)


@inline
def _softness(lanes: Any, at: Any, texels: Any) -> Any:
    """Which filter suits a block along one axis of its key. Where a frame shrinks a key, sharp strokes would sparkle.

    The least of three steps counts, which leaves out depth edges and seams.
    """
    widest = f(0)
    for first, step in ((at + BLOCK, 1), (at + 1, BLOCK)):
        least = f(1)
        for i in range(BLOCK - 1):
            least = min(least, abs(item(lanes, first + i * step) - item(lanes, first + i * step + step)))
        widest = max(widest, least)
    share = (widest * f(texels) - f(CROWDING[0])) * f(1 / (CROWDING[1] - CROWDING[0]))
    return np.floor(min(max(share, f(0)), f(1)) * f(SOFTNESSES - 1) + f(0.5))


@inline
def _add_tap(texture: Any, lanes: Any) -> None:
    """Add the colours under one tap of a block's pixels to their sums."""
    _, rows, columns, _ = texture.shape
    for at, first, phase, side in ((U, COLUMN, COLUMN_PHASE, columns), (V, ROW, ROW_PHASE, rows)):
        texels = side - 2 * BORDER
        position = load(lanes, at) * f(texels) + f(BORDER - 1.5)  # of the first of the four texels around it
        store(lanes, first, floor(position))
        store(lanes, phase, floor((position - floor(position)) * PHASES) + _softness(lanes, at, texels) * f(PHASES))
    store(lanes, ROW, load(lanes, ROW) + load(lanes, KEY) * f(rows))
    store(lanes, OPACITY, load(lanes, OPACITY) + load(lanes, WEIGHT))
    for lane in range(LANES):
        weight = item(lanes, WEIGHT + lane)
        if weight > 0:
            texel = (np.int64(item(lanes, ROW + lane)) * columns + np.int64(item(lanes, COLUMN + lane))) * 4
            down, column = np.int64(item(lanes, ROW_PHASE + lane)) * 4, splat(0)
            for i in range(4):
                column += load(texture, texel + i * columns * 4) * item(DOWN, down + i)
            colour = total_by_four(column * load(ACROSS, np.int64(item(lanes, COLUMN_PHASE + lane)) * LANES) * weight)
            for c in range(4):
                put(lanes, SUMS + c * LANES + lane, item(lanes, SUMS + c * LANES + lane) + colour[c])


@kernel
def _carry(texture: Any, arrays: Any, covered: Any, under: Any, out: Any, first: Any, last: Any, lanes: Any) -> None:
    height, width, _ = out.shape
    for i in range(first, last):
        for j in range(arrays[1].shape[1]):
            for at in range(SUMS, OPACITY + LANES, LANES):
                store(lanes, at, 0)
            for tap in range(2):
                if spread(arrays, i, j, tap, lanes, 0):
                    _add_tap(texture, lanes)
            opacity = load(lanes, OPACITY)
            alpha = smaller(load(lanes, ALPHA) / larger(opacity * 255, 1), 1)
            alpha = if_positive(alpha - 0.002, alpha, 0)  # so that what is not painted stays exactly as it was
            white = alpha * (1 - opacity) * 255 + (splat(0) if covered else (1 - alpha) * 255) + 0.5
            for at in range(SUMS, ALPHA, LANES):
                store(lanes, at, smaller(larger(if_positive(alpha, load(lanes, at), 0) + white, 0), 255))
            store(lanes, ALPHA, 1 - alpha)
            for y in range(min(BLOCK, height - i * BLOCK)):
                for x in range(min(BLOCK, width - j * BLOCK)):
                    at, lane = ((i * BLOCK + y) * width + j * BLOCK + x) * 3, y * BLOCK + x
                    for c in range(3):
                        level = item(lanes, SUMS + c * LANES + lane)
                        if covered:
                            level = min(level + item(lanes, ALPHA + lane) * f(item(under, at + c)), f(255))
                        put(out, at + c, np.uint8(np.int32(level)))
