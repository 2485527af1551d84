"""What a user asks to select."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from io import BytesIO

import numpy as np
from PIL import Image, ImageOps

from ...camera import Camera
from ...errors import InputError, check_range
from ...io.pictures import Picture, load_picture, opened
from ...options import STANDARD_SIDE

Click = tuple[float, float, bool]  # x and y in 0..1 from the top left, and whether the point is wanted
MAX_CLICKS = 64
MASK_SIDE = 1024  # a larger mask is scaled down to this


@dataclass(frozen=True)
class Selection:
    """A part of a scene: what `text` names and `mask` covers, as corrected by `clicks`. One of the three will do."""

    text: str | None = None
    exclude: str | None = None  # names something to leave out
    threshold: float = 0.0  # -1 selects more, 1 less
    clicks: tuple[Click, ...] = ()
    view: str | None = None  # the photo that `clicks` and `mask` lie on; by default, the orbit's first frame
    mask: Picture | None = field(default=None, compare=False)  # white on black, or opaque on clear
    _mask_png: bytes = field(default=b"", init=False, repr=False)  # so that selections compare by what the mask shows

    def __post_init__(self) -> None:
        for name in ("text", "exclude", "view"):
            if not isinstance(value := getattr(self, name), str | None):
                raise InputError(f"The selection's {name} must be a string, not {value!r}.")
            object.__setattr__(self, name, (value or "").strip() or None)
        check_range("threshold", self.threshold, -1, 1)
        if not self.text and (self.exclude or self.threshold):
            raise InputError("Exclude and threshold adjust a phrase. Name a thing, or correct clicks with more clicks.")
        object.__setattr__(self, "clicks", _checked(self.clicks))
        if self.mask is not None:
            object.__setattr__(self, "_mask_png", _as_png(self.mask))
        elif not self.text and not self.clicks:
            raise InputError('The selection\'s text is empty. Name a thing in the scene, such as "the flower".')
        elif not self.text and not any(keep for *_, keep in self.clicks):
            raise InputError("These clicks only take away. First name a thing, or click on one to keep.")

    def key(self, clicks: int) -> tuple[object, ...]:
        """Equal for selections that are the same as far as their first `clicks` clicks."""
        return self.text, self.exclude, self.threshold, self.clicks[:clicks], self.view, self._mask_png

    def mask_on(self, camera: Camera) -> np.ndarray:
        """bool [H, W]: `mask`, at the standard size. It must have the shape of the picture of `camera`."""
        mask, (width, height) = Image.open(BytesIO(self._mask_png)), camera.shape_at(STANDARD_SIDE)
        if abs(np.log(mask.width * height / (mask.height * width))) > 0.05:
            raise InputError(f"The mask must have the shape of its view, {width}x{height}, at any scale.")
        return np.array(mask.resize((width, height), Image.Resampling.BILINEAR)) > 127


def _checked(clicks: Iterable[Click]) -> tuple[Click, ...]:
    try:
        triples = [(x, y, keep) for x, y, keep in clicks]
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Clicks must be a list of (x, y, keep), such as [(0.5, 0.4, True)], not {clicks!r}."
        ) from error
    check_range("the number of clicks", len(triples), 0, MAX_CLICKS)
    for x, y, keep in triples:
        check_range("a click's x, as a share of the width,", x, 0, 1)
        check_range("a click's y, as a share of the height,", y, 0, 1)
        if keep not in (True, False):
            raise InputError(f"A click's keep must be True or False, not {keep!r}.")
    return tuple((float(x), float(y), bool(keep)) for x, y, keep in triples)


def _as_png(source: Picture) -> bytes:
    if not isinstance(source, str | os.PathLike | Image.Image):
        raise InputError(f"The mask must be a path or a PIL image, not {type(source).__name__}.")
    with opened(source) as image:  # of a cut-out, or of strokes on a clear layer, the mask is what is opaque
        alpha = ImageOps.exif_transpose(image).convert("RGBA").getchannel("A") if image.has_transparency_data else None
    grey = alpha if alpha and np.asarray(alpha).min() < 128 else load_picture(source).convert("L")
    brightest = int(np.asarray(grey).max())  # label pictures mark things with 1, not 255
    if not brightest:
        raise InputError("The mask is empty. Paint what to select in white.")
    mask, png = grey.point(lambda level: 255 * (2 * level > brightest)), BytesIO()
    mask.thumbnail((MASK_SIDE, MASK_SIDE))
    mask.save(png, "PNG")
    return png.getvalue()
