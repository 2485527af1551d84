"""A painting at the size at which frames read it."""

import math

import numpy as np
import torch
from torch import Tensor

from ..progress import track
from ..style.detail import Enlarger
from ..style.pixels import resized, to_bytes
from .carry import blank_texture, seal
from .painting import Coat, Painting
from .stage import Stage

MOST_SCALE, MOST_ZOOM = 4, 8  # of a texture against the keys, and against the paint; larger frames stretch it
STRETCH = 1.2  # how far a frame may magnify a texture before a larger one is made
SHEER = 0.25  # below this strength paint turns transparent, so that 0 is the plain frame, with its shine and exposure


def texture_of(stage: Stage, painting: Painting, scale: float) -> np.ndarray:
    """For `carry`, in frames whose pixels are `scale` times as fine as those of the keys."""
    count, _, height, width = painting.coats[0].pictures.shape
    wanted = min(scale, MOST_SCALE) * painting.cameras[0].width / width
    zoom = min(math.ceil(wanted / STRETCH), MOST_ZOOM) if wanted > 0.6 else wanted
    texture, keys = blank_texture(count, max(round(height * zoom), 2), max(round(width * zoom), 2))
    opacity = min(painting.strength / SHEER, 1)
    for coat in painting.coats:
        enlarger = Enlarger(coat.grains, coat.pictures, int(zoom)) if zoom > 1 else None
        for k in track(range(count), "Painting"):
            key = torch.from_numpy(keys[k]).permute(2, 0, 1)[None]
            picture = _picture(stage, coat, k, enlarger, painting.strength / opacity, scale)
            _lay(key, resized(picture, key.shape[2:]), None if coat.mask is None else coat.mask[k, None], opacity)
    return seal(texture)


def matte_texture(mask: Tensor, scale: float) -> np.ndarray:
    """Black under the uint8 `mask` [K, 1, H, W], and white elsewhere, as an empty background is."""
    size = [max(round(side * min(scale, 1)), 2) for side in mask.shape[2:]]
    texture, keys = blank_texture(len(mask), *size)
    keys[..., 0], keys[..., 3] = 255 - resized(mask, size, "bilinear")[:, 0].numpy(), 255
    return seal(texture)


def _picture(stage: Stage, coat: Coat, k: int, enlarger: Enlarger | None, strength: float, scale: float) -> Tensor:
    """Key k of a coat at this strength, as uint8 [1, 3, h, w]."""
    picture = coat.pictures[k, None]
    if enlarger is None and strength == 1:
        return picture
    plain = (stage.fine_keys() if scale > STRETCH else stage.plain_keys())[k, None] / 255
    painted = picture / 255
    if strength < 1:
        painted = resized(plain, painted.shape[2:]).lerp(painted, strength)
    return enlarger(painted, plain) if enlarger else to_bytes(painted)


def _lay(key: Tensor, picture: Tensor, mask: Tensor | None, opacity: float) -> None:
    """Add `picture`, where `mask` is, to the premultiplied RGBA `key`. All are uint8."""
    if mask is None and opacity == 1:
        key[:, :3], key[:, 3] = picture, 255
        return
    alpha = torch.tensor(opacity) if mask is None else resized(mask, key.shape[2:], "bilinear") * (opacity / 255)
    key[:, :3] = (picture * alpha + key[:, :3]).add_(0.5).clamp_(max=255)
    key[:, 3:] = (255 * alpha + key[:, 3:]).add_(0.5).clamp_(max=255)
