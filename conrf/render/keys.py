"""Key views: the few pictures of a scene that get painted, and how strongly each claims the surface that it sees."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..camera import Camera
from ..field.radiance import View
from ..progress import track
from ..scene.file import Scene
from ..style.pixels import enlarge, shrink
from .survey import seen

FACING_RANK = 0.35  # each key's claim against the one before, where all look one way: the first owns what it sees well
LAST_RANK = 0.5  # the last key's against the first's, where they look from all sides
UNSEEN = 0.02  # the weight of what no photo saw. It is painted in the colours around it.
COARSE_COST, FINE_COST = 1.5, 0.5  # powers by which a claim falls as pixels cover more, or less, than their usual area
STEP = (0.12, 0.25)  # disparities, against the orbit's target, over which a nearer surface becomes an outline
SPILL = 4.5  # the log of how far a claim falls right beside an outline, where the nearer thing's paint spills over


@dataclass(frozen=True, eq=False)
class Keys:
    cameras: Sequence[Camera]
    views: list[View]
    weight: Tensor  # [K, 1, H, W]: how much each pixel shows of the scene
    surface: np.ndarray  # [K, H, W, 4]: each pixel's place, and the strength of this key's claim to it
    ranks: np.ndarray  # [K]: no claim of a key is stronger
    projections: np.ndarray  # [K, 3, 4] from unit space to pixels

    @classmethod
    def render(cls, scene: Scene, cameras: Sequence[Camera]) -> "Keys":
        space, count = scene.field.space, len(cameras)
        ranks = FACING_RANK ** np.arange(count) if scene.orbit.facing else np.linspace(1, LAST_RANK, count)
        ranks *= np.array([camera.fx / cameras[0].fx for camera in cameras]) ** 2  # an overview is a last resort
        views, weights, surfaces = [], [], []
        for camera, rank in zip(track(cameras, "Rendering key views"), ranks, strict=True):
            views.append(view := scene.field.view(camera))
            opacity = torch.from_numpy(view.opacity)[None, None]
            points = space.to_world(view.points, camera)
            weights.append(opacity**2 * enlarge(_known(scene, points[4::8, 4::8]), opacity))
            nearness = scene.orbit.distance / ((points - camera.position) @ camera.forward)
            claim = _clear(torch.from_numpy(nearness).float()[None, None] * (opacity > 0.5))
            if not scene.orbit.facing:
                claim *= enlarge(_evenness(torch.from_numpy(view.places).permute(2, 0, 1)[None], opacity), claim)
            claim = float(rank) * claim * weights[-1]
            surfaces.append(np.dstack([view.places, claim[0, 0].numpy()]))
        lenses = [np.array([[c.fx, 0, c.cx, 0], [0, c.fy, c.cy, 0], [0, 0, 1, 0]]) for c in cameras]
        projections = [lens @ np.linalg.inv(space.from_camera(c)) for lens, c in zip(lenses, cameras, strict=True)]
        numbers = ranks.astype(np.float32), np.array(projections, np.float32)
        return cls(cameras, views, torch.cat(weights), np.stack(surfaces), *numbers)

    @property
    def plain(self) -> Tensor:
        """[K, 3, H, W] in 0..1."""
        return torch.from_numpy(np.stack([view.picture for view in self.views])).permute(0, 3, 1, 2)

    @property
    def nbytes(self) -> int:
        views = sum(array.nbytes for view in self.views for array in vars(view).values())
        return views + self.weight.nbytes + self.surface.nbytes


def _known(scene: Scene, points: np.ndarray) -> Tensor:
    """[1, 1, h, w]: 1 where the photos saw the world `points` [h, w, 3]."""
    known = seen(scene, points.reshape(-1, 3)) | scene.field.isolated
    return torch.from_numpy(known).view(1, 1, *points.shape[:2]).float().clamp(min=UNSEEN)


def _clear(nearness: Tensor) -> Tensor:
    """From disparities [1, 1, h, w]: 1 in the open, and less and less towards the outline of something nearer."""
    nearest, shadow, rounds = F.max_pool2d(nearness, 2), torch.zeros_like(nearness), 3
    for _ in range(rounds):
        padded = F.pad(nearest, [1] * 4)
        rows = padded[..., :-2].maximum(padded[..., 1:-1]).maximum(padded[..., 2:])
        nearest = rows[..., :-2, :].maximum(rows[..., 1:-1, :]).maximum(rows[..., 2:, :])
        shadow += ((enlarge(nearest, nearness) - nearness - STEP[0]) / (STEP[1] - STEP[0])).clamp_(0, 1)
    return (shadow * (-SPILL / rounds)).exp_()


def _evenness(places: Tensor, opacity: Tensor) -> Tensor:
    """At a quarter of the size: high where pixels are of the usual size on the surface, so that strokes keep theirs."""
    down, across = torch.gradient(shrink(places, 4), dim=(2, 3))
    area = torch.linalg.cross(down, across, dim=1).norm(dim=1, keepdim=True).div(16).clamp(0.2, 12).log()
    solid = shrink(opacity, 4) + 1e-6
    area = F.avg_pool2d(area * solid, 7, 1, 3) / F.avg_pool2d(solid, 7, 1, 3)
    return (-COARSE_COST * area.relu() - FINE_COST * (-area).relu()).exp()
