"""The feature basis: principal components of VGG's relu3_1, in which scenes and styles store their features."""

import hashlib
from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..encoders import Vgg

FEATURES = 64
VGG_FEATURES = 256


class Basis(nn.Module):
    projection: Tensor
    offset: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("projection", torch.zeros(FEATURES, VGG_FEATURES))
        self.register_buffer("offset", torch.zeros(FEATURES))

    @property
    def id(self) -> str:
        """A fingerprint. Scenes and styles record it, since they mean nothing in another basis."""
        return hashlib.sha256(self.projection.cpu().numpy().tobytes()).hexdigest()[:12]

    def forward(self, relu3_1: Tensor) -> Tensor:
        """[N, 256, h, w] -> [N, 64, h, w], centred on the corpus, the largest component first."""
        return F.conv2d(relu3_1.float(), self.projection[..., None, None], self.offset)

    def fit(self, vgg: Vgg, pictures: Iterable[Tensor]) -> None:
        """Channels are first divided by the root of their deviation, so that a few loud ones do not take over."""
        samples = torch.cat([vgg(p, levels=3)[-1][0, :, 1::3, 1::3].flatten(1).cpu().double() for p in pictures], dim=1)
        scale = samples.std(dim=1).clamp(min=1e-3).rsqrt()
        variances, axes = torch.linalg.eigh(torch.cov(samples * scale[:, None]))
        projection = axes.flip(1)[:, :FEATURES].T * scale / variances[-FEATURES:].mean().sqrt()
        self.projection.copy_(projection)
        self.offset.copy_(-projection @ samples.mean(dim=1))
