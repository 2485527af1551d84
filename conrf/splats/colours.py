"""Colouring splats from pictures. A picture is premultiplied RGBA, float32 [H, W, 4]."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from ..camera import Camera
from ..progress import track
from .raster import Raster
from .value import Splats, base_of

STEP, FADING = 1.0, 30.0  # how far one picture moves a splat's colour, and its logit
DAMPING = 0.3  # pixels: a splat of which less shows learns more slowly
GLIMPSE = 0.02  # pixels: a splat of which less shows, in all the pictures together, counts as hidden
MOST_NEIGHBOURS = 300_000


def matched(splats: Splats, cameras: Sequence[Camera], pictures: Iterable[np.ndarray], fixed: bool) -> Splats:
    """Splats that draw the pictures more nearly. Where splats overlap they blur, and this sharpens them to make up.

    Unless their shape is `fixed`, those that are in the way also fade.
    """
    colours, splats = splats.colours(), replace(splats, logits=splats.logits.copy())
    for camera, picture in zip(track(cameras, "Colouring splats"), pictures, strict=True):
        raster = Raster(splats, camera)
        drawn = raster.draw(colours)
        errors = picture * drawn[..., 3:] - drawn * picture[..., 3:] if fixed else picture - drawn
        sums = raster.gather(colours, drawn, errors)
        steps = sums[:, :4] / (sums[:, 4:] + DAMPING)
        colours = (colours + STEP * steps[:, :3]).clip(0, 1)
        if not fixed:
            np.clip(splats.logits + FADING * steps[:, 3], -6, 4, out=splats.logits)
    return replace(splats, base=base_of(colours))


def averages(splats: Splats, cameras: Sequence[Camera], pictures: Iterable[np.ndarray]) -> np.ndarray:
    """[N, 3]: the pictures' mean colour where each splat shows. A hidden one takes its nearest neighbour's."""
    sums, black = np.zeros((len(splats), 4), np.float32), np.zeros_like(splats.base)
    for camera, picture in zip(track(cameras, "Colouring splats"), pictures, strict=True):
        raster = Raster(splats, camera)
        sums[:, :3] += raster.gather(black, picture, picture)[:, :3]
        sums[:, 3] += raster.gather(black, picture, picture[..., ::-1])[:, 0]
    hidden = sums[:, 3] < GLIMPSE
    known = np.flatnonzero(~hidden)[:: (~hidden).sum() // MOST_NEIGHBOURS + 1]
    sums[hidden] = sums[known[KDTree(splats.means[known]).query(splats.means[hidden], eps=1)[1]]]
    return sums[:, :3] / sums[:, 3:]
