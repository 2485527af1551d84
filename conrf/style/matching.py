"""Matching a picture's strokes: the style loss of Eq. 11, minimized on the painting itself."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..encoders import Vgg
from .gaussian import Gaussian, matrix_power
from .losses import grams, picture_loss, shape_loss, style_loss
from .pixels import enlarge, luminance, shrink
from .sheet import CELL, Descent, Sheet, mixed

GAINS = (0.02, 0.023, 0.02, 0.014)  # the first step at full, half, ... resolution
MOMENTUM, EVENNESS, REACH = 0.75, 1.0, 4
SHAPE_WEIGHT, LEAST_LIKENESS = 10.0, 0.875
TILE, LEFT_OVER = 80, 0.15  # pixels a side; the share of a sheet's need, in specks, that no tile is spent on
SHAKE, SHAKE_SCALE = 0.08, 8  # the deviation and the grain of the noise by which a seed varies the strokes


class Matching:
    """The work on one sheet, towards the Gram matrices `wanted` and within the style's `colours`."""

    def __init__(
        self, sheet: Sheet, wanted: list[Tensor], colours: Gaussian, vgg: Vgg, generator: torch.Generator
    ) -> None:
        self.wanted, self.vgg, self.generator, self.axes = wanted, vgg, generator, _gamut(colours)
        self.corners, self.size = _tiles(sheet.need)
        self.maps = torch.cat([luminance(sheet.plain), sheet.weight], dim=1)
        self.descent = Descent(sheet, sheet.start.new_tensor(GAINS)[:, None].expand(-1, 3), MOMENTUM, EVENNESS, REACH)
        noise = torch.randn(shrink(sheet.weight, SHAKE_SCALE).shape, generator=generator).to(sheet.start.device)
        self.shake = SHAKE * enlarge(noise, sheet.start)

    def loss(self, picture: Tensor) -> Tensor:
        """Tiles shift a little at each step, so that neither their edges nor VGG's grid are painted in."""
        shifts = torch.randint(-CELL // 2, CELL // 2, self.corners.shape, generator=self.generator)
        corners = (
            (self.corners + shifts).clamp(min=0).minimum(torch.tensor(picture.shape[2:]) - torch.tensor(self.size))
        )
        (height, width), maps = self.size, torch.cat([picture, self.maps], dim=1)
        tiles = torch.cat([maps[..., y : y + height, x : x + width] for y, x in corners.tolist()])
        picture, tones, weight = tiles[:, :3], tiles[:, 3:4].detach(), tiles[:, 4:].detach()
        return (
            style_loss(grams(self.vgg(picture), weight), self.wanted)
            + SHAPE_WEIGHT * shape_loss(picture, tones, weight, LEAST_LIKENESS)
            + picture_loss(picture)
        )

    def improve(self, picture: Tensor, gradient: Tensor, pace: float) -> Tensor:
        picture, self.shake = picture + pace * self.shake, torch.zeros_like(self.shake)
        return picture - mixed(pace * self.axes, self.descent.step(mixed(self.axes, gradient)))


def _tiles(need: Tensor) -> tuple[Tensor, tuple[int, int]]:
    """The corners [N, 2] and size of tiles that hold nearly all of `need` [1, 1, h, w]: one large, or many small."""
    left, side, corners = shrink(need, CELL).cpu(), TILE // CELL, []
    enough = LEFT_OVER * left.sum()
    while left.sum() > enough and min(left.shape[2:]) >= side:
        sums = F.avg_pool2d(left, side, stride=1)
        corners.append(corner := divmod(int(sums.argmax()), sums.shape[3]))
        left[..., corner[0] : corner[0] + side, corner[1] : corner[1] + side] = 0
    if 0 < len(corners) * TILE**2 < 0.7 * need.numel():
        return torch.tensor(corners) * CELL, (TILE, TILE)
    return torch.full((1, 2), CELL // 4), (need.shape[2] - CELL // 2, need.shape[3] - CELL // 2)


def _gamut(colours: Gaussian) -> Tensor:
    """A matrix [3, 3] that confines steps to the colours that the style has, so that grey styles stay grey."""
    axes = matrix_power(colours.root + 0.02, 0.5)
    return axes / torch.linalg.matrix_norm(axes, 2)
