"""What one view sees of the scene's surface, by which masks pass from one view to another."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ...camera import Camera
from ...field.radiance import Field, View
from ...field.simd import in_parallel, item, kernel
from ...field.space import DIRECTION
from ..orbit import unit

f = np.float32
SAME, HIDDEN = 6.0, 8.0  # pixels between a point and the surface that a view sees there: no doubt, and a quarter trust
BEYOND = 0.02  # the trust that is left outside the view's frame
UNSEEN = 0.01  # the vote against a point that no view sees
COARSE = 2  # pixels a side that share one depth


@dataclass(frozen=True, eq=False)
class Sight:
    projection: np.ndarray  # [3, 4] from unit space to pixels
    axis: np.ndarray  # [3]: a place's depth is its product with this
    depths: np.ndarray  # int16 [H / COARSE, W / COARSE]

    @classmethod
    def of(cls, field: Field, camera: Camera, view: View) -> "Sight":
        """`camera` has even sides and no distortion."""
        lens = np.array([[camera.fx, 0, camera.cx, 0], [0, camera.fy, camera.cy, 0], [0, 0, 1, 0]])
        projection = lens @ np.linalg.inv(field.space.from_camera(camera))
        central_ray = field.space.camera_rays(camera.resized(1, 1))[0]
        axis = unit(central_ray[DIRECTION : DIRECTION + 3] * field.pixels).astype(f)
        return cls(projection.astype(f), axis, (view.places[::COARSE, ::COARSE] @ axis).round().astype(np.int16))

    def find(self, view: View, stride: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """For each pixel of `view`: the flat number of the pixel here that it falls on, and a trust in 0..1."""
        points, places = (np.ascontiguousarray(a[::stride, ::stride]) for a in (view.points, view.places))
        numbers, trust = np.empty(points.shape[:2], np.int32), np.empty(points.shape[:2], f)
        own = self.projection, self.axis, self.depths
        in_parallel(lambda _, rows: _find(*own, points[rows], places[rows], numbers[rows], trust[rows]), len(points))
        return numbers, trust


Ballot = tuple[Sight, np.ndarray]  # a view, and its vote on each of its pixels: positive for, negative against


def tally(ballots: Sequence[Ballot], view: View, beyond: bool = False) -> np.ndarray:
    """bool [H, W]: where `view` is selected. It depends on the surface point alone, so all views agree.

    `beyond` is the answer for points that no ballot sees.
    """
    total = np.full(view.opacity.shape, UNSEEN if beyond else -UNSEEN, f)
    if beyond or any(votes.max() > 0 for _, votes in ballots):
        for sight, votes in ballots:
            numbers, trust = sight.find(view)
            total += votes.take(numbers) * trust
    return total > 0


def overlaps(sights: Sequence[Sight], labels: np.ndarray, view: View, own: np.ndarray) -> sparse.csr_array:
    """[own pieces, their pieces]: the pixels that pieces `own` [H, W] of `view` share with `labels` [V, h, w]."""
    shape = int(own.max()) + 1, int(labels.max()) + 1
    pairs, own, solid = [], own[::COARSE, ::COARSE], view.opacity[::COARSE, ::COARSE] > 0.5
    for sight, theirs in zip(sights, labels, strict=True):
        numbers, trust = sight.find(view, COARSE)
        seen = solid & (trust > 0.5)
        pairs.append((own[seen], theirs.take(numbers[seen])))
    rows, columns = np.concatenate(pairs, 1)
    return sparse.csr_array((np.full(len(rows), COARSE**2, f), (rows, columns)), shape)


@kernel
def _find(projection: Any, axis: Any, depths: Any, points: Any, places: Any, numbers: Any, trust: Any) -> None:
    m, height, width = projection, COARSE * depths.shape[0], COARSE * depths.shape[1]
    for i in range(len(points)):
        for j in range(points.shape[1]):
            x, y, z = points[i, j, 0], points[i, j, 1], points[i, j, 2]
            scale = f(1) / max(m[2, 0] * x + m[2, 1] * y + m[2, 2] * z + m[2, 3], f(1e-9))
            u = (m[0, 0] * x + m[0, 1] * y + m[0, 2] * z + m[0, 3]) * scale
            v = (m[1, 0] * x + m[1, 1] * y + m[1, 2] * z + m[1, 3]) * scale
            column, row = np.int32(min(max(u, f(0)), f(width - 1))), np.int32(min(max(v, f(0)), f(height - 1)))
            depth = places[i, j, 0] * axis[0] + places[i, j, 1] * axis[1] + places[i, j, 2] * axis[2]
            seen = f(item(depths, row // COARSE * depths.shape[1] + column // COARSE))
            gap = max(abs(depth - seen) - f(SAME), f(0)) * f(1 / HIDDEN)
            inside = min(u, v, f(width) - u, f(height) - v) > 0
            numbers[i, j] = row * width + column
            trust[i, j] = (f(1) if inside else f(BEYOND)) / (f(1) + gap * gap) ** 2
