"""Refinement: optimize the key pictures themselves, under CLIP for a style's texts and under VGG for its pictures.

Keys are refined one after another. Each is seen as frames see it, with what earlier keys have finished held still, so
it continues their strokes and no seam opens.
"""

from collections.abc import Callable
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from ..progress import track
from .content import Content
from .drawing import Drawing, carry_palette, underpainting
from .finish import finish, keep_shapes
from .goal import Goal
from .losses import style_grams
from .matching import Matching
from .pixels import seeded
from .sheet import Sheet
from .value import Style
from .views import Compose, bare_parts, view_of, write_view

if TYPE_CHECKING:
    from .painter import Painter

Watch = Callable[[Tensor], None]  # is given the unfinished keys [K, 3, H, W]

EFFORT, GPU_EFFORT = 1.0, 3.0  # factors on the number of steps, or of crops
WHOLE_KEY = 240_000  # pixels
TEXT_STEPS, TEXT_CROPS, PICTURE_STEPS = 60, 10, 22  # for a whole key
SMOOTH_SAVING = 0.75  # the share of the steps that a smooth look does without
LAST_PACE = 0.15  # the last step's size, against the first's
LEAST_SHARE = 0.01  # of a text or a picture in a mix, for it to be refined
LEAST_LIKENESS = {"text": 0.72, "picture": 0.82}
WATCH_EVERY = 10  # steps


class Step(NamedTuple):
    key: int
    progress: float  # through this key, from 0 to 1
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
    text_share = min(sum(share for _, share in style.prompts), 1)
    shares = {kind: s for kind, s in (("text", text_share), ("picture", 1 - text_share)) if s >= LEAST_SHARE}
    effort = EFFORT * (1 if start.device.type == "cpu" else GPU_EFFORT)
    order = (owned * content.weight).sum(dim=(1, 2, 3)).argsort(descending=True, stable=True).tolist()
    bare, generator = bare_parts(compose, content.weight, order), seeded(seed)
    sizes = {k: float((bare[k] * content.weight[k]).sum()) / WHOLE_KEY for k in order}
    plan = _plan(sizes, shares, style.smooth, effort)
    keys, colours = start, style.colours().to(start.device)
    if "text" in shares:
        goal, keys = Goal(painter.guide, style.prompts), underpainting(start, content, text_share * (1 - style.smooth))
    if "picture" in shares:
        wanted = style_grams(style, painter.vgg)

    for k, steps in groupby(enumerate(track(plan, "Refining")), lambda numbered: numbered[1].key):
        view, leads = view_of(compose, keys, k), k == plan[0].key
        sheet = Sheet.cut(view, content.plain[k, None], content.weight[k, None], bare[k, None])
        changed = torch.zeros_like(bare[:1])
        changed[sheet.box] = sheet.free
        hands: dict[str, Drawing | Matching] = {}
        if "text" in shares:
            crops = max(round(TEXT_CROPS * effort**0.5 * min(sizes[k], 1) ** 0.45), 2)
            hands["text"] = Drawing(sheet, style, painter.guide, goal, crops, leads, generator)
        if "picture" in shares:
            hands["picture"] = Matching(sheet, wanted, colours, painter.vgg, generator)
        picture = sheet.start
        for number, (_, progress, kind) in steps:
            with torch.enable_grad():
                (gradient,) = torch.autograd.grad(hands[kind].loss(picture.requires_grad_()), picture)
            pace = shares[kind] ** 0.5 * (1 - (1 - LAST_PACE) * progress)
            picture = picture.lerp(hands[kind].improve(picture, gradient, pace), sheet.free)
            view[sheet.box] = picture
            if watch and number % WATCH_EVERY == WATCH_EVERY - 1:
                watch(write_view(compose, keys, k, view, changed, rounds=1).clamp(0, 1))
        if leads and "text" in shares:
            keys = keys + carry_palette(sheet, picture, keys, content.plain)
        keys = write_view(compose, keys, k, view, changed)

    if "text" in shares:
        return keep_shapes(keys, content, LEAST_LIKENESS["text"])
    return finish(keys, content, colours, LEAST_LIKENESS["picture"])


def _plan(sizes: dict[int, float], shares: dict[str, float], smooth: float, effort: float) -> list[Step]:
    """The steps for keys that own these `sizes`, the largest first. The parts of a mix take turns."""
    plan = []
    for k, size in ((k, min(size, 1)) for k, size in sizes.items() if size > 0):
        counts = {
            "text": TEXT_STEPS * effort**0.5 * max(size, 0.1) ** 0.25 * (1 - SMOOTH_SAVING * smooth),
            "picture": PICTURE_STEPS * effort * max(size, 0.05) ** 0.55,
        }
        counts = {kind: max(round(counts[kind] * share**0.5), 1) for kind, share in shares.items()}
        plan += sorted(Step(k, step / count, kind) for kind, count in counts.items() for step in range(count))
    return plan
