"""What training asks of pictures [N, 3, H, W]. Each loss has one value for each picture."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor

from ..style.gaussian import Gaussian
from ..style.pixels import luminance, shrink

LEAST_SHAPES, LEAST_TONES = 0.76, 0.6  # the likenesses to the scene below which a picture is penalized


def mean(values: Tensor) -> Tensor:
    return values.flatten(1).mean(dim=1)


def grams(maps: Sequence[Tensor]) -> list[Tensor]:
    """The second moments [N, C, C] of each of VGG's levels."""
    return [(x.flatten(2) @ x.flatten(2).mT) / x[0, 0].numel() for x in maps]


def content_loss(found: Tensor, wanted: Tensor) -> Tensor:
    """Eq. 11's content term: the squared distance between feature maps, relative to their size."""
    return mean((found - wanted).square()) / (mean(found.detach().square() + wanted.square()) + 1e-6)


def colour_loss(pictures: Tensor, colours: Gaussian) -> Tensor:
    pixels = shrink(pictures, 2).flatten(2)
    centred = pixels - pixels.mean(dim=2, keepdim=True)
    spread = centred @ centred.mT / pixels.shape[2] - colours.root @ colours.root
    return mean((pixels.mean(dim=2) - colours.mean).abs()) + 2 * mean(spread.abs())


def grading_loss(pictures: Tensor, wanted: Tensor) -> Tensor:
    """The L1 distance of the pixels and of their slopes."""
    return mean((pictures - wanted).abs()) + _variation(pictures - wanted)


def shape_loss(pictures: Tensor, plain: Tensor) -> Tensor:
    """Grows as the scene's shapes, or its broad tones, are lost."""
    tones = [_blur(shrink(luminance(images), 2), 3) for images in (pictures, plain)]
    shapes = _likeness(*(x - _blur(_blur(x, 7), 7) for x in tones))
    broad = _likeness(*(shrink(x - x.mean(dim=(2, 3), keepdim=True), 8) for x in tones))
    return (LEAST_SHAPES - shapes).relu().square() + (LEAST_TONES - broad).relu().square()


def noise_loss(pictures: Tensor) -> Tensor:
    """Penalizes grain, which would shimmer between frames, and colour noise. A clean edge costs little."""
    tones = luminance(pictures)
    corner = tones[..., :-1, :-1]
    change = (tones[..., 1:, :-1] - corner).square() + (tones[..., :-1, 1:] - corner).square()
    variance = (shrink(corner.square(), 8) - shrink(corner, 8).square()).clamp(min=0)
    shimmer = mean(shrink(change, 8) / (16 * variance + 0.007))
    return (
        1.5 * shimmer
        + 1.5 * _variation(tones)
        + 3 * _variation(pictures - tones)
        + _variation(shrink(pictures - tones, 2))
    )


def flaw_loss(raw: Tensor) -> Tensor:
    """Penalizes colours outside 0..1, and any pattern that repeats every four pixels."""
    phases = raw.unflatten(3, (-1, 4)).unflatten(2, (-1, 4)).mean(dim=(2, 4))
    lattice = mean((phases - phases.mean(dim=(2, 3), keepdim=True)).abs())
    return 10 * mean((raw - raw.detach().clamp(0, 1)).square()) + 8 * lattice


def _variation(maps: Tensor) -> Tensor:
    return mean(maps.diff(dim=2).abs()) + mean(maps.diff(dim=3).abs())


def _blur(maps: Tensor, side: int) -> Tensor:
    return F.avg_pool2d(maps, side, 1, side // 2, count_include_pad=False)


def _likeness(a: Tensor, b: Tensor) -> Tensor:
    """SSIM's contrast and structure terms: 1 when the two are equal."""
    return (2 * mean(a * b) + 1e-5) / (mean(a * a + b * b) + 1e-5)
