"""Key views of a scene, with all the work on them that does not depend on the style."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..device import fast_dtype
from .gaussian import Gaussian, matrix_power, restyle
from .pixels import draw, enlarge, luminance, pick, resize, seeded, shrink

SAMPLES = 8192  # pixels that stand for all the views in their statistics
DETAIL_SIZE = 8  # pixels; all that is broader reaches the decoder through the features alone
GRAINS, WAVES = 8, 8  # channels of grain, and the waves that each adds up
WAVELENGTHS = (12, 48)  # pixels, of the finest and the broadest channel


@dataclass(frozen=True, eq=False, repr=False)
class Content:
    features: Tensor  # [K, 64, H/4, W/4], with a mean of 0 and about the identity as their covariance
    detail: Tensor  # [K, 4, H, W], the finest band of `plain`, and its luminance
    grain: Tensor  # [K, GRAINS, H/4, W/4], smooth noise from which the decoder grows motifs on plain surfaces
    edges: Tensor  # [K, 1, H/4, W/4], the strength of the detail, 1 on average
    plain: Tensor  # [K, 3, H, W]; where the weight is 0, the colours of the nearest pixels that count
    weight: Tensor  # [K, 1, H, W], at most 1
    tones: Tensor  # [K, 1, H, W], the luminance of `plain`
    sample: Tensor  # [SAMPLES] indices of pixels, drawn by weight
    colours: Gaussian

    @classmethod
    def of(cls, features: Tensor, plain: Tensor, weight: Tensor, places: Tensor | None = None) -> "Content":
        """K key views of one scene. H and W are multiples of 16. Statistics are over all the views, under `weight`.

        With the `places` [K, 3, H/4, W/4] that the features were rendered at, in pixels, views share their grain.
        """
        weight = weight / weight.max() if weight.max() > 0 else torch.ones_like(weight)
        plain = _extend(plain, weight).contiguous(memory_format=torch.channels_last)
        features = _extend(features, shrink(weight, 4)).contiguous(memory_format=torch.channels_last)
        sample, cells = draw(weight, SAMPLES), draw(shrink(weight, 4), SAMPLES)
        features = _standardized(features, shrink(plain, 4), cells)
        detail = 6 * (plain - enlarge(resize(plain, 1 / DETAIL_SIZE), plain))
        edges = shrink(luminance(detail).abs(), 4)
        edges = edges / (pick(edges, cells).mean() + 1e-3)
        inputs = features, torch.cat([detail, luminance(detail)], dim=1), _grain(features, places)
        features, detail, grain = (x.to(fast_dtype(x.device), memory_format=torch.channels_last) for x in inputs)
        colours = Gaussian.of(pick(plain, sample))
        return cls(features, detail, grain, edges, plain, weight, luminance(plain), sample, colours)

    def recoloured(self, colours: Gaussian) -> Tensor:
        """The plain views with the RGB statistics `colours`."""
        return restyle(self.plain, self.colours, colours, floor=0.015)

    @property
    def nbytes(self) -> int:
        return sum(value.nbytes for value in vars(self).values() if isinstance(value, Tensor))


def _standardized(features: Tensor, colours: Tensor, cells: Tensor) -> Tensor:
    """`features` whitened by their statistics at `cells`, and mended.

    A volume has gaps, and averages many photos. So the three directions of the features that best predict the
    views' `colours` are moved until they do predict them. A volume that predicts nothing is left as it is.
    """
    samples, seen = pick(features, cells), pick(colours, cells)
    covariance, mean = torch.cov(samples.T), samples.mean(dim=0)
    floor = covariance.diagonal().mean() / 16 + 1e-3  # what barely varies is not blown up
    whiten = matrix_power(covariance + floor * torch.eye(len(mean), device=mean.device), -0.5)
    predict = (seen - seen.mean(dim=0)).T @ (samples - mean) @ whiten / len(cells)
    mend = predict.T @ matrix_power(predict @ predict.T + 1e-4 * torch.eye(3, device=mean.device), -1)
    keep = whiten - mend @ predict @ whiten
    offset = -keep @ mean - mend @ seen.mean(dim=0)
    return F.conv2d(features, keep[..., None, None], offset) + F.conv2d(colours, mend[..., None, None])


def _grain(features: Tensor, places: Tensor | None) -> Tensor:
    """Sums of waves through space, the same on every call. Without `places`, each view is a flat sheet."""
    count, _, height, width = features.shape
    if places is None:
        places = torch.stack(torch.meshgrid(*(4.0 * torch.arange(n) for n in (count, height, width)), indexing="ij"), 1)
    random = seeded()
    shortest, longest = torch.tensor(WAVELENGTHS).log10()
    lengths = torch.logspace(shortest, longest, GRAINS * WAVES)[:, None]
    waves = F.normalize(torch.randn(GRAINS * WAVES, 3, generator=random), dim=1) * 2 * torch.pi / lengths
    phases = 2 * torch.pi * torch.rand(GRAINS * WAVES, generator=random)
    angles = F.linear(places.movedim(1, -1).to(features.device), waves.to(features.device), phases.to(features.device))
    return angles.sin_().unflatten(-1, (GRAINS, WAVES)).sum(dim=-1).movedim(-1, 1) * (2 / WAVES) ** 0.5


def _extend(maps: Tensor, weight: Tensor) -> Tensor:
    """Continue `maps` outwards from where `weight` is high, so that what lies outside leaves no halo inside."""
    trust = (2 * weight).clamp(max=1)
    if trust.min() == 1 or min(maps.shape[-2:]) < 2:
        return maps
    coverage = shrink(trust, 2)
    coarse = _extend(shrink(maps * trust, 2) / coverage.clamp(min=1e-12), (2 * coverage).clamp(max=1))
    return enlarge(coarse, maps).lerp(maps, trust)
