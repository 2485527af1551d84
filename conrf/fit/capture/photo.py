"""Photos and their cameras, and the checks that every format's go through."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from ...camera import Camera
from ...errors import InputError, Notice
from ...io.pictures import opened, quarter_turns, read_pixels
from ...progress import track
from .limits import MAX_PHOTOS, MAX_UNPOSED_PHOTOS, MIN_PHOTOS

Item = TypeVar("Item")

IGNORED = 1  # the alpha of a pixel that must not be learned from, such as a passer-by's
MISSING = "its image file is not in the capture's folder"
HOLD_OUT_EVERY = 8
ADVICE = (
    "Take 20 to 100 sharp photos of a still, textured scene. Step sideways between them rather than turning on the "
    "spot, and let each overlap the last by two thirds."
)
ONE_SPOT = f"The camera only turns on one spot, as for a panorama, so the photos show no depth. {ADVICE}"
QUARTER_TURN = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])  # a picture's axes after one turn anticlockwise


@dataclass(frozen=True, eq=False)
class Photo:
    name: str  # posix path inside the capture
    path: Path
    camera: Camera  # of the stored pixels, in the capture's own world and units
    held_out: bool = False
    depth_range: tuple[float, float] | None = None  # near and far z-depth
    points: np.ndarray | None = None  # [P, 3] world positions of the sparse points that it sees
    turns: int = 0  # quarter turns anticlockwise that would stand the stored pixels upright
    mask: Path | None = None  # a picture that is black where the photo is to be ignored
    margin: float = 0  # the share of the longer side that is ignored along each edge

    def pixels(self, camera: Camera, turns: int) -> np.ndarray:
        """Straight RGBA, uint8 [H, W, 4], for the photo's `camera` after `turns` and at any size."""
        size = camera.size[::-1] if turns % 2 else camera.size
        rgba = read_pixels(self.path, *size)
        alpha = rgba[..., 3]
        alpha[alpha == IGNORED] = 0
        if self.mask:
            alpha[read_pixels(self.mask, *size)[..., 0] < 128] = IGNORED
        if edge := round(self.margin * max(size)):
            alpha[:edge] = alpha[-edge:] = alpha[:, :edge] = alpha[:, -edge:] = IGNORED
        return np.rot90(rgba, turns)

    def seeing(self, points: np.ndarray | None) -> "Photo":
        """This photo with those of `points` [P, 3] that lie in front of it, and their range of depths."""
        if points is None:
            return self
        depths = self.camera.project(points)[1]
        in_front = np.isfinite(depths) & (depths > 0)
        if in_front.sum() < 5:
            return self
        near, far = np.percentile(depths[in_front], [0.5, 99.5])
        return replace(self, points=points[in_front], depth_range=(float(near), float(far)))


@dataclass(frozen=True, eq=False)
class Capture:
    photos: list[Photo]  # sorted by name
    format: str
    left_out: dict[str, str]  # photo name -> reason
    posed: bool = True  # if not, the cameras give only the pictures' sizes
    notes: tuple[str, ...] = ()  # what the user should know about the poses

    def without(self, reasons: dict[str, str]) -> "Capture":
        """Less the photos named in `reasons`. Where no test split remains, every 8th photo is held out."""
        photos = [photo for photo in self.photos if photo.name not in reasons]
        left_out = dict(sorted((self.left_out | reasons).items()))
        if len(photos) < MIN_PHOTOS:
            count = f"Only {len(photos)} of the capture's {len(photos) + len(left_out)} photos can be used"
            examples = "".join(f" Left out {name}: {why.rstrip('.')}." for name, why in list(left_out.items())[:3])
            raise InputError(f"{count}, and {MIN_PHOTOS} are needed.{examples} {ADVICE}")
        if self.posed and len({photo.held_out for photo in photos}) == 1:
            photos = [replace(photo, held_out=index % HOLD_OUT_EVERY == 0) for index, photo in enumerate(photos)]
        return replace(self, photos=photos, left_out=left_out)

    def noting(self, note: str) -> "Capture":
        """Say this at once, and again in the report."""
        warnings.warn(note, Notice, stacklevel=2)
        return replace(self, notes=(*self.notes, note))


