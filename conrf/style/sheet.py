"""One key view while it is refined, and the rule that turns a gradient into a change of its picture."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from .pixels import enlarge, resize, shrink

CELL = 16  # sheets are whole cells, so that every level of the pyramid, and of VGG, halves evenly
RIM = 4  # pixels around what needs work that change with it, so that it joins what is there
QUIET = 0.05  # a gradient with less than this share of the mean energy is not made any louder
LOUDEST = 4.0  # deviations


@dataclass(frozen=True, eq=False)
class Sheet:
    """The part of a key view that needs work. Each map is [1, C, h, w]."""

    box: tuple[slice, ...]  # where it lies in the view
    start: Tensor
    plain: Tensor
    weight: Tensor
    need: Tensor  # what counts, and no earlier view has refined
    free: Tensor  # how far each pixel may change

    @classmethod
    def cut(cls, view: Tensor, plain: Tensor, weight: Tensor, bare: Tensor) -> "Sheet":
        """From the maps [1, C, H, W] of a key view, of which earlier views have left a part `bare`."""
        spans = [((bare * weight)[0, 0].amax(dim=dim) > 0).nonzero() // CELL for dim in (1, 0)]
        box = slice(None), slice(None), *(slice(max(int(s[0]) - 2, 0) * CELL, (int(s[-1]) + 3) * CELL) for s in spans)
        down, across = (_fade(side).to(view.device) for side in view.shape[2:])
        free = (2 * blur(bare * (weight > 0), RIM)).clamp(max=1) * down[:, None] * across
        return cls(box, *(maps[box].contiguous() for maps in (view, plain, weight, bare * weight, free)))

    def mean(self, maps: Tensor) -> Tensor:
        return (maps * self.weight).sum(dim=(2, 3), keepdim=True) / self.weight.sum()


class Descent:
    """Momentum on a picture that is a sum of resolutions, each with a step size of its own in every channel.

    Gradients are normalized by level and by neighbourhood. Adam's scale for every pixel would make rainbow grain.
    """

    def __init__(self, sheet: Sheet, gains: Tensor, momentum: float, evenness: float, reach: int) -> None:
        """`gains` is [levels, 3], finest first. An `evenness` of 1 moves all places alike, `reach` pixels apart."""
        self.gains, self.momentum, self.evenness, self.reach = gains[..., None, None], momentum, evenness, reach
        self.free, self.share = sheet.free, sheet.free.mean()
        self.velocity = torch.zeros_like(sheet.start)

    def step(self, gradient: Tensor) -> Tensor:
        gradient = gradient * self.free
        gradient = gradient / self._deviation(gradient[:, :1])
        energy = resize(shrink(gradient[:, :1].square(), 2), 2 / self.reach)
        gradient = gradient * enlarge((energy + QUIET) ** (-self.evenness / 2), gradient)
        levels: list[Tensor] = []
        for gain in self.gains:
            gradient = shrink(gradient, 2) if levels else gradient
            levels.append((gradient / self._deviation(gradient)).clamp_(-LOUDEST, LOUDEST).mul_(gain))
        total = levels.pop()
        while levels:
            total = enlarge(total, levels[-1]).add_(levels.pop())
        return self.velocity.lerp_(total, 1 - self.momentum)

    def _deviation(self, maps: Tensor) -> Tensor:
        return (maps.square().mean(dim=(2, 3), keepdim=True) / self.share).sqrt() + 1e-20


def _fade(length: int) -> Tensor:
    """[length]: falls towards both ends, so that strokes are not cut off at a view's edge."""
    ramp = (torch.arange(length) + 0.5) / RIM
    return ramp.minimum(ramp.flip(0)).clamp(max=1) ** 2


def blur(maps: Tensor, radius: float) -> Tensor:
    return enlarge(resize(maps, 1 / radius), maps)


def mixed(matrix: Tensor, maps: Tensor) -> Tensor:
    """`matrix` [D, C] applied to every pixel of `maps` [N, C, H, W]."""
    return (matrix @ maps.flatten(2)).unflatten(2, maps.shape[2:])


def slopes(maps: Tensor) -> tuple[Tensor, Tensor]:
    """Differences down and across, at the size of `maps`."""
    return F.pad(maps.diff(dim=2), (0, 0, 0, 1)), F.pad(maps.diff(dim=3), (0, 1))
