"""Refinement: optimize the key pictures themselves, under CLIP for a style's texts and under VGG for its pictures.

Key views are refined one after another. Each is seen as frames see it, with what earlier views have finished held
still, so it continues their strokes and no seam opens.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from ..progress import track
from .content import Content
from .drawing import Drawing, boldness
from .finish import finish, keep_shapes
from .goal import Goal
from .grading import carried_grade, underpainting
from .hues import in_own_colours
from .losses import style_grams
from .matching import Matching
from .pixels import seeded
from .sheet import Sheet
from .value import Style
from .views import Compose, bare_parts, view_of, write_view

if TYPE_CHECKING:
    from .painter import Painter

Watch = Callable[[Tensor], object]  # is given the unfinished keys [K, 3, H, W]

EFFORT, GPU_EFFORT = 1.0, 3.0  # factors on the work
WHOLE_KEY = 240_000  # pixels
# For a view with a whole key to refine, and the power of its size by which that falls for less.
TEXT_STEPS, TEXT_CROPS, PICTURE_STEPS = (60, 0.25), (10, 0.5), (25, 0.6)
SMALLEST = 0.05  # a view with less than this share of a key gets no less work
GRADING = 0.35  # the share of the first view's steps that even a smooth look takes
LAST_PACE = 0.08  # the last step's size, against the first's
LEAST_SHARE = 0.01  # of a text or a picture in a mix, for it to be refined
LEAST_LIKENESS = {"text": 0.76, "picture": 0.82}
INSISTENCE = 6  # a power on `own_colours`: the start has those hues already, and only a firm wish keeps restoring them
WATCH_EVERY = 10  # steps


class Step(NamedTuple):
    key: int
    progress: float  # through this key's view, from 0 to 1
    kind: str  # "text" or "picture"


@torch.no_grad()
def refine_keys(
    painter: "Painter",
    start: Tensor,
    content: Content,
    style: Style,
    compose: Compose,
    owned: Tensor,
    seed: int,
    watch: Watch | None = None,
) -> Tensor:
    """The key pictures `start` [K, 3, H, W], refined. `owned` [K, 1, H, W] marks the pixels that frames show."""
    style = replace(style, own_colours=style.own_colours**INSISTENCE)
    text_share, bold = style.text_share, boldness(style)
    shares = {kind: s for kind, s in (("text", text_share), ("picture", 1 - text_share)) if s >= LEAST_SHARE}
    effort = EFFORT * (1 if start.device.type == "cpu" else GPU_EFFORT)
    order = (owned * content.weight).sum(dim=(1, 2, 3)).argsort(descending=True, stable=True).tolist()
    bare, generator = bare_parts(compose, content.weight, order), seeded(seed)
    sizes = {k: size for k in order if (size := float((bare[k] * content.weight[k]).sum()) / WHOLE_KEY)}
    keys, colours = start, style.colours().to(start.device)
    if "text" in shares:
        goal = Goal(painter.guide, style.prompts)
        keys = underpainting(start, content, text_share * bold)
    if "picture" in shares:
        wanted = style_grams(style, painter.vgg)

    plan = track(_plan(sizes, shares, bold, effort), "Refining")
    for k, steps in groupby(enumerate(plan, 1), lambda numbered: numbered[1].key):
        view, leads = view_of(compose, keys, k), k == order[0]
        sheet = Sheet.cut(view, content.plain[k, None], content.weight[k, None], bare[k, None])
        picture, changed = sheet.start, torch.zeros_like(bare[:1])
        changed[sheet.box] = sheet.free
        hands: dict[str, Drawing | Matching] = {}
        if "text" in shares:
            crops = max(round(_work(TEXT_CROPS, sizes[k]) * effort**0.5), 2)
            hands["text"] = Drawing(sheet, style, goal, crops, leads, generator)
        if "picture" in shares:
            hands["picture"] = Matching(sheet, wanted, colours, painter.vgg, generator)
        for number, (_, progress, kind) in steps:
            with torch.enable_grad():
                (gradient,) = torch.autograd.grad(hands[kind].loss(picture.requires_grad_()), picture)
            pace = shares[kind] ** 0.5 * (1 - (1 - LAST_PACE) * progress)
            view[sheet.box] = picture = picture.lerp(hands[kind].improve(picture, gradient, pace), sheet.free)
            if watch and number % WATCH_EVERY == 0:
                watch(in_own_colours(write_view(compose, keys, k, view, changed, rounds=1).clamp(0, 1), content, style))
        if leads and "text" in shares:
            keys = carried_grade(sheet, picture, keys, content.plain, tone=1 - bold)
        keys = write_view(compose, keys, k, view, changed)

    if "text" in shares:
        return in_own_colours(keep_shapes(keys, content, LEAST_LIKENESS["text"]), content, style)
    return in_own_colours(finish(keys, content, colours, LEAST_LIKENESS["picture"]), content, style)


def _plan(sizes: dict[int, float], shares: dict[str, float], bold: float, effort: float) -> list[Step]:
    """The steps for views with these `sizes` to refine. The parts of a mix take turns.

    A part's share sets both how many steps it takes and how long they are, each by its square root.
    """
    plan: list[Step] = []
    for k, size in sizes.items():
        counts = {
            "text": _work(TEXT_STEPS, size) * effort**0.5 * (bold if plan else max(bold, GRADING)),
            "picture": _work(PICTURE_STEPS, size) * effort,
        }
        whole = {kind: math.ceil(counts[kind] * share**0.5) for kind, share in shares.items()}
        plan += sorted(Step(k, step / count, kind) for kind, count in whole.items() for step in range(count))
    return plan


def _work(rule: tuple[int, float], size: float) -> float:
    """Small parts take more work for their size, because crops and tiles reach past them."""
    return rule[0] * min(max(size, SMALLEST), 1) ** rule[1]
