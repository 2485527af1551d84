"""A capture's photos at the size at which they are fitted, upright, in bounded memory."""

from dataclasses import dataclass, replace

import numpy as np

from ..camera import Camera
from ..field.grid import dilate
from ..progress import track
from .capture import Capture, Photo
from .capture.photo import turned

MAX_PIXELS = 100_000_000  # held in memory; beyond this, an even spread of the photos is trained on
MAX_HELD_OUT = 32  # photos that are scored


@dataclass(frozen=True, eq=False)
class Dataset:
    photos: dict[str, Photo]
    cameras: dict[str, Camera]
    training: list[str]
    rgba: np.ndarray  # uint8 [N, 4]: the training photos' pixels, in order
    side: int

    @classmethod
    def read(cls, capture: Capture, side: int) -> "Dataset":
        photos, cameras = _photos_and_cameras(capture, side)
        training = [name for name, photo in photos.items() if not photo.held_out]
        largest = max(camera.width * camera.height for camera in cameras.values())
        training = _thinned(training, MAX_PIXELS // largest)
        ends = np.cumsum([cameras[name].width * cameras[name].height for name in training])
        data = cls(photos, cameras, training, np.empty((ends[-1], 4), np.uint8), side)
        for name, part in track(list(zip(training, np.split(data.rgba, ends[:-1]), strict=True)), "Reading photos"):
            part[:] = data._pixels(name).reshape(-1, 4)
        return data

    def posed_as(self, capture: Capture) -> "Dataset":
        """The same pixels, with what `capture` knows of their cameras and points."""
        photos, cameras = _photos_and_cameras(capture, self.side)
        return replace(self, photos=photos, cameras=cameras)

    @property
    def held_out(self) -> list[str]:
        return _thinned([name for name, photo in self.photos.items() if photo.held_out], MAX_HELD_OUT)

    @property
    def isolated(self) -> bool:
        """Whether the photos show an object on a transparent background."""
        return bool((self.rgba[::101, 3] < 128).mean() > 0.1)

    def silhouettes(self) -> list[np.ndarray] | None:
        """Of an isolated object in each training photo, a little enlarged."""
        if not self.isolated:
            return None
        shapes = [(self.cameras[name].height, self.cameras[name].width) for name in self.training]
        alphas = np.split(self.rgba[:, 3], np.cumsum(np.prod(shapes, 1))[:-1])
        return [dilate(dilate(dilate(alpha.reshape(shape) > 0))) for alpha, shape in zip(alphas, shapes, strict=True)]

    def photo(self, name: str) -> np.ndarray:
        """uint8 [H, W, 3], on white."""
        return on_white(self._pixels(name))

    def _pixels(self, name: str) -> np.ndarray:
        return upright_pixels(self.photos[name], self.cameras[name])


def upright_pixels(photo: Photo, camera: Camera) -> np.ndarray:
    """RGBA [H, W, 4] at the size of the photo's upright `camera`."""
    stored = turned(camera, -photo.turns)
    return np.rot90(photo.pixels(stored.width, stored.height), photo.turns)


def on_white(rgba: np.ndarray) -> np.ndarray:
    return (255.5 - (255 - rgba[..., :3]) * (rgba[..., 3:] / np.float32(255))).astype(np.uint8)


def _photos_and_cameras(capture: Capture, side: int) -> tuple[dict[str, Photo], dict[str, Camera]]:
    cameras = {photo.name: turned(photo.camera, photo.turns) for photo in capture.photos}
    cameras = {
        name: c.resized(*c.shape_at(side)) if max(c.width, c.height) > side else c for name, c in cameras.items()
    }
    return {photo.name: photo for photo in capture.photos}, cameras


def _thinned(names: list[str], most: int) -> list[str]:
    return [names[i] for i in np.linspace(0, len(names) - 1, min(len(names), most)).round().astype(int)]
