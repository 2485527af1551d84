"""From clicks or a mask on one view to the whole thing in 3D. SAM outlines it there, and regions add its far side."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage, sparse
from torch import Tensor

from ...camera import Camera
from ...field.radiance import Field, View
from ...options import STANDARD_SIDE
from .regions import Regions
from .sam import Outliner
from .sight import Sight, overlaps
from .value import Click

INSIDE = 0.8  # the share of what a view sees of a region that a mask must cover, to stand for that region
LEAST_GAIN = 0.02  # of the mask, for one more region to be taken
EDGE, SWEEPING = 5, 4  # pixels from a mask's edge, and the factor on its area that a click there may not exceed
SIZE_FAVOUR = 0.1  # against an outline's confidence, for each e-fold of its area: a click means a whole thing


@dataclass(frozen=True, eq=False)
class Canvas:
    """The view that the user points at, drawn without its lens's distortion. Clicks and masks are bent to match."""

    view: View
    sight: Sight
    sources: np.ndarray  # [2, H, W]: the row and column of each pixel in the picture that the user sees
    spread: sparse.csr_array  # [H * W, P]: the pieces that each pixel falls on

    @classmethod
    def of(cls, field: Field, camera: Camera, regions: Regions) -> "Canvas":
        camera = camera.covering(*camera.shape_at(STANDARD_SIDE))
        straight = replace(camera, distortion=(0.0,) * 5)
        view = field.view(straight)
        pixels = np.arange(view.opacity.size).reshape(view.opacity.shape)
        spread = overlaps(regions.sights, regions.labels, view, pixels)
        return cls(view, Sight.of(field, straight, view), _distorted(camera), spread)

    def mask(self, shown: np.ndarray) -> np.ndarray:
        """bool [H, W], from a mask on the picture that the user sees."""
        return ndimage.map_coordinates(shown, self.sources, order=0, mode="nearest") & (self.view.opacity > 0.5)

    def click(self, click: Click) -> Click:
        (x, y, keep), (height, width) = click, self.view.opacity.shape
        misses = np.hypot(self.sources[0] + 0.5 - y * height, self.sources[1] + 0.5 - x * width)
        row, column = divmod(int(misses.argmin()), width)
        return (column + 0.5) / width, (row + 0.5) / height, keep

    def pieces(self, regions: Regions, mask: np.ndarray) -> np.ndarray:
        """bool [P]: what `mask` [H, W] covers, and out of this view's sight the rest of the regions that it covers."""
        inside, seen = mask.ravel().astype(np.float32) @ self.spread, self.spread.sum(0)
        taken = np.zeros(len(seen), bool)
        merit = regions.support * (regions.matrix @ inside > INSIDE * (regions.matrix @ seen))
        while (gains := regions.matrix @ (inside * ~taken) * merit).max(initial=0) > LEAST_GAIN * inside.sum():
            taken |= regions.members[gains.argmax()]
        return np.where(seen > regions.piece_areas / 4, 2 * inside > seen, taken)

    @property
    def nbytes(self) -> int:
        return 4 * self.view.picture.nbytes + self.sources.nbytes + 3 * self.spread.data.nbytes


@dataclass(frozen=True, eq=False)
class Sketch:
    """A mask on the canvas, as the clicks so far have left it."""

    mask: np.ndarray  # bool [H, W]
    logits: Tensor | None = None  # SAM's, if the mask is just one outline of its own, which it can then correct

    @property
    def nbytes(self) -> int:
        return 2 * self.mask.nbytes


def after_click(
    sketch: Sketch, clicks: Sequence[Click], outliner: Outliner, canvas: Canvas, regions: Regions
) -> Sketch:
    """`sketch` with the last of `clicks` applied. That click is always obeyed, and the others if they can be."""
    (height, width), keep = sketch.mask.shape, clicks[-1][2]
    rows, columns = ([int(click[axis] * side) for click in clicks] for axis, side in ((1, height), (0, width)))
    if canvas.view.opacity[rows[-1], columns[-1]] < 0.5:  # beside an object that has no background
        return sketch
    wanted = np.array([click[2] for click in clicks])
    if sketch.logits is not None:
        logits = outliner.outline(clicks, sketch.logits)[0]
        mask = outliner.masks(logits)[0]
        # SAM can join two parts of a thing, but between separate things it takes the gap too, or drops one.
        if (mask[rows, columns] == wanted).all() and _is_correction(sketch.mask, mask, keep):
            return Sketch(mask, logits[0])

    logits, confidence = outliner.outline([(*clicks[-1][:2], True)])
    outlines = outliner.masks(logits)
    outlines[:, rows[-1], columns[-1]] = True
    masks = sketch.mask | outlines if keep else sketch.mask & ~outlines
    merit = confidence.numpy() - 2 * (masks[:, rows, columns] != wanted).sum(1)
    if sketch.mask.any():
        if not keep:  # the thing that was clicked, not all of the selection that it is a part of
            merit -= masks.sum((1, 2)) < 0.1 * sketch.mask.sum()
        return Sketch(_in_proportion(sketch.mask, masks[merit.argmax()], rows[-1], columns[-1]))
    # SAM has little confidence in whole things, so the other views' agreement counts as much.
    merit = np.maximum(merit, [_support(outline, canvas, regions) for outline in outlines])
    areas = outlines.mean((1, 2))
    best = int((merit + SIZE_FAVOUR * np.log(areas) - (areas > 0.6) / 2).argmax())
    return Sketch(masks[best], logits[best] if keep else None)


def _in_proportion(before: np.ndarray, after: np.ndarray, row: int, column: int) -> np.ndarray:
    """`after`, unless a click on the very edge of `before` has changed it wholesale: that meant a touch-up."""
    rows, columns = np.ogrid[: before.shape[0], : before.shape[1]]
    distances = np.hypot(rows - row, columns - column)
    on_edge = (before[distances <= EDGE] != before[row, column]).any()
    sweeping = max(before.sum(), after.sum()) > SWEEPING * min(before.sum(), after.sum())
    return np.where(distances <= 2 * EDGE, after, before) if on_edge and sweeping else after


def _is_correction(before: np.ndarray, after: np.ndarray, keep: bool) -> bool:
    """Whether a click that adds has taken little away, or one that takes away has added little."""
    return bool((before & ~after if keep else after & ~before).sum() < 0.15 * max(before.sum(), after.sum()))


def _support(mask: np.ndarray, canvas: Canvas, regions: Regions) -> float:
    """That of the region that `mask` is most like, times their IoU."""
    inside = mask.ravel().astype(np.float32) @ canvas.spread
    shared, seen = regions.matrix @ inside, regions.matrix @ canvas.spread.sum(0)
    return float((regions.support * shared / (seen + inside.sum() - shared + 1)).max(initial=0))


def _distorted(camera: Camera) -> np.ndarray:
    """[2, H, W]: the row and column to which the lens moves each pixel, by OpenCV's model."""
    rows, columns = np.mgrid[: camera.height, : camera.width] + 0.5
    x, y, (k1, k2, p1, p2, k3) = (columns - camera.cx) / camera.fx, (rows - camera.cy) / camera.fy, camera.distortion
    r2 = x * x + y * y
    gain = 1 + r2 * (k1 + r2 * (k2 + r2 * k3)) + 2 * (p1 * y + p2 * x)
    moved = (y * gain + p1 * r2) * camera.fy + camera.cy, (x * gain + p2 * r2) * camera.fx + camera.cx
    return np.array(moved, np.float32) - 0.5
