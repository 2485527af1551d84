"""Drawing a text: CLIP's gradient moves the picture, and after each step the picture is tidied."""

import torch
from torch import Tensor

from .crops import Crops
from .goal import Goal
from .grading import Grade, colourfulness
from .pixels import LUMA, enlarge, resize, shrink
from .sheet import Descent, Sheet, blur, mixed, slopes
from .value import Style

OPPONENT = (LUMA, (0.5, -0.42, -0.08), (-0.17, -0.33, 0.5))  # from RGB to tone and two axes of chroma
TONE_GAINS = (0.03, 0.042, 0.036, 0.018, 0.0)  # the first step at full, half, ... resolution
CHROMA_GAINS = (0.0, 0.002, 0.004, 0.006, 0.005)
MOMENTUM, EVENNESS, REACH = 0.78, 0.3, 16
SMOOTHNESS = (0.3, 0.8)  # a style's `smooth`, from where less is drawn to where it is only graded
FLATTENING, EDGE = (0.18, 0.22, 0.22), 0.02  # diffusion of tone and chroma, and the contrast at which it slows
BINDING, BINDING_RADIUS = 0.25, 6  # how fast chroma becomes a function of tone, within so many pixels
FAINT = 0.03  # tones that vary less than this say little about chroma
SHAPE_HOLD, OUTLINE_HOLD, SHAPE_RADIUS = 0.26, 0.3, 6  # how fast broad tones, and outlines, return to the ground's
OUTLINE_LEVEL = 2.0  # an edge with this many times the mean energy is half an outline
HUE_HOLD, HUE_RADIUS = 0.3, 3  # how fast hues return to the scene's, where the style keeps them
SCENE_LOOKS, SCENE_REACH = 3, 32  # steps' worth of crops of the plain render, and the pixels that each speaks for


def boldness(style: Style) -> float:
    """1 if the style's texts are drawn, and 0 for a smooth look, whose light and colour alone may change."""
    return min(max((SMOOTHNESS[1] - style.smooth) / (SMOOTHNESS[1] - SMOOTHNESS[0]), 0), 1)


class Drawing:
    """The work on one sheet. Pictures are in the axes of `OPPONENT`, except where they come in and go out."""

    def __init__(
        self, sheet: Sheet, style: Style, goal: Goal, count: int, leads: bool, generator: torch.Generator
    ) -> None:
        """Each step looks at `count` crops. Only the sheet that `leads` chooses the palette."""
        self.goal, self.count, self.bold, self.own_colours = goal, count, boldness(style), style.own_colours
        self.crops, self.axes = Crops(sheet, generator), sheet.start.new_tensor(OPPONENT)
        self.to_rgb, self.outlines = self.axes.inverse(), _outlines(sheet)
        self.tones, self.hues = mixed(self.axes[:1], sheet.start), mixed(self.axes[1:], sheet.plain)
        crops, self.places = self.crops(sheet.plain, SCENE_LOOKS * count)
        self.scene = goal.guide.embed_crops(crops)
        colour = colourfulness(sheet.start, sheet.weight) * (1 - style.own_colours)
        gains = [
            (tone, colour * chroma, colour * chroma) for tone, chroma in zip(TONE_GAINS, CHROMA_GAINS, strict=True)
        ]
        self.descent = Descent(sheet, self.axes.new_tensor(gains), MOMENTUM, EVENNESS, REACH)
        self.grade = Grade(sheet, self.axes.new_tensor((1 - self.bold, colour, colour))) if leads else None

    def loss(self, picture: Tensor) -> Tensor:
        crops, centres = self.crops(picture, self.count)
        nearness = ((centres[:, None] - self.places).square().sum(dim=2) / (-2 * SCENE_REACH**2)).softmax(dim=1)
        return self.goal.loss(crops, nearness @ self.scene)

    def improve(self, picture: Tensor, gradient: Tensor, pace: float) -> Tensor:
        x, gradient = mixed(self.axes, picture), mixed(self.to_rgb.T, gradient)
        if self.grade:
            x.sub_(self.grade.step(x, gradient), alpha=pace)
        pace *= self.bold
        x.sub_(self.descent.step(gradient), alpha=pace)
        x = _flattened(_flattened(x, pace), pace)
        x[:, 1:].lerp_(_bound_chroma(x), BINDING * pace)
        drift = x[:, :1] - self.tones
        broad = blur(drift, SHAPE_RADIUS)
        x[:, :1] -= pace * (SHAPE_HOLD * broad + OUTLINE_HOLD * self.outlines * (drift - broad))
        if self.own_colours:
            x[:, 1:] -= pace * HUE_HOLD * self.own_colours**2 * blur(x[:, 1:] - self.hues, HUE_RADIUS)
        return mixed(self.to_rgb, x).clamp_(0, 1)


def _outlines(sheet: Sheet) -> Tensor:
    """[1, 1, h, w] in 0..1: the plain render's strong edges. The square root lets those in shadow count."""
    slope = torch.cat(slopes(blur(sheet.plain.clamp(min=0).sqrt(), 2)), dim=1)
    energy = blur(slope.square().sum(dim=1, keepdim=True), 3)
    return energy / (energy + OUTLINE_LEVEL * sheet.mean(energy) + 1e-8)


def _flattened(x: Tensor, pace: float) -> Tensor:
    """One step down the total variation: grain fades and edges stay."""
    down, across = slopes(x)
    ease = (down.square() + across.square()).sum(dim=1, keepdim=True).div_(EDGE**2).add_(1).rsqrt_()
    down, across = down.mul_(ease), across.mul_(ease)
    inflow = down - down.roll(1, 2) + across - across.roll(1, 3)
    return x.addcmul(pace * x.new_tensor(FLATTENING)[:, None, None], inflow)


def _bound_chroma(x: Tensor) -> Tensor:
    """The chroma that tone predicts in each neighbourhood (a guided filter), so that colours end at edges."""
    small = shrink(x, 2)
    means, products = resize(torch.cat([small, small * small[:, :1]], dim=1), 2 / BINDING_RADIUS).chunk(2, dim=1)
    covariances = products - means * means[:, :1]
    slope = covariances[:, 1:] / (covariances[:, :1] + FAINT**2)
    return enlarge(means[:, 1:] - slope * means[:, :1], x).addcmul_(enlarge(slope, x), x[:, :1])
