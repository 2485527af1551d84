"""A capture's photos at the size at which they are fitted, upright, in bounded memory."""

from dataclasses import dataclass, replace

import numpy as np

from ..camera import Camera
from ..errors import InputError
from ..field.grid import dilate
from ..progress import track
from .capture.photo import IGNORED, Capture, Photo, reduced, spread, turned

MAX_PIXELS = 100_000_000  # held in memory; beyond this, an even spread of the photos is trained on
MAX_SCORED = 32  # photos


@dataclass(frozen=True, eq=False)
class Dataset:
    photos: dict[str, Photo]
    cameras: dict[str, Camera]
    training: list[str]
    waiting: list[str]  # held-out photos that can join later
    pixels: dict[str, np.ndarray]  # uint8 [H, W, 4] of both: views of `rgba`
    rgba: np.ndarray  # [N, 4]: the training photos' pixels, then those of the waiting ones

    @classmethod
    def read(cls, capture: Capture, side: int) -> "Dataset":
        photos = {photo.name: photo for photo in capture.photos}
        cameras = {name: reduced(turned(photo.camera, photo.turns), side) for name, photo in photos.items()}
        share = min(1, MAX_PIXELS / sum(camera.width * camera.height for camera in cameras.values()))
        splits = [[name for name in photos if photos[name].held_out == held_out] for held_out in (False, True)]
        training, waiting = (spread(names, max(int(share * len(names)), 1)) for names in splits)
        ends = np.cumsum([cameras[name].width * cameras[name].height for name in training + waiting])
        rgba, pixels = np.empty((ends[-1], 4), np.uint8), {}
        for name, part in zip(track(training + waiting, "Reading photos"), np.split(rgba, ends[:-1]), strict=True):
            pixels[name] = part.reshape(cameras[name].height, -1, 4)
            pixels[name][:] = photos[name].pixels(cameras[name], photos[name].turns)
        if any(all((pixels[name][..., 3] == IGNORED).all() for name in names) for names in (training, waiting)):
            raise InputError("The masks hide the whole of the photos. They must be white where a photo is to be used.")
        return cls(photos, cameras, training, waiting, pixels, rgba)

    def joined(self) -> "Dataset":
        """With no photo held out."""
        photos = {name: replace(photo, held_out=False) for name, photo in self.photos.items()}
        return replace(self, photos=photos, training=self.training + self.waiting, waiting=[])

    @property
    def scored(self) -> list[str]:
        return spread(self.waiting, MAX_SCORED)

    def silhouettes(self) -> list[np.ndarray] | None:
        """If the photos show an object on a transparent background: its outline in each, a little enlarged."""
        alphas = self.rgba[::101, 3]
        if ((alphas < 128) & (alphas != IGNORED)).mean() < 0.1:
            return None
        return [dilate(dilate(dilate(self.pixels[name][..., 3] > 0))) for name in self.training]
