"""What a capture is of, by where things lie in its views. The background is everything else."""

import numpy as np

from .regions import REAL, THING, Regions
from .sight import COARSE

# How far a region runs out of the views: its length along their rims, over the side of a square of its area.
WHOLE, SURFACE = 0.3, 1.0
LEAST_SIZE = 1 / 30  # against the main thing, of another that stands apart from it


def subject(regions: Regions) -> list[int]:
    """The thing that most fills the middle of the views, and the whole things that are not behind it."""
    count, height, width = regions.labels.shape
    off_centre = np.hypot(*np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height)))
    rim = np.pad(np.zeros((height - 2, width - 2)), 1, constant_values=1)
    cut_off = _totals(regions, rim) / np.sqrt(count * regions.areas)
    main = int((_totals(regions, np.exp(-2 * off_centre**2)) * regions.support**2 * np.exp(-3 * cut_off)).argmax())

    behind = np.ones(regions.labels.shape, bool)
    for number, (sight, labels) in enumerate(zip(regions.sights, regions.labels, strict=True)):
        depths, on_main = sight.depths.repeat(COARSE, 0).repeat(COARSE, 1), regions.members[main][labels]
        if on_main.any():
            behind[number] = depths > np.quantile(depths[on_main], 0.85)
    things = regions.support > THING
    surfaces = regions.pieces_of(things & (cut_off > SURFACE))
    near = (cut_off < WHOLE) & (regions.share_in(surfaces) < 0.5) & (_totals(regions, behind) < regions.areas / 2)
    beside = near & things & (regions.areas > LEAST_SIZE * regions.areas[main])
    chosen = regions.gather([main], np.flatnonzero(beside), touching=False)
    return regions.gather(chosen, np.flatnonzero(near & (regions.support > REAL)), touching=True)


def _totals(regions: Regions, weights: np.ndarray) -> np.ndarray:
    """[R]: the sums over each region of its pixels' `weights`, which are [H, W] or [V, H, W]."""
    each = np.broadcast_to(weights, regions.labels.shape).ravel()
    return regions.matrix @ np.bincount(regions.labels.ravel(), each)
