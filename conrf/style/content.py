"""Key views of a scene, with all the work on them that does not depend on the style."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .gaussian import Gaussian, restyle
from .pixels import draw, enlarge, luminance, pick, shrink

SAMPLES = 8192  # pixels that stand for all the views in their statistics


@dataclass(frozen=True, eq=False, repr=False)
class Content:
    features: Tensor  # [K, 64, H/4, W/4]
    plain: Tensor  # [K, 3, H, W]; where the weight is 0, the colours of the nearest pixels that count
    weight: Tensor  # [K, 1, H, W], at most 1
    tones: Tensor  # [K, 1, H, W], the luminance of `plain`
    sample: Tensor  # [SAMPLES] indices of pixels, drawn by weight
    feature_statistics: Gaussian
    colours: Gaussian

    @classmethod
    def of(cls, features: Tensor, plain: Tensor, weight: Tensor) -> "Content":
        weight = weight / weight.max() if weight.max() > 0 else torch.ones_like(weight)
        plain = _extend(plain, weight).contiguous(memory_format=torch.channels_last)
        features = _extend(features, shrink(weight, 4)).contiguous(memory_format=torch.channels_last)
        sample, cells = draw(weight, SAMPLES), draw(shrink(weight, 4), SAMPLES)
        statistics = Gaussian.of(pick(features, cells)), Gaussian.of(pick(plain, sample))
        return cls(features, plain, weight, luminance(plain), sample, *statistics)

    def recoloured(self, colours: Gaussian) -> Tensor:
        """The plain views with the RGB statistics `colours`."""
        return restyle(self.plain, self.colours, colours, floor=0.015)

    @property
    def nbytes(self) -> int:
        return sum(value.nbytes for value in vars(self).values() if isinstance(value, Tensor))


def _extend(maps: Tensor, weight: Tensor) -> Tensor:
    """Continue `maps` outwards from where `weight` is high, so that what lies outside leaves no halo inside."""
    trust = (2 * weight).clamp(max=1)
    if trust.min() == 1 or min(maps.shape[-2:]) < 2:
        return maps
    coverage = shrink(trust, 2)
    coarse = _extend(shrink(maps * trust, 2) / coverage.clamp(min=1e-12), (2 * coverage).clamp(max=1))
    return enlarge(coarse, maps).lerp(maps, trust)
