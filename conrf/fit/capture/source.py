"""Recognizing what the user gave."""

import os
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ...encoders import Clip
from ...errors import InputError
from ...io.pictures import SUFFIXES
from ...io.resume import Work
from . import colmap, llff, scanners, transforms
from .archive import unpack
from .folder import Folder, Name
from .frames import VIDEO_SUFFIXES, video_frames
from .photo import ADVICE, Capture, unposed

Recognizer = Callable[[Folder, Name], Name | None]  # from a file that marks a format, to its capture's folder
Reader = Callable[[Folder, Name, Work], Iterator[Capture]]
FORMATS: list[tuple[Recognizer, Reader]] = [  # in order of preference
    (transforms.base_of, transforms.read),
    (colmap.base_of, colmap.read),
    (llff.base_of, llff.read),
    (scanners.record3d_base, scanners.read_record3d),
    (scanners.polycam_base, scanners.read_polycam),
    (scanners.stray_base, scanners.read_stray),
]


def readings(source: Path, work: Work) -> Iterator[Capture]:
    """The ways to read a folder, zip or video, the likeliest first. There is at least one."""
    source = source.absolute()
    if os.path.isdir(source):
        return _of_folder(Folder(source), source, work)
    if not os.path.isfile(source):
        raise InputError(f"There is no folder, zip or video at {source}.")
    if source.suffix.lower() in SUFFIXES:
        raise InputError(f"{source.name} is one photo, and a scene needs a folder of them. {ADVICE}")
    if source.suffix.lower() in (".json", ".npy", ".bin", ".txt", ".csv"):
        raise InputError(f"Give the capture's whole folder, with its photos, rather than {source.name}.")
    try:
        with source.open("rb") as file:
            zipped = file.read(2) == b"PK"
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}.") from error
    if zipped:
        return _of_folder(Folder(work.given(source).files("unpacked", partial(unpack, source))), source, work)
    return iter([unposed(video_frames([source], work), "video")])


def rendered_splats(source: Path, work: Work, up: str | None, side: int, clip: Clip) -> Capture | None:
    """Photos of the Gaussian splats that `source` is or holds, if any. Their poses are exact, and need no check."""
    from ...splats.photos import find_splats, inputs_of, photograph

    if source.suffix.lower() == ".zip" and zipfile.is_zipfile(source):
        source = work.given(source).files("unpacked", partial(unpack, source))
    held = Folder(source) if os.path.isdir(source) else None
    if path := find_splats([held.root / name for name in held.files] if held else [source], alone=not held):
        root = work.given(*inputs_of(path), up, side).files("splats", partial(photograph, path, up, side, clip))
        capture = next(transforms.read(Folder(root), Name(), work))
        photos = [photo.seeing(np.load(photo.path.with_suffix(".npy"))) for photo in capture.photos]
        return replace(capture, photos=photos, format="Gaussian splats")
    if up:
        raise InputError("Up is only for Gaussian splats. Photos show for themselves which way is up.")
    return None


def _of_folder(folder: Folder, source: Path, work: Work) -> Iterator[Capture]:
    found = {read: {base for name in folder.files if (base := base_of(folder, name))} for base_of, read in FORMATS}
    if not (bases := set().union(*found.values())):
        yield _without_poses(folder, source, work)
        return
    base, *others = sorted(bases, key=lambda base: (len(base.parts), base))
    if rival := next((other for other in others if not other.is_relative_to(base)), None):
        raise InputError(f"{source.name} holds several captures, such as {base} and {rival}. Give one of them.")
    readers, errors = [read for read, places in found.items() if base in places], []
    for read in readers:
        try:
            yield from read(folder, base, work)
        except InputError as error:  # LLFF's reduced photos, for one, lose the names in its COLMAP model
            errors.append(error)
    if len(errors) == len(readers):
        raise errors[0]


def _without_poses(folder: Folder, source: Path, work: Work) -> Capture:
    """The photos in `images/`, or else all of them, or else the videos."""
    names = folder.photos_in(next(iter(folder.image_folders(Name())), Name()))
    videos = [folder.root / name for name in folder.files if name.suffix.lower() in VIDEO_SUFFIXES]
    if videos and len(names) < max(len(videos), 5):  # Live Photos come with a clip each
        return unposed(video_frames(videos, work), "video")
    if not names:
        raise InputError(f"{source.name} holds no photos ({', '.join(SUFFIXES)}) and no video.")
    return unposed({str(name): folder.root / name for name in names}, "unposed photos")
