"""Poses for photos and videos that come without them."""

import math
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from ...errors import InputError
from ...progress import track
from .colmap import read_model
from .folder import Folder, Name
from .limits import MAX_UNPOSED_PHOTOS, MIN_PHOTOS
from .photo import ADVICE, Capture, Photo, assemble, check_count, check_enough, turned
from .pictures import fitted, opened, quarter_turns, read_pixels
from .video import FRAME_SIDE, extract_frames
from .work import kept
from .worker import run_worker, save_grey

FEATURE_SIDE = 1100  # features are found in copies of at most this longer side
VIDEO_FRAMES = 90
MAX_VIDEOS = 9
UNPLACED = "it could not be matched to the other photos"


def pose_videos(videos: list[Path], work: Path) -> Capture:
    """Pose frames from one or a few videos of the same scene."""
    if len(videos) > MAX_VIDEOS:
        raise InputError(f"The capture has {len(videos)} videos, and the limit is {MAX_VIDEOS}.")

    def extract(target: Path) -> None:
        for number, video in enumerate(videos, 1):
            prefix = f"video{number}_" if len(videos) > 1 else "frame_"
            extract_frames(video, max(30, VIDEO_FRAMES // len(videos)), target, prefix)

    return replace(pose_photos(Folder(kept(work, "frames", videos, extract)), work), format="video")


def pose_photos(folder: Folder, work: Path) -> Capture:
    """Pose the pictures in `images/`, or else all of them. Those with an EXIF rotation get upright copies."""
    place = next(iter(folder.image_folders(Name())), Name())
    names = sorted((name for name in folder.pictures if name.is_relative_to(place)), key=_shooting_order)
    check_count(len(names), MAX_UNPOSED_PHOTOS)
    paths = {str(name): folder.root / name for name in names}
    result = kept(work, "poses", paths.values(), partial(_estimate, list(paths.values())))
    model = read_model(result / "cameras.bin") if (result / "cameras.bin").exists() else {}
    photos, left_out = [], {}
    for index, (name, path) in enumerate(paths.items()):
        if str(index) not in model:
            unreadable = result / f"{index}.error"
            left_out[name] = unreadable.read_text("utf-8") if unreadable.exists() else UNPLACED
            continue
        camera, points = model[str(index)]
        if (upright := result / f"{index}.png").exists():
            path = upright
        with opened(path) as image:
            portrait = image.height > image.width
        photos.append(Photo(name, path, turned(camera, -portrait)).seeing(points))
    if len(photos) < MIN_PHOTOS and set(left_out.values()) == {UNPLACED}:
        raise InputError(f"No camera positions could be found for these {len(names)} photos. {ADVICE}")
    return assemble(photos, "unposed photos", left_out)


def _shooting_order(name: Name) -> str:
    """Sorts 2.jpg before 10.jpg."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), str(name))


def _estimate(paths: list[Path], target: Path) -> None:
    job, unreadable = [], {}
    for index, path in enumerate(track(paths, "Reading photos")):
        try:
            job.append(_prepare(path, index, target))
        except InputError as error:
            unreadable[path.name] = str(error)
            (target / f"{index}.error").write_text(str(error), "utf-8", "replace")
    check_enough(len(job), unreadable)
    run_worker("pose", target, job)
    for scratch in [*target.glob("*.npy"), *target.glob("database.db*")]:
        scratch.unlink()


def _prepare(path: Path, index: int, target: Path) -> dict[str, Any]:
    """Store the copy that features are found in, and describe its camera.

    Portrait pictures are laid on their side, so that they share one camera with the landscapes from the same lens.
    """
    with opened(path) as image:
        size, turns, exif = image.size, quarter_turns(image), image.getexif()
        details = exif.get_ifd(ExifTags.IFD.Exif)
    if turns:
        upright = np.rot90(read_pixels(path, *fitted(*size, FRAME_SIDE)), turns)
        path, size = target / f"{index}.png", (upright.shape[1], upright.shape[0])
        Image.fromarray(upright).save(path, compress_level=1)
    pixels = read_pixels(path, *fitted(*size, FEATURE_SIDE))
    pixels = np.rot90(pixels, int(size[1] > size[0]))
    save_grey(pixels, target / f"{index}.npy")
    height, width = pixels.shape[:2]
    film_focal = details.get(ExifTags.Base.FocalLengthIn35mmFilm, 0)
    known = isinstance(film_focal, int) and film_focal > 0
    return {
        "index": index,
        "lens": str([width, height, exif.get(ExifTags.Base.Model), details.get(ExifTags.Base.FocalLength), film_focal]),
        "size": [width, height],
        "focal": film_focal * math.hypot(width, height) / math.hypot(36, 24) if known else None,
    }
