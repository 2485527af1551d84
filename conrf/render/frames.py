"""From paintings and cameras to frames."""

from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..camera import Camera
from ..options import TRANSPARENT, FrameOptions
from ..progress import track
from ..style.pixels import to_bytes
from .carry import carry
from .painting import Painting
from .shot import Shot
from .stage import Stage
from .taps import Taps
from .texture import SHEER, matte_texture, texture_of

TAP_BYTES, PLAIN_BYTES = 3.5, 3  # about what a pixel's taps and its plain colour take in the cache


def frames(stage: Stage, paintings: list[Painting], shot: Shot, options: FrameOptions) -> Iterator[np.ndarray]:
    """uint8 [H, W, 3], or RGBA on a transparent background. With two paintings, the first dissolves into the second."""
    fits = _fits(stage, shot, TAP_BYTES + PLAIN_BYTES * any(map(_shows_plain, paintings)))
    last_taps = lru_cache(1)(lambda camera: stage.taps(camera, fits))
    first, *later = (_camera_on(stage, shot, painting, last_taps, fits) for painting in paintings)
    mattes = _mattes(stage, shot, paintings[0].subject) if options.background else []
    start, end = options.dissolve
    times = (np.linspace(0, 1, len(shot.cameras)) - start) / max(end - start, 1e-9)

    def frame(camera: Camera, time: float) -> np.ndarray:
        if not later or time <= 0:
            picture = first(camera)
        elif time >= 1:
            picture = later[0](camera)
        else:
            before, after = (Image.fromarray(shoot(camera)) for shoot in (first, later[0]))
            picture = np.array(Image.blend(before, after, time * time * (3 - 2 * time)))
        if not options.background:
            return picture
        opacity, matte = (_matte(texture, last_taps(camera)) for texture in mattes)
        return _cut_out(picture, opacity, matte, options.background)

    return map(frame, track(shot.cameras, "Rendering"), times)


def masks(stage: Stage, shot: Shot, mask: Tensor) -> Iterator[np.ndarray]:
    """float32 [H, W] in 0..1: the keys' `mask` [K, 1, H, W] in each frame."""
    texture, fits = matte_texture(to_bytes(mask), _scale(stage, shot)), _fits(stage, shot, TAP_BYTES)
    return (_matte(texture, stage.taps(camera, fits)) / np.float32(255) for camera in track(shot.cameras, "Rendering"))


def _camera_on(
    stage: Stage, shot: Shot, painting: Painting, taps: Callable[[Camera], Taps], keep: bool
) -> Callable[[Camera], np.ndarray]:
    """What a camera sees of one painting."""
    if not painting.coats or not painting.strength:
        return lambda camera: stage.plain(camera, shot.exposure, keep).copy()
    texture = texture_of(stage, painting, _scale(stage, shot))
    if _shows_plain(painting):
        return lambda camera: carry(texture, taps(camera), stage.plain(camera, shot.exposure, keep))
    return lambda camera: carry(texture, taps(camera))


def _shows_plain(painting: Painting) -> bool:
    covered = sum(255 if coat.mask is None else coat.mask.short() for coat in painting.coats)
    return painting.strength < SHEER or bool(torch.as_tensor(covered).min() < 250)


def _scale(stage: Stage, shot: Shot) -> float:
    """Of the frames' pixels against the keys'."""
    return max(camera.fx for camera in shot.cameras) / stage.cameras[0].fx


def _fits(stage: Stage, shot: Shot, each: float) -> bool:
    """Whether the cache has room for so many bytes a pixel of all the frames. Keeping only some would gain nothing."""
    return each * shot.pixels < 0.8 * stage.cache.shots.values.maxsize


def _mattes(stage: Stage, shot: Shot, subject: Tensor | None) -> list[np.ndarray]:
    """The textures of the whole scene's matte, and of the subject's."""
    whole = torch.full((len(stage.cameras), 1, 2, 2), 255, dtype=torch.uint8)
    return [matte_texture(mask, _scale(stage, shot)) for mask in (whole, whole if subject is None else subject)]


def _matte(texture: np.ndarray, taps: Taps) -> np.ndarray:
    return 255 - carry(texture, taps)[..., 0]


def _cut_out(frame: np.ndarray, opacity: np.ndarray, matte: np.ndarray, background: str) -> np.ndarray:
    """`frame`, which shows white as far as `opacity` is below 255, with `background` outside `matte`."""
    white = 255 - opacity[..., None]
    premultiplied = np.dstack([np.maximum(frame, white) - white, opacity])
    picture = Image.frombytes("RGBa", opacity.shape[::-1], premultiplied.tobytes()).convert("RGBA")
    picture.putalpha(Image.fromarray(matte))
    if background != TRANSPARENT:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, background), picture).convert("RGB")
    return np.array(picture)
