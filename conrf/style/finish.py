"""The last touches: the style's exact colours, and enough of the scene's tones to keep it readable."""

import torch
from torch import Tensor

from .content import Content
from .gaussian import Gaussian, restyle
from .pixels import LUMA, enlarge, luminance, pick, resize, shrink

LEAST_CONTRAST = 0.12  # the deviation of luminance below which a style is eked out with the scene's own
LEAST_LIKENESS = 0.85
LEAST_LIGHT = 0.85  # of its light, against the whole scene's, that a dark thing keeps


def shapes(tones: Tensor) -> Tensor:
    """The band of `tones` [K, 1, H, W] that carries a scene's shapes, between strokes and lighting, at 1/3 size."""
    small = resize(tones, 1 / 3)
    return small - enlarge(resize(small, 1 / 3), small)


def likeness(aa: Tensor, ab: Tensor, bb: Tensor) -> Tensor:
    """SSIM's contrast and structure terms, from the second moments of two signals a and b: 1 when they are equal."""
    return (2 * ab + 1e-6) / (aa + bb + 1e-6)


def moments(a: Tensor, b: Tensor, weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Weighted means of a * a, a * b and b * b."""
    weight = weight / weight.sum().clamp(min=1e-12)
    weighted = a * weight
    return (weighted * a).sum(), (weighted * b).sum(), (b * b * weight).sum()


def finish(painted: Tensor, content: Content, colours: Gaussian, least: float = LEAST_LIKENESS) -> Tensor:
    """`painted` [K, 3, H, W] with the statistics `colours`, as far as the scene stays readable, in 0..1."""
    painted = restyle(painted, Gaussian.of(pick(painted, content.sample)), colours, floor=0.004)
    return keep_shapes(_wash(painted, content, colours), content, least)


def _wash(painted: Tensor, content: Content, colours: Gaussian) -> Tensor:
    """Under a flat, pale or dark style, lay in the scene's own tones, so that the style tints it and cannot hide it."""
    luma = painted.new_tensor(LUMA)
    own, scene = (float((statistics.root @ luma).norm()) for statistics in (colours, content.colours))
    missing = min(LEAST_CONTRAST, scene) - own
    if missing <= 0:
        return painted
    level, room = float(colours.mean @ luma), 1.5 * (own + missing)
    lift = min(max(level, room), 1 - room) - level
    return painted + ((content.tones - content.colours.mean @ luma) * (missing / scene) + lift)


def keep_visible(painted: Tensor, content: Content) -> Tensor:
    """Lighten the scene's dark things where a style has made them black, as it does an apple on a white table."""
    luma, small, scene = painted.new_tensor(LUMA), shrink(painted, 4), shrink(content.tones, 4)
    mean, level = pick(painted, content.sample).mean(dim=0), content.colours.mean @ luma
    dark = ((level - scene) / (content.colours.root @ luma).norm().clamp(min=1e-3) - 0.5).clamp(0, 1)
    expected = (mean @ luma) / level.clamp(min=0.02)  # the painting's light for each unit of the scene's
    # Averaged over the dark thing alone, so that its strokes keep their contrast and its edge gets no rim.
    sums = enlarge(resize(torch.cat([small, scene, torch.ones_like(scene)], dim=1) * dark, 1 / 4), scene)
    colour, light, weight = sums.split([3, 1, 1], dim=1)
    missing = (LEAST_LIGHT * expected - luminance(colour) / (light + 1e-3)).relu() * dark
    hue = colour + 0.2 * mean[:, None, None] * weight + 1e-4
    return painted.addcmul(enlarge(missing * hue / luminance(hue), painted), content.tones)


def keep_shapes(painted: Tensor, content: Content, least: float) -> Tensor:
    """Fade the painting's own shapes and add the scene's, by the least that brings their likeness up to `least`."""
    scene, weight = shapes(content.tones), resize(content.weight, 1 / 3)
    steps = torch.linspace(0, 1, 41, device=painted.device)
    kept, added = torch.cartesian_prod(steps, steps).T
    for _ in range(2):  # clamping undoes some of the first round
        painted = painted.clamp(0, 1)
        own = shapes(luminance(painted))
        aa, ab, bb = moments(own, scene, weight)
        if likeness(aa, ab, bb) > least - 0.02:
            return painted
        reached = likeness(kept**2 * aa + 2 * kept * added * ab + added**2 * bb, kept * ab + added * bb, bb)
        change = (kept - 1) ** 2 * aa + 2 * (kept - 1) * added * ab + added**2 * bb
        best = change.masked_fill(reached < least, torch.inf).argmin()
        painted = painted + enlarge((kept[best] - 1) * own + added[best] * scene, painted) * 1.3
    return painted.clamp(0, 1)
