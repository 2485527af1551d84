"""Colouring splats from pictures. A picture is premultiplied RGBA, float32 [H, W, 4]."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..camera import Camera
from ..field.simd import kernel
from ..progress import track
from .raster import Raster
from .value import Splats, base_of

STEP, FADING = 0.5, 40.0  # how far one picture moves a splat's colour, and its logit
BOLDEST = 1.5  # the most that it moves a logit, since a splat that has faded seldom comes back
DAMPING = 0.3  # pixels: a splat of which less shows learns more slowly
GLIMPSE = 0.02  # pixels: a splat of which less shows, in all the pictures together, counts as hidden
MOST_NEIGHBOURS = 300_000


class Views(NamedTuple):
    cameras: list[Camera]
    distance: float  # to their subject

    def rasters(self, splats: Splats) -> Iterator[Raster]:
        return (Raster(splats, camera, self.distance) for camera in track(self.cameras, "Colouring splats"))


def matched(splats: Splats, views: Views, pictures: Iterable[np.ndarray], fixed: bool) -> Splats:
    """Splats that draw the pictures more nearly. Where splats overlap they blur, and this sharpens them to make up.

    Unless their shape is `fixed`, those that are in the way also fade.
    """
    colours, splats = splats.colours(), replace(splats, logits=splats.logits.copy())
    for raster, picture in zip(views.rasters(splats), pictures, strict=True):
        drawn = raster.draw(colours)
        errors = picture * drawn[..., 3:] - drawn * picture[..., 3:] if fixed else picture - drawn
        _learn(raster.gather(colours, drawn, errors), fixed, colours, splats.logits)
    return replace(splats, base=base_of(colours))


@kernel
def _learn(sums: Any, fixed: Any, colours: Any, logits: Any) -> None:
    for n in range(len(sums)):
        if sums[n, 4] > 0:
            rate = 1 / (sums[n, 4] + DAMPING)
            for c in range(3):
                colours[n, c] = min(max(colours[n, c] + STEP * rate * sums[n, c], 0), 1)
            if not fixed:
                logits[n] = min(logits[n] + min(max(FADING * rate * sums[n, 3], -BOLDEST), BOLDEST), 4)


def averages(splats: Splats, views: Views, pictures: Iterable[np.ndarray]) -> np.ndarray:
    """[N, 3]: the pictures' mean colour where each splat shows. A hidden one takes its nearest neighbour's."""
    sums, black = np.zeros((len(splats), 4), np.float32), np.zeros_like(splats.base)
    for raster, picture in zip(views.rasters(splats), pictures, strict=True):
        sums[:, :3] += raster.gather(black, picture, picture)[:, :3]
        sums[:, 3] += raster.gather(black, picture, picture[..., ::-1])[:, 0]
    hidden = sums[:, 3] < GLIMPSE
    known = np.flatnonzero(~hidden)[:: (~hidden).sum() // MOST_NEIGHBOURS + 1]
    sums[hidden] = sums[known[KDTree(splats.means[known]).query(splats.means[hidden], eps=1)[1]]]
    return sums[:, :3] / sums[:, 3:]
