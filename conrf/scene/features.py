"""The scene's VGG feature volume: the photos' relu3_1 features, averaged in voxels on its surfaces."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..io.tensors import pack, unpack

VOXEL = 4.0  # pixels a side, unless the scene would need more than MAX_VOXELS
MAX_VOXELS = 50_000
SPAN = 1024  # voxels along each axis, at most
CORNERS = torch.cartesian_prod(*[torch.arange(2)] * 3)
STRIDES = torch.tensor([SPAN * SPAN, SPAN, 1])


@dataclass(frozen=True, eq=False)
class FeatureVolume:
    voxel: float  # pixels a side
    codes: Tensor  # [V] sorted positions of the voxels
    levels: Tensor  # int8 [V, C]
    mean: Tensor  # [C]
    step: float  # a feature is mean + step * levels

    @classmethod
    def average(cls, places: Tensor, features: Tensor) -> "FeatureVolume":
        """Of `features` [N, C] seen at `places` [N, 3]."""
        voxel = VOXEL
        while True:  # voxels that few samples fall in are noise in depth
            codes, counts = (((places / voxel).round().long() + SPAN // 2) * STRIDES).sum(1).unique(return_counts=True)
            if (counts > 2).sum() <= MAX_VOXELS:
                break
            voxel *= 1.12
        codes = codes[counts.argsort(descending=True, stable=True)[:MAX_VOXELS]].sort().values
        index, weights = _corners(codes, places / voxel)
        sums, mass = torch.zeros(len(codes), features.shape[1]), torch.zeros(len(codes))
        for at, weight in zip(index.T, weights.T.square(), strict=True):  # squared weights blur less
            sums.index_add_(0, at, features * weight[:, None])
            mass.index_add_(0, at, weight)
        values = sums / mass[:, None].clamp(min=1e-12)
        mean, step = values.mean(0), 0.6 * float(values.var(0).mean().sqrt()) + 1e-6
        return cls(voxel, codes, ((values - mean) / step).round().clamp(-127, 127).to(torch.int8), mean, step)

    def render(self, places: Tensor) -> Tensor:
        """Features [..., C] of rays that end at `places` [..., 3]: Eq. 1, with the surface as its one sample."""
        index, weights = _corners(self.codes, places.reshape(-1, 3) / self.voxel)
        weights /= weights.sum(1, keepdim=True) + 1e-3
        levels = F.embedding_bag(index, self.levels.float(), per_sample_weights=weights, mode="sum")
        return (self.mean + self.step * levels).view(*places.shape[:-1], -1)

    def encode(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        gaps = np.diff(self.codes.numpy(), prepend=0).astype(np.int32)
        arrays = {"gaps": pack(gaps), "levels": pack(self.levels.numpy().T), "mean": self.mean.numpy()}
        return arrays, {"voxel": self.voxel, "step": self.step, "count": len(gaps)}

    @classmethod
    def decode(cls, arrays: Mapping[str, np.ndarray], details: Mapping[str, Any]) -> "FeatureVolume":
        codes = unpack(arrays["gaps"], np.int32, [details["count"]]).cumsum(dtype=np.int64)
        levels = unpack(arrays["levels"], np.int8, [len(arrays["mean"]), len(codes)]).T.copy()
        mean = torch.tensor(arrays["mean"])
        return cls(details["voxel"], torch.from_numpy(codes), torch.from_numpy(levels), mean, details["step"])


def _corners(codes: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
    """The voxels [N, 8] around `positions` [N, 3], and their trilinear weights, which are 0 for missing ones."""
    low = positions.floor()
    wanted = ((low.long() + SPAN // 2) * STRIDES).sum(1, keepdim=True) + (CORNERS * STRIDES).sum(1)
    index = torch.searchsorted(codes, wanted).clamp_(max=len(codes) - 1)
    x, y, z = (torch.stack([1 - part, part], 1) for part in (positions - low).T)
    return index, (x[:, :, None, None] * y[:, None, :, None] * z[:, None, None]).flatten(1) * (codes[index] == wanted)
