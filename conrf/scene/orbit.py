"""A looping camera path."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..camera import Camera

STOPS = 360


@dataclass(frozen=True, eq=False)
class Orbit:
    lens: Camera  # gives the picture's shape and field of view
    positions: np.ndarray  # [STOPS, 3]
    target: np.ndarray  # [3]
    up: np.ndarray  # [3]

    def cameras(self, count: int) -> list[Camera]:
        """`count` evenly spaced cameras; the one after the last would be the first."""
        stops = np.arange(len(self.positions))
        times = np.arange(count) * len(stops) / count
        path = np.stack([np.interp(times, stops, axis, period=len(stops)) for axis in self.positions.T], 1)
        return [replace(self.lens, pose=looking(position, self.target - position, self.up)) for position in path]


def spread_out(cameras: Sequence[Camera], count: int) -> list[int]:
    """Which cameras, at most `count`, cover all: the first, then each time the one farthest from those chosen."""
    positions, forwards = np.stack([c.position for c in cameras]), np.stack([c.forward for c in cameras])
    marks = np.hstack([(positions - positions.mean(0)) / (4 * positions.std(0).max() + 1e-9), forwards])
    chosen, distances = [0], np.linalg.norm(marks - marks[0], axis=1)
    while len(chosen) < count and distances.max() > 1e-6:
        chosen.append(int(distances.round(6).argmax()))
        distances = np.minimum(distances, np.linalg.norm(marks - marks[chosen[-1]], axis=1))
    return chosen


def unit(vector: np.ndarray) -> np.ndarray:
    return vector / np.maximum(np.linalg.norm(vector, axis=-1, keepdims=True), 1e-30)


def looking(position: np.ndarray, direction: np.ndarray, up: np.ndarray) -> np.ndarray:
    """The pose [3, 4] of a level camera."""
    forward = unit(direction)
    right = unit(np.cross(forward, up))
    return np.stack([right, np.cross(forward, right), forward, position], 1)
