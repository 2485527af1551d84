"""What a selection covers in the key views."""

import warnings
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..camera import Camera
from ..encoders import Clip
from ..errors import Notice
from ..field.radiance import View
from ..scene.file import Scene
from ..scene.selection.build import regions_of
from ..scene.selection.clicks import Canvas, Sketch, after_click
from ..scene.selection.edges import snapped
from ..scene.selection.naming import Choice, choose
from ..scene.selection.regions import Regions
from ..scene.selection.sam import Outliner
from ..scene.selection.sight import Ballot, tally
from ..scene.selection.value import Selection

Keep = Callable[[Hashable, Callable[[], Any]], Any]  # the scene's cache: a name, and how to make what is missing


def key_masks(
    scene: Scene, cameras: Sequence[Camera], views: Sequence[View], selection: Selection, clip: Clip, keep: Keep
) -> Tensor:
    """[K, 1, H, W] in 0..1, on the CPU, for the key `views` that `cameras` see."""

    def draw() -> np.ndarray:
        ballots, beyond = _poll(scene, selection, clip, keep)
        return np.stack([snapped(tally(ballots, view, beyond), view) for view in views])

    levels = keep(selection, draw)
    if not any((own[view.opacity > 0.5] > 127).any() for own, view in zip(levels, views, strict=True)):
        warnings.warn(_why_empty(selection), Notice, stacklevel=2)
        levels = np.zeros_like(levels)
    return torch.from_numpy(levels)[:, None] / 255


def _poll(scene: Scene, selection: Selection, clip: Clip, keep: Keep) -> tuple[list[Ballot], bool]:
    """The views' votes, and whether what none of them sees is selected."""
    camera = scene.viewpoint(selection.view).camera if selection.view else scene.orbit.cameras(1)[0]
    shown = None if selection.mask is None else selection.mask_on(camera)  # refused, if need be, before the long work
    regions: Regions = keep("regions", lambda: regions_of(scene, clip))
    choice = Choice(np.zeros(len(regions.piece_areas), bool), regions.weights([]))
    if selection.text:
        asked = selection.text, selection.exclude, selection.threshold
        choice = keep(asked, lambda: choose(regions, clip, *asked, scene.field.isolated))
    if shown is None and not selection.clicks:
        return regions.ballots(choice.pieces, choice.weights), choice.beyond

    canvas: Canvas = keep(("canvas", camera.key), lambda: Canvas.of(scene.field, camera, regions))
    solid = canvas.view.opacity > 0.5
    named = tally(regions.ballots(choice.pieces, choice.weights), canvas.view, choice.beyond) & solid
    sketch, clicks = Sketch(named if shown is None else named | canvas.mask(shown)), []
    for count, click in enumerate(selection.clicks, 1):  # each step is kept, so that one more click costs only itself
        clicks.append(keep((camera.key, click), partial(canvas.click, click)))
        outliner = keep(("outliner", camera.key), lambda: Outliner.see(canvas.view.picture, clip.device))
        sketch = keep(selection.key(count), partial(after_click, sketch, clicks, outliner, canvas, regions))

    added, removed = sketch.mask & solid & ~named, named & ~sketch.mask
    pieces = (choice.pieces | canvas.pieces(regions, added)) & ~canvas.pieces(regions, removed)
    # The user's view outvotes all others, but leaves the outline of a phrase alone where no click has changed it.
    votes = len(regions.sights) * np.where(sketch.mask, 1, -1) * (added | removed if named.any() else solid)
    return [*regions.ballots(pieces, choice.weights), (canvas.sight, votes.astype(np.float32))], choice.beyond


def _why_empty(selection: Selection) -> str:
    if selection.clicks or selection.mask is not None:
        return "Nothing is selected. Click on a thing in the picture, or cover it with the mask."
    but = f', apart from "{selection.exclude}"' if selection.exclude else ""
    return f'Nothing in this scene looks like "{selection.text}"{but}. If it is there, click on it.'
