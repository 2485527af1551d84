"""Posed photos, and the checks that every format's photos go through."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...camera import Camera
from ...errors import InputError
from .limits import MAX_PHOTOS, MIN_PHOTOS
from .pictures import opened, quarter_turns, read_pixels

MISSING = "its image file is not in the capture's folder"
HOLD_OUT_EVERY = 8
ADVICE = (
    "Take 20 to 100 sharp photos of a still, textured scene. Step sideways between them rather than turning on the "
    "spot, and let each overlap the last by two thirds."
)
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

    @property
    def up(self) -> np.ndarray:
        """The world direction [3] of the picture's top, as a photo viewer shows it."""
        return -turned(self.camera, self.turns).pose[:, 1]

    def pixels(self, width: int, height: int) -> np.ndarray:
        """Straight RGBA, uint8 [height, width, 4]."""
        return read_pixels(self.path, width, height)

    def seeing(self, points: np.ndarray) -> "Photo":
        """This photo with those of `points` [P, 3] that lie in front of it, and their range of depths."""
        depths = (points - self.camera.position) @ self.camera.forward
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


def check_count(count: int, limit: int = MAX_PHOTOS) -> None:
    if count > limit:
        raise InputError(f"The capture has {count} photos, and the limit is {limit}. Keep an evenly spread part.")


def check_enough(count: int, left_out: dict[str, str]) -> None:
    if count >= MIN_PHOTOS:
        return
    message = f"Only {count} of the capture's {count + len(left_out)} photos can be used, and {MIN_PHOTOS} are needed."
    examples = "; ".join(f"{name}: {reason.rstrip('.')}" for name, reason in list(left_out.items())[:3])
    raise InputError(f"{message} Left out: {examples}. {ADVICE}" if left_out else f"{message} {ADVICE}")


def assemble(photos: Collection[Photo], format: str, left_out: dict[str, str]) -> Capture:
    """Check the cameras, fit each to its file's size, and hold out every 8th photo unless there is a test split."""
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
    check_enough(len(usable), left_out)
    kept = [usable[name] for name in sorted(usable)]
    if not np.ptp([photo.camera.position for photo in kept], axis=0).any():
        raise InputError(f"All the photos were taken from one spot, so they show no depth. {ADVICE}")
    if len({photo.held_out for photo in kept}) == 1:
        kept = [replace(photo, held_out=index % HOLD_OUT_EVERY == 0) for index, photo in enumerate(kept)]
    return Capture(kept, format, dict(sorted(left_out.items())))


def _same_shape(camera: Camera, width: int, height: int) -> bool:
    """Whether a picture of this size can be the camera's, reduced and rounded."""
    return abs(np.log(camera.width * height / (camera.height * width))) < 0.01 + 1 / min(width, height)


def _checked(camera: Camera, name: str) -> Camera:
    """The camera, with any scale taken out of its rotation."""
    if not np.isfinite(camera.pose).all():
        raise InputError(f"The pose of {name} holds NaN or infinite numbers. Remove that frame, or pose it again.")
    sizes = [float(camera.width), float(camera.height), camera.fx, camera.fy]
    if not np.isfinite([*sizes, camera.cx, camera.cy, *camera.distortion]).all() or min(sizes) <= 0:
        raise InputError(
            f"The camera of {name} has a size, focal length or lens that is NaN, infinite or not positive."
        )
    left, scales, right = np.linalg.svd(camera.pose[:, :3])
    if scales[2] <= 0.9 * scales[0] or np.linalg.det(left @ right) < 0:
        raise InputError(f"The pose of {name} is mirrored, skewed or zero, not a rotation and a position.")
    return replace(camera, pose=np.column_stack([left @ right, camera.position]))


def unsupported_lens(file: str, model: str) -> InputError:
    return InputError(
        f"{file} uses the camera model {model}, and ConRF reads only perspective cameras with the distortion "
        "k1 k2 k3 p1 p2. Undistort the photos first (`colmap image_undistorter`), or give the photos alone."
    )
