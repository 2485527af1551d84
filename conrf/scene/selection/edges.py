"""Moving a mask's edge onto the outline that the picture shows."""

from typing import Any

import numpy as np

from ...field.radiance import View
from ...field.simd import kernel

f = np.float32
REACH = 3  # pixels by which an edge may move
COLOUR, DEPTH = 0.08, 12.0  # the differences, of colour and of place in pixels, at which a neighbour counts a quarter
SHARPNESS = 4.0


def snapped(mask: np.ndarray, view: View) -> np.ndarray:
    """uint8 [H, W]: each pixel near the edge of `mask` sides with the neighbours that are like it. Specks go.

    The mask is continued a little way into an empty background.
    """
    levels = mask * np.uint8(255)
    if mask.any():
        arrays = (np.ascontiguousarray(array) for array in (view.picture, view.places, view.opacity))
        _snap(mask, np.flatnonzero(_near_edge(mask)), *arrays, levels)
    return levels


def _near_edge(mask: np.ndarray) -> np.ndarray:
    near = np.zeros_like(mask)
    near[1:] = mask[1:] != mask[:-1]
    near[:, 1:] |= mask[:, 1:] != mask[:, :-1]
    for _ in range(REACH):
        for lines in (near, near.T):
            lines[1:] |= lines[:-1]
            lines[:-1] |= lines[1:]
    return near


@kernel
def _snap(mask: Any, pixels: Any, picture: Any, places: Any, opacity: Any, levels: Any) -> None:
    height, width = mask.shape
    for pixel in pixels:
        y, x = pixel // width, pixel % width
        inside, total = f(0), f(1e-20)
        for i in range(max(y - REACH, 0), min(y + REACH + 1, height)):
            for j in range(max(x - REACH, 0), min(x + REACH + 1, width)):
                unlike = f(1)
                for c in range(3):
                    unlike += ((picture[i, j, c] - picture[y, x, c]) * f(1 / COLOUR)) ** 2
                    unlike += ((places[i, j, c] - places[y, x, c]) * f(1 / DEPTH)) ** 2
                weight = f(opacity[i, j] > 0.5) / (unlike * unlike * f(REACH + (i - y) ** 2 + (j - x) ** 2))
                inside += weight * f(mask[i, j])
                total += weight
        levels[y, x] = np.uint8(min(max((inside / total - f(0.5)) * f(SHARPNESS) + f(0.5), f(0)), f(1)) * f(255))
