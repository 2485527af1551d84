"""A scene's surface as flat splats, each one pixel of some view, in no colour yet."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import minimum_filter
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from scipy.special import logit

from ..camera import Camera
from ..progress import track
from ..render.stage import Stage
from ..scene.file import Scene
from ..scene.orbit import unit
from .raster import BLUR, Raster
from .value import Splats, spiral

SPREAD, THICKNESS = 0.62, 0.2  # a splat's deviations, in steps to its neighbours and in pixels
STEEPEST = 3.0  # pixels of depth for each pixel across
OPACITY = 0.95
FARTHEST = 40  # times the distance to the orbit's target; what lies beyond is drawn in along its ray
OWNED = 0.3  # the share of a pixel's paint that its own key must give
GAP = 0.06  # how much farther, in disparity against the orbit's target, splats must lie to show through a hole
BACKDROP_SPLATS, BACKDROP_MARGIN = 20_000, 0.3  # in a whole sphere, and the radians by which it overlaps the scene
LEAK = 0.1  # the share of the background that may show through a pixel


@dataclass(frozen=True, eq=False)
class Surface:
    splats: Splats
    origins: list[np.ndarray]  # for each key view and then each other camera, bool [H, W]: the pixels that gave splats

    @classmethod
    def of(cls, stage: Stage, cameras: Sequence[Camera]) -> "Surface":
        """What each key view owns, and then, at half the size, whatever that leaves open to `cameras`."""
        scene, origins, parts = stage.scene, [], []
        for k, (camera, view) in enumerate(zip(stage.keys.cameras, stage.keys.views, strict=True)):
            taps = stage.taps(camera).dense()
            origins.append(((taps[..., 2] == k) * taps[..., 3]).sum(-1) > OWNED * view.opacity + 0.05)
            depths = _depths(scene, camera, scene.field.space.to_world(view.points, camera))
            parts.append(_discs(camera, depths, view.opacity, origins[-1]))
        parts = [Splats.joined(parts), parts[0][:0]]
        for camera in track(cameras, "Closing holes"):
            half = camera.resized(camera.width // 2, camera.height // 2)
            points, opacity = scene.field.surface(half)
            depths = _depths(scene, half, points)
            holes = np.logical_and(*(_holes(scene, part, half, depths, opacity) for part in parts))
            origins.append(np.kron(holes, [[True, False], [False, False]]))
            parts[1] = Splats.joined([parts[1], _discs(half, depths, opacity, holes)])
        return cls(Splats.joined(parts), origins)

    @property
    def nbytes(self) -> int:
        return self.splats.nbytes + sum(origin.nbytes for origin in self.origins)


def backdrop(splats: Splats, centre: np.ndarray) -> Splats:
    """A blurred panorama of the splats, as seen from `centre`, to lie behind them and show through any last hole."""
    sample, sights = splats[:: len(splats) // 50_000 + 1], spiral(np.linspace(-1, 1, BACKDROP_SPLATS))
    gaps, nearest = KDTree(unit(sample.means - centre)).query(sights, min(8, len(sample)), eps=1)
    close, radius = gaps[:, 0] < BACKDROP_MARGIN, 1.1 * np.linalg.norm(splats.means - centre, axis=1).max()
    dome = sample[nearest[close, 0]]
    dome.log_scales[:], dome.logits[:] = np.log(0.7 * radius * np.sqrt(4 * np.pi / BACKDROP_SPLATS)), 4
    return replace(dome, means=centre + radius * sights[close], base=sample.base[nearest[close]].mean(1))


def _holes(scene: Scene, splats: Splats, camera: Camera, depths: np.ndarray, opacity: np.ndarray) -> np.ndarray:
    """bool [H, W]: where the background, or something beyond the surface at `depths`, shows through the splats."""
    drawn, alpha = Raster(splats, camera, blur=BLUR / 4).surface()  # as sharp as at twice the size
    leaking = alpha < np.where(minimum_filter(opacity, 3) > 0.9, opacity - LEAK, 0.3)
    return (opacity > 0.5) & (leaking | (1 / depths - 1 / drawn > GAP / scene.orbit.distance))


def _depths(scene: Scene, camera: Camera, points: np.ndarray) -> np.ndarray:
    return ((points - camera.position) @ camera.forward).clip(1e-20, FARTHEST * scene.orbit.distance)


def _discs(camera: Camera, depths: np.ndarray, opacity: np.ndarray, chosen: np.ndarray) -> Splats:
    """One for each `chosen` pixel: it lies on the surface, and is as long as the slope stretches the pixel."""
    rows, columns = np.nonzero(chosen)
    steps = np.log(np.pad(depths, 2, "edge")) * camera.fx
    here = steps[2:-2, 2:-2][chosen]
    sides = (steps[2:-2, :-4], steps[2:-2, 4:]), (steps[:-4, 2:-2], steps[4:, 2:-2])
    slope = np.stack([_gentler(here - a[chosen], b[chosen] - here) / 2 for a, b in sides], 1)
    steepness = np.linalg.norm(slope, axis=1, keepdims=True)
    x, y = np.where(steepness > 1e-6, unit(slope), (1, 0)).T
    rays, zero = camera.slopes(np.stack([columns, rows], 1) + 0.5), np.zeros(len(x))
    level, uphill = np.stack([-y, x, zero], 1), np.stack([x, y, zero], 1) + rays * steepness.clip(max=STEEPEST)
    normal = unit(np.cross(uphill, level))
    turns = Rotation.from_matrix(camera.pose[:, :3] @ np.stack([np.cross(level, normal), level, normal], 2))
    sizes = np.stack([SPREAD * np.linalg.norm(uphill, axis=1), zero + SPREAD, zero + THICKNESS], 1)
    depths, opacities = depths[chosen, None], opacity[chosen]
    others = (
        np.log(sizes * depths / camera.fx),
        turns.as_quat(canonical=True, scalar_first=True),
        logit(OPACITY * opacities.clip(0.1, 1) ** 2),
        np.zeros((len(x), 3)),
        np.zeros((len(x), 0, 3)),
    )
    means = (rays * depths) @ camera.pose[:, :3].T + camera.position
    return Splats(means, *(array.astype(np.float32) for array in others))


def _gentler(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Of two slopes, since the other may lie across an outline. Where they disagree, the surface is level."""
    return np.clip(0, np.minimum(a, b), np.maximum(a, b))
