"""The decoder that all scenes and both branches share: from restyled features and rough strokes to a picture."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..device import fast_math
from .basis import FEATURES

FINE, COARSE = 32, 64  # channels at half and at a quarter of the picture's size


def _convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, stride, padding=(size - 1) // 2)


class Decoder(nn.Module):
    """A small U-Net that corrects the strokes: it joins them up, and bends them to the scene's edges."""

    def __init__(self) -> None:
        super().__init__()
        self.enter = _convolution(8, FINE, size=6, stride=2)
        self.down = _convolution(FINE, COARSE, size=4, stride=2)
        self.features = _convolution(FEATURES, COARSE, size=1)
        self.middle = nn.ModuleList([_convolution(COARSE, COARSE), _convolution(COARSE, COARSE)])
        self.up = _convolution(COARSE, FINE, size=1)
        self.merge = _convolution(FINE, FINE)
        self.leave = nn.ConvTranspose2d(FINE, 4, 4, stride=2, padding=1)
        for parameter in self.leave.parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor, strokes: Tensor, guide: Tensor, tones: Tensor) -> Tensor:
        """`features` [K, 64, H/4, W/4]; `strokes` and the recoloured render `guide` [K, 3, H, W]; its `tones`."""
        missed = guide - strokes
        with fast_math(strokes.device):
            x = torch.cat([strokes - 0.5, missed, tones - 0.5, torch.ones_like(tones) / 4], dim=1) * 4
            fine = self.enter(x.contiguous(memory_format=torch.channels_last)).relu_()
            coarse = (self.down(fine) + self.features(features)).relu_()
            coarse = coarse + self.middle[1](self.middle[0](coarse).relu_())
            x = (fine + F.interpolate(self.up(coarse), scale_factor=2, mode="bilinear")).relu_()
            x = self.leave(self.merge(x).relu_() + fine)
        return strokes + x[:, :3] / 4 + x[:, 3:] * missed
