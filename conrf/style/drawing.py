"""Drawing a text: CLIP's gradient moves the picture, and after each step the picture is tidied."""

import torch
from torch import Tensor

from .content import Content
from .crops import Crops
from .goal import Goal
from .guide import Guide
from .pixels import LUMA, enlarge, luminance, pick, resize, shrink
from .sheet import Descent, Sheet, blur, mixed, slopes
from .value import Style

OPPONENT = (LUMA, (0.5, -0.42, -0.08), (-0.17, -0.33, 0.5))  # from RGB to tone and two axes of chroma
TONE_GAINS = (0.03, 0.042, 0.036, 0.018, 0.0)  # the first step at full, half, ... resolution
CHROMA_GAINS = (0.0, 0.002, 0.005, 0.008, 0.007)
MOMENTUM, EVENNESS, REACH = 0.78, 0.3, 16
TINT_RATE, TINT_MOMENTUM = 0.012, 0.8
TINT_SCALES = (0.7, 1.5, 1.5, 0.15)  # how strongly tone, chroma and a constant enter the tint
GREY = 0.03  # a start with less chroma than this gets less colour, and a grey one none
FLATTENING, EDGE = (0.18, 0.22, 0.22), 0.02  # diffusion of tone and chroma, and the contrast at which it slows
BINDING, BINDING_RADIUS = 0.25, 6  # how fast chroma becomes a function of tone, within so many pixels
SHAPE_HOLD, OUTLINE_HOLD, SHAPE_RADIUS = 0.27, 0.3, 6  # how fast broad tones, and outlines, return to the scene's
OUTLINE_LEVEL = 2.0  # an edge with this many times the mean energy is half an outline
HUE_HOLD = 0.3  # how fast hues return to the scene's, where the style keeps them
SCENE_SHARE = 0.8  # the scene's part in the tones that are held
LEVELS = (0.15, 0.75)  # the mean tones between which the scene is made lighter or darker
SCENE_HUES = 0.3  # how much of the scene's differences in hue is laid in, for CLIP to keep or paint over
RIDGE = 1e-3  # keeps the palette's map tame on colours that the first view did not have
SCENE_LOOKS, SCENE_REACH = (
    3,
    32,
)  # steps' worth of crops that learn what the scene shows, and the pixels that each tells of


class Drawing:
    """The work on one sheet. Pictures are in the axes of `OPPONENT`, except where they come in and go out."""

    def __init__(
        self, sheet: Sheet, style: Style, guide: Guide, goal: Goal, count: int, leads: bool, generator: torch.Generator
    ) -> None:
        """Each step looks at `count` crops. Only the sheet that `leads` chooses the palette."""
        self.sheet, self.style, self.guide, self.goal, self.count = sheet, style, guide, goal, count
        self.axes, self.crops = sheet.start.new_tensor(OPPONENT), Crops(sheet, generator)
        self.to_rgb, self.weight = self.axes.inverse(), sheet.weight / sheet.weight.sum()
        crops, self.places = self.crops(sheet.plain, SCENE_LOOKS * count)
        self.scene = guide.embed_crops(crops)
        start, self.plain = mixed(self.axes, sheet.start), mixed(self.axes, sheet.plain)
        self.tones = start[:, :1]
        edges = blur(
            torch.cat(slopes(blur(sheet.plain.clamp(min=0).sqrt(), 2)), dim=1).square().sum(dim=1, keepdim=True), 3
        )
        self.outlines = edges / (edges + OUTLINE_LEVEL * self._mean(edges) + 1e-8)
        colourful = _colourful(self._mean(start[:, 1:].square()).sum().sqrt()) * (1 - style.own_colours)
        gains = start.new_tensor((TONE_GAINS, CHROMA_GAINS, CHROMA_GAINS)).T * start.new_tensor(
            (1, colourful, colourful)
        )
        self.descent = Descent(sheet, gains * (1 - style.smooth), MOMENTUM, EVENNESS, REACH)
        self.tint_rate, self.tint = TINT_RATE * colourful * leads, start.new_zeros(2, len(TINT_SCALES))

    def loss(self, picture: Tensor) -> Tensor:
        crops, centres = self.crops(picture, self.count)
        nearness = ((centres[:, None] - self.places).square().sum(dim=2) / (-2 * SCENE_REACH**2)).softmax(dim=1)
        return self.goal.loss(self.guide.embed_crops(crops), nearness @ self.scene)

    def improve(self, picture: Tensor, gradient: Tensor, pace: float) -> Tensor:
        x, gradient = mixed(self.axes, picture), mixed(self.to_rgb.T, gradient)
        if self.tint_rate:
            x[:, 1:] -= pace * self._tint_step(x, gradient)
        x.sub_(self.descent.step(gradient), alpha=pace)
        drawn = pace * (1 - self.style.smooth)
        x = _flattened(_flattened(x, drawn), drawn)
        x[:, 1:].lerp_(_bound_chroma(x), BINDING * drawn)
        drift = x[:, :1] - self.tones
        broad = blur(drift, SHAPE_RADIUS)
        x[:, :1] -= pace * (SHAPE_HOLD * broad + OUTLINE_HOLD * self.outlines * (drift - broad))
        if self.style.own_colours:
            x[:, 1:] -= pace * HUE_HOLD * self.style.own_colours * blur(x[:, 1:] - self.plain[:, 1:], 3)
        return mixed(self.to_rgb, x).clamp_(0, 1)

    def _tint_step(self, x: Tensor, gradient: Tensor) -> Tensor:
        """A change of chroma that is one function of colour everywhere, which moves a palette faster than pixels do."""
        terms = (
            torch.cat([x - self._mean(x), torch.ones_like(x[:, :1])], dim=1) * x.new_tensor(TINT_SCALES)[:, None, None]
        )
        slope = (gradient[0, 1:] * self.sheet.free[0]).flatten(1) @ terms[0].flatten(1).T
        self.tint.lerp_(slope.sign(), 1 - TINT_MOMENTUM)
        return mixed(self.tint_rate * self.tint, terms)

    def _mean(self, maps: Tensor) -> Tensor:
        return (maps * self.weight).sum(dim=(2, 3), keepdim=True)


