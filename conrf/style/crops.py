"""Random glimpses of a sheet. What CLIP finds in all of them, through skew and noise, people see too."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .pixels import shrink
from .sheet import Sheet, blur

SIDE = 192  # 36 tokens: for the same time, these draw more than CLIP's own 224 pixels do
SPANS = (110, 290)  # pixels of the key that a crop covers
LEAST_SPAN = 48
TURN, SKEW, NOISE = 0.25, 0.12, 0.04  # the largest angle, and two deviations
OVERHANG = 0.3  # the share of a crop's half side that may lie past the sheet's edge, where it is mirrored
COARSE = 4  # centres are chosen among squares of this many pixels


class Crops:
    def __init__(self, sheet: Sheet, generator: torch.Generator) -> None:
        self.generator, self.size = generator, torch.tensor(sheet.start.shape[:1:-1])  # width and height
        need = shrink(sheet.need, COARSE).cpu()
        # Borders and slivers fall in fewer crops that are centred elsewhere, so they get more of their own.
        around = blur(F.pad(need, [SIDE // COARSE // 2] * 4), SIDE / COARSE / 2)
        self.chances = (need / (F.pad(around, [-SIDE // COARSE // 2] * 4) + 0.1)).flatten().cumsum(dim=0)
        self.columns, self.largest = need.shape[3], min(SPANS[1], max(int(self.size.min()), LEAST_SPAN))
        self.noise = (NOISE * torch.randn(3, 2 * SIDE, 2 * SIDE, generator=generator)).to(sheet.start.device)

    def __call__(self, picture: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Crops [count, 3, SIDE, SIDE], spread evenly over need and spans, and their centres [count, 2] in pixels."""
        halves = (self.largest * (SPANS[0] / SPANS[1]) ** self._spread(count))[:, None] / self.size
        cells = torch.searchsorted(self.chances, self._spread(count) * self.chances[-1])
        centres = (torch.stack([cells % self.columns, cells // self.columns], 1) + self._random(count, 2)) * COARSE
        room = (1 - (1 - OVERHANG) * halves).clamp(min=0.05)
        centres = (centres / self.size * 2 - 1).clamp(-room, room)
        angles, mirror = (2 * self._random(count) - 1) * TURN, 1 - torch.arange(count) % 2 * 2
        axes = [
            torch.stack([angles.cos(), angles.sin()], 1) * mirror[:, None],
            torch.stack([-angles.sin(), angles.cos()], 1),
        ]
        skews = 1 + SKEW * torch.randn(2, count, 2, generator=self.generator)
        across, down = (torch.stack(axes) * skews * halves).to(picture.device)[:, :, None, None]
        ramp = (torch.arange(SIDE, device=picture.device)[:, None] + 0.5) / SIDE * 2 - 1
        grid = across * ramp + (down * ramp[..., None] + centres.to(picture.device)[:, None, None])
        cut = F.grid_sample(picture, grid.view(1, -1, SIDE, 2), padding_mode="reflection", align_corners=False)
        corners = (self._random(count, 2) * SIDE).long().tolist()
        noise = torch.stack([self.noise[:, y : y + SIDE, x : x + SIDE] for y, x in corners])
        return noise + cut.view(3, count, SIDE, SIDE).transpose(0, 1), ((centres + 1) * self.size / 2).to(cut.device)

    def _random(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator)

    def _spread(self, count: int) -> Tensor:
        """One number from each of `count` equal parts of 0..1, in random order."""
        return (torch.randperm(count, generator=self.generator) + self._random(count)).div(count).clamp(1e-6, 1 - 1e-6)
