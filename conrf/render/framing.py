"""Other picture shapes than the photos': as wide as the photos allow, and aimed so that the subject stays in frame."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..camera import Camera
from ..options import STANDARD_SIDE
from ..scene.file import Scene
from .survey import CELL, look, seen

STOPS = 8  # of the orbit, from which the framing is judged
WIDEST = 1.4  # times the photos' field of view
UNSEEN_COST = 0.5  # of showing a cell that no photo saw, against cutting off a row of the subject
# The aims that are tried along each axis: a shift in pixels, and how much further it goes at the orbit's far end.
AIMS = np.array([(shift, drift) for shift in range(-56, 57, 8) for drift in range(-48, 49, 12)], float)


def framing(scene: Scene, width: int, height: int) -> Callable[[np.ndarray], Camera]:
    """The camera of this shape for any pose."""
    lens = scene.orbit.lens.covering(*scene.orbit.lens.shape_at(STANDARD_SIDE))
    inner, outer = sorted((lens.width / width, lens.height / height))  # pixels of `lens` for each of the picture's
    if outer < 1.02 * inner:
        return lambda pose: replace(lens.covering(width, height), pose=pose)
    stops = scene.orbit.cameras(STOPS)
    centre, axes = np.mean([stop.position for stop in stops], 0), stops[0].pose[:, :2]
    reach = np.abs([(stop.position - centre) @ axes for stop in stops]).max(0) + 1e-9

    def shift(pose: np.ndarray, aims: np.ndarray, axis: int) -> np.ndarray:
        along = np.clip((pose[:, 3] - centre) @ axes[:, axis] / reach[axis], -1, 1) * scene.orbit.facing
        return aims[..., 0] + aims[..., 1] * along

    scale, aim = outer, np.zeros((2, 2))
    if not scene.field.isolated:
        wide = lens.cropped(-lens.width / 2, -lens.height / 2, 2 * lens.width, 2 * lens.height)
        scales = np.linspace(inner, min(outer, WIDEST * inner), 11)
        restless = 2e-4 * np.square(AIMS).sum(1)
        scores = np.zeros((len(scales), 1, 1)) - restless[:, None] - restless  # [scales, aims down, aims across]
        for stop in stops:
            worth = _worth(scene, replace(wide, pose=stop.pose))
            columns, rows = (
                _windows(scales * side, shift(stop.pose, AIMS, axis), wide.size[axis])
                for axis, side in enumerate((width, height))
            )
            scores += rows @ worth @ columns.mT
        best, down, across = np.unravel_index(scores.argmax(), scores.shape)
        scale, aim = float(scales[best]), AIMS[[across, down]]

    def camera(pose: np.ndarray) -> Camera:
        cx, cy = (side / 2 - float(shift(pose, aim[axis], axis)) / scale for axis, side in enumerate((width, height)))
        return Camera(pose, width, height, lens.fx / scale, lens.fy / scale, cx, cy)

    return camera


def _windows(lengths: np.ndarray, shifts: np.ndarray, side: int) -> np.ndarray:
    """[lengths, shifts, cells]: how much of each cell along a `side` lies in each window."""
    cells = np.arange(0, side, CELL) + (CELL - side) / 2
    return ((lengths[:, None, None] / 2 - abs(cells - shifts[:, None])) / CELL + 0.5).clip(0, 1)


def _worth(scene: Scene, wide: Camera) -> np.ndarray:
    """For each cell of a view twice as wide as the usual one, what it is worth to have it in the picture.

    The subject is what stands in front of the rest of its row, near the middle, as floors do not. Its tips count as
    much as its bulk, and its top more than its foot.
    """
    points = look(scene, wide)[0]
    rows, columns, _ = points.shape
    nearness = (scene.orbit.distance / wide.project(points.reshape(-1, 3))[1]).reshape(rows, columns)
    across, down = np.linspace(-2, 2, columns), np.linspace(-2, 2, rows)[:, None]
    usual = (abs(across) < 1) & (abs(down) < 1)
    standing = nearness - np.quantile(nearness[:, abs(across) < 1], 0.3, axis=1, keepdims=True)
    subject = (standing / 0.15 - 0.4).clip(0, 1) * np.exp(-((across / 0.55) ** 4)) * usual
    subject *= (1 - 0.7 * down) / (np.minimum(subject.sum(0), subject.sum(1, keepdims=True)) + 0.5)
    return 0.01 * usual + subject - UNSEEN_COST * ~seen(scene, points.reshape(-1, 3)).reshape(rows, columns)