def _flattened(x: Tensor, pace: float) -> Tensor:
    """One step down the total variation: grain fades and edges stay."""
    down, across = slopes(x)
    ease = (down.square() + across.square()).sum(dim=1, keepdim=True).div_(EDGE**2).add_(1).rsqrt_()
    down, across = down.mul_(ease), across.mul_(ease)
    return x.addcmul(
        pace * x.new_tensor(FLATTENING)[:, None, None], down - down.roll(1, 2) + across - across.roll(1, 3)
    )


def _bound_chroma(x: Tensor) -> Tensor:
    """The chroma that tone predicts in each neighbourhood (a guided filter), so that colours end at edges."""
    small = shrink(x, 2)
    means, products = resize(torch.cat([small, small * small[:, :1]], dim=1), 2 / BINDING_RADIUS).chunk(2, dim=1)
    covariances = products - means * means[:, :1]
    slope = covariances[:, 1:] / (covariances[:, :1] + 1e-3)
    return enlarge(means[:, 1:] - slope * means[:, :1], x).addcmul_(enlarge(slope, x), x[:, :1])


def underpainting(start: Tensor, content: Content, amount: float) -> Tensor:
    """The instant keys with some of the scene given back, by `amount`, so that what is drawn on them follows it."""
    tones = luminance(start)
    level, own_level = (pick(x, content.sample).mean().clamp(*LEVELS) for x in (tones, content.tones))
    scene = content.tones.clamp(min=0) ** (level.log() / own_level.log())  # as light as the style, but shadows stay
    colourful = _colourful(pick(start - tones, content.sample).square().mean().sqrt())
    hues = content.plain - content.colours.mean[:, None, None]
    change = SCENE_SHARE * (scene - tones) + SCENE_HUES * colourful * (hues - luminance(hues))
    return (start + amount * change).clamp(0, 1)


def _colourful(chroma: Tensor) -> float:
    return min(float(chroma) / GREY, 1)


def carry_palette(sheet: Sheet, drawn: Tensor, keys: Tensor, plain: Tensor) -> Tensor:
    """For all `keys`, the change of chroma that best predicts how the colours of `sheet` changed as it was `drawn`."""

    def terms(start: Tensor, plain: Tensor) -> Tensor:
        return torch.cat([start - 0.5, plain - 0.5, torch.ones_like(start[:, :1])], dim=1)

    known, change = terms(sheet.start, sheet.plain)[0].flatten(1), drawn - sheet.start
    weighted = known * (sheet.need / sheet.need.sum()).flatten()
    moments = weighted @ known.T + RIDGE * torch.eye(len(known), device=known.device)
    matrix = moments.inverse() @ weighted @ (change - luminance(change))[0].flatten(1).T
    return mixed(matrix.T, terms(keys, plain))
