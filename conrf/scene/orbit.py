"""Camera moves that stay where the photos were taken."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..camera import Camera
from ..options import Move

WIDEST_SPIRAL = 0.17  # its radius, against the distance to the target
WIDEST_GAP = np.radians(75)  # between neighbouring cameras, for a full turn
SWEEP = 0.8  # the share of the cameras' arc that is used, where they do not go all the way round
FIRST_AZIMUTH, SWING = np.radians(-60), np.radians(30)  # on a full turn
PUSH = 0.2  # of the way to the target


@dataclass(frozen=True, eq=False)
class Orbit:
    lens: Camera  # gives the picture's shape and field of view
    target: np.ndarray  # [3]
    up: np.ndarray  # [3]
    stands: np.ndarray  # [N, 3]: where the photos were taken
    facing: bool  # whether they all face one way

    def cameras(self, count: int, move: Move = "orbit", amount: float = 1) -> list[Camera]:
        """`count` cameras. In an orbit and a swing, the one after the last would be the first."""
        phase = np.arange(count) * 2 * np.pi / count
        if move == "push-in":
            start, eased = self.cameras(1)[0].position, (1 - np.cos(np.linspace(0, np.pi, count))) / 2
            positions = start + np.outer(PUSH * amount * eased, self.target - start)
        else:
            positions = (self._spiral if self.facing else self._around)(phase, move == "swing", amount)
        return [replace(self.lens, pose=looking(position, self.target - position, self.up)) for position in positions]

    @cached_property
    def distance(self) -> float:
        """From the photos to the target."""
        return float(np.median(np.linalg.norm(self.stands - self.target, axis=1)))

    def _spiral(self, phase: np.ndarray, level: bool, amount: float) -> np.ndarray:
        centre = self.stands.mean(0)
        axes = looking(centre, self.target - centre, self.up)[:, :3]
        radii = np.percentile(np.abs((self.stands - centre) @ axes[:, :2]), 90, axis=0)
        across, down = radii * amount * min(1, WIDEST_SPIRAL * self.distance / radii.max()) * (1, not level)
        offsets = across * np.sin(phase), -down * np.cos(phase), 0.15 * min(across, down) * np.sin(2 * phase)
        return centre + np.stack(offsets, 1) @ axes.T

    def _around(self, phase: np.ndarray, swinging: bool, amount: float) -> np.ndarray:
        """A turn at the photos' usual height and distance, or a sweep over the arc that they cover."""
        axes = level_axes(self.up)
        x, y, z = ((self.stands - self.target) @ axes.T).T
        azimuths, elevations, distances = np.arctan2(y, x), np.arctan2(z, np.hypot(x, y)), np.hypot(np.hypot(x, y), z)
        ordered = np.sort(azimuths)
        gaps = np.diff(ordered, append=ordered[0] + 2 * np.pi)
        if gaps.max() < WIDEST_GAP:
            azimuth = FIRST_AZIMUTH + amount * (SWING * np.sin(phase) if swinging else phase)
            follow = 0.0 if distances.std() < 0.01 * distances.mean() else 0.5  # a rendered capture lies on a sphere
        else:
            half = np.pi - gaps.max() / 2
            reach = min(SWEEP * half, SWING) if swinging else SWEEP * half
            azimuth, follow = ordered[gaps.argmax()] - half + amount * reach * np.sin(phase), 1.0
        nearness = np.exp(4 * np.cos(azimuth[:, None] - azimuths))
        nearness /= nearness.sum(1, keepdims=True)
        rise, distance = (np.median(v) + follow * (nearness @ v - np.median(v)) for v in (elevations, distances))
        ring = np.stack([np.cos(azimuth) * np.cos(rise), np.sin(azimuth) * np.cos(rise), np.sin(rise)], 1)
        return self.target + (ring * distance[:, None]) @ axes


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


def level_axes(up: np.ndarray) -> np.ndarray:
    """Rows x, y and up. They follow the world's axes where those are level, since made things often do."""
    nearest = np.eye(3)[np.abs(up).argmax()] * np.sign(up[np.abs(up).argmax()])
    up = nearest if nearest @ up > 0.998 else up
    y = unit(np.cross(up, np.eye(3)[np.abs(up).argmin()]))
    return np.stack([np.cross(y, up), y, up])