def turned(camera: Camera, turns: int) -> Camera:
    """The camera of the same picture after `turns` quarter turns anticlockwise."""
    for _ in range(turns % 4):
        k1, k2, p1, p2, k3 = camera.distortion
        camera = Camera(
            np.column_stack([camera.pose[:, :3] @ QUARTER_TURN, camera.position]),
            *(camera.height, camera.width, camera.fy, camera.fx, camera.cy, camera.width - camera.cx),
            (k1, k2, -p2, p1, k3),
        )
    return camera


def reduced(camera: Camera, side: int) -> Camera:
    """With a longer side of at most `side`."""
    return camera.resized(*camera.shape_at(side)) if max(camera.width, camera.height) > side else camera


def on_white(rgba: np.ndarray) -> np.ndarray:
    return (255.5 - (255 - rgba[..., :3]) * (rgba[..., 3:] / np.float32(255))).astype(np.uint8)


def spread(items: Sequence[Item], most: int) -> list[Item]:
    """At most this many, evenly spaced."""
    return [items[i] for i in np.linspace(0, len(items) - 1, min(len(items), most)).round().astype(int)]


def check_count(count: int, limit: int = MAX_PHOTOS) -> None:
    if count > limit:
        raise InputError(f"The capture has {count} photos, and the limit is {limit}. Keep an evenly spread part.")


def unposed(paths: dict[str, Path], format: str) -> Capture:
    """The pictures with these names, less those that cannot be read."""
    check_count(len(paths), MAX_UNPOSED_PHOTOS)
    photos, unreadable = [], {}
    for name in track(sorted(paths), "Reading photos"):
        try:
            read_pixels(paths[name], 8, 8)
            with opened(paths[name]) as image:
                camera = Camera(np.eye(3, 4), *image.size, 1, 1, 0, 0)
                photos.append(Photo(name, paths[name], camera, turns=quarter_turns(image)))
        except InputError as error:
            unreadable[name] = str(error)
    return Capture(photos, format, {}, posed=False).without(unreadable)


def assemble(photos: Collection[Photo], format: str, left_out: dict[str, str]) -> Capture:
    """Check the cameras, and fit each to its file's size."""
    left_out = dict(left_out)
    usable: dict[str, Photo] = {}
    for photo in photos:
        camera = _checked(photo.camera, photo.name)
        with opened(photo.path) as image:
            size, turns = image.size, quarter_turns(image)
        if turns % 2 and not _same_shape(camera, *size):  # posed by a tool that applies the EXIF rotation
            camera = turned(camera, -turns)
        if _same_shape(camera, *size):
            usable.setdefault(photo.name, replace(photo, camera=camera.resized(*size), turns=turns))
        else:
            stated = f"{photo.camera.width}x{photo.camera.height}"
            left_out[photo.name] = f"it is {size[0]}x{size[1]} but its camera is {stated}, so it was cropped or rotated"
    capture = Capture([usable[name] for name in sorted(usable)], format, left_out).without({})
    if not np.ptp([photo.camera.position for photo in capture.photos], axis=0).any():
        raise InputError(ONE_SPOT)
    return capture


def _same_shape(camera: Camera, width: int, height: int) -> bool:
    """Whether a picture of this size can be the camera's, reduced and rounded."""
    return abs(np.log(camera.width * height / (camera.height * width))) < 0.01 + 1 / min(width, height)


def _checked(camera: Camera, name: str) -> Camera:
    """The camera, with any scale taken out of its rotation."""
    if not np.isfinite(camera.pose).all():
        raise InputError(f"The pose of {name} holds NaN or infinite numbers. Remove that frame, or pose it again.")
    if not camera.is_sound:
        raise InputError(f"The size, focal length or lens of {name} is NaN, infinite or not positive.")
    left, scales, right = np.linalg.svd(camera.pose[:, :3])
    if scales[2] <= 0.9 * scales[0] or np.linalg.det(left @ right) < 0:
        raise InputError(f"The pose of {name} is mirrored, skewed or zero, not a rotation and a position.")
    return replace(camera, pose=np.column_stack([left @ right, camera.position]))


def unsupported_lens(file: str, model: str) -> InputError:
    return InputError(
        f"{file} uses the camera model {model}, and ConRF reads only perspective cameras with the distortion "
        "k1 k2 k3 p1 p2. Undistort the photos first (`colmap image_undistorter`), or give the photos alone."
    )
