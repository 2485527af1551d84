"""Key views: the few pictures of a scene that get painted, and which of them owns each surface point."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..camera import STANDARD_SIDE, Camera
from ..field.radiance import Field
from ..progress import track
from ..scene.orbit import spread_out

NEARBY_CLAIMS = (1.0, 0.5, 0.28, 0.16)  # keys that look the same way: the first owns all that it sees
WIDE_KEYS = 8
WIDE_TURN = np.radians(45)  # a path that turns further needs WIDE_KEYS


@dataclass(frozen=True, eq=False)
class Keys:
    cameras: list[Camera]
    plain: Tensor  # [K, 3, H, W]
    opacity: Tensor  # [K, 1, H, W]
    surface: np.ndarray  # [K, H, W, 4]: each pixel's place, and the strength of this key's claim to it
    points: np.ndarray  # [K, H, W, 3] in unit space
    projections: np.ndarray  # [K, 3, 4] from unit space to pixels

    @classmethod
    def render(cls, field: Field, path: Sequence[Camera], device: torch.device) -> "Keys":
        """The keys that cover a path."""
        cameras = _choose(path, field.isolated)
        views = [field.view(camera) for camera in track(cameras, "Rendering key views")]
        plain, opacity, places, points = (
            np.stack(part) for part in zip(*(vars(v).values() for v in views), strict=True)
        )
        cover = torch.from_numpy(opacity)[:, None]
        lenses = [np.array([[c.fx, 0, c.cx, 0], [0, c.fy, c.cy, 0], [0, 0, 1, 0]]) for c in cameras]
        projections = np.array(
            [k @ np.linalg.inv(field.space.from_camera(c)) for k, c in zip(lenses, cameras, strict=True)], np.float32
        )
        if len(cameras) > len(NEARBY_CLAIMS):
            depths = np.stack([own @ m[2, :3] + m[2, 3] for own, m in zip(points, projections, strict=True)])
            claims = (
                _evenness(torch.from_numpy(places).permute(0, 3, 1, 2), cover) * _clear(torch.from_numpy(depths))
            ).numpy()
        else:
            claims = np.array(NEARBY_CLAIMS[: len(cameras)], np.float32)[:, None, None]
        surface = np.concatenate([places, (claims * opacity**2)[..., None]], -1)
        pictures = torch.from_numpy(plain).permute(0, 3, 1, 2)
        return cls(cameras, pictures.to(device), cover.to(device), surface, points, projections)

    @property
    def size(self) -> tuple[int, int]:
        """Height and width."""
        return self.cameras[0].height, self.cameras[0].width

    @property
    def wide(self) -> bool:
        """Whether the keys see the scene from different sides, and so at different scales."""
        return len(self.cameras) > len(NEARBY_CLAIMS)

    @property
    def nbytes(self) -> int:
        return self.plain.nbytes + self.opacity.nbytes + self.surface.nbytes + self.points.nbytes


def _choose(path: Sequence[Camera], isolated: bool) -> list[Camera]:
    """Cameras spread along the path, a little wider than the frames."""
    forwards = np.stack([camera.forward for camera in path])
    wide = (forwards @ forwards.T).min() < np.cos(WIDE_TURN)
    chosen = spread_out(path, WIDE_KEYS if wide else len(NEARBY_CLAIMS))
    standard = [replace(path[i], distortion=(0.0,) * 5).covering(*path[0].shape_at(STANDARD_SIDE)) for i in chosen]
    margin = 0 if isolated else 64 if wide else 32
    width, height = (-(-(side + margin) // 16) * 16 for side in (standard[0].width, standard[0].height))
    # The quarter pixel makes the first frame no sharper than the others.
    return [c.cropped((c.width - width) / 2 + 0.25, (c.height - height) / 2 + 0.25, width, height) for c in standard]


def _clear(depths: Tensor) -> Tensor:
    """[K, H, W]: low just behind the outline of something nearer, whose paint spills over there."""
    nearest = -F.max_pool2d(F.max_pool2d(-depths, 2), 5, 1, 2).repeat_interleave(2, 1).repeat_interleave(2, 2)
    return torch.where(depths > 1.12 * nearest, 1e-3, 1)


def _evenness(places: Tensor, opacity: Tensor) -> Tensor:
    """[K, H, W]: high where a key's pixels are of the usual size on the surface, so that strokes keep theirs."""
    small = F.avg_pool2d(places, 4)
    down, across = torch.gradient(small, dim=(2, 3))
    area = torch.linalg.cross(down, across, dim=1).norm(dim=1, keepdim=True).div(16).clamp(0.2, 12).log()
    solid = F.avg_pool2d(opacity, 4) + 1e-6
    area = F.avg_pool2d(area * solid, 7, 1, 3) / F.avg_pool2d(solid, 7, 1, 3)
    favour = torch.linspace(1, 0.4, len(places))[:, None, None]  # ties make wide, washed-out blends
    return F.interpolate(area.sub(0.3).abs().mul(-2).exp(), scale_factor=4, mode="bilinear")[:, 0] * favour
