"""Recognizing what the user gave."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ...errors import InputError
from ...io.files import PathLike
from . import colmap, llff, transforms
from .archive import unpack
from .folder import Folder, Name
from .photo import ADVICE, Capture
from .pictures import SUFFIXES
from .unposed import pose_photos, pose_videos
from .video import VIDEO_SUFFIXES
from .work import kept

Reader = Callable[[Folder, Name], Capture]


@contextmanager
def open_capture(source: PathLike, work: Path) -> Iterator[Capture]:
    """The posed photos of a folder, zip or video.

    Unpacked files, video frames and estimated poses are kept in `work`, and used again for the same source.
    """
    yield _read(Path(source).absolute(), Path(work).absolute())


def _read(source: Path, work: Path) -> Capture:
    if os.path.isdir(source):
        return _read_folder(Folder(source), source, work)
    if not os.path.isfile(source):
        raise InputError(f"There is no folder, zip or video at {source}.")
    if source.suffix.lower() in SUFFIXES:
        raise InputError(f"{source.name} is one photo, and a scene needs a folder of them. {ADVICE}")
    if source.suffix.lower() in (".json", ".npy", ".bin", ".txt"):
        raise InputError(f"Give the capture's whole folder, with its photos, rather than {source.name}.")
    try:
        with source.open("rb") as file:
            zipped = file.read(2) == b"PK"
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}.") from error
    if zipped:
        return _read_folder(Folder(kept(work, "unpacked", [source], partial(unpack, source))), source, work)
    return pose_videos([source], work)


def _read_folder(folder: Folder, source: Path, work: Path) -> Capture:
    found: dict[Reader, set[Name]] = {  # in order of preference
        transforms.read_transforms: {n.parent for n in folder.files if n.name in (transforms.WHOLE, transforms.TRAIN)},
        colmap.read_colmap: {colmap.project_of(n) for n in folder.files if colmap.is_model(folder, n)},
        llff.read_llff: {n.parent for n in folder.files if n.name == llff.FILE},
    }
    if bases := set().union(*found.values()):
        base, *others = sorted(bases, key=lambda base: (len(base.parts), base))
        if rival := next((other for other in others if not other.is_relative_to(base)), None):
            raise InputError(f"{source.name} holds several captures, such as {base} and {rival}. Give one of them.")
        errors = []
        for reader in (reader for reader, places in found.items() if base in places):
            try:
                return reader(folder, base)
            except InputError as error:  # LLFF's reduced photos, for one, lose the names in its COLMAP model
                errors.append(error)
        raise errors[0]
    videos = [folder.root / name for name in folder.files if name.suffix.lower() in VIDEO_SUFFIXES]
    if videos and len(folder.pictures) < max(len(videos), 5):  # Live Photos come with a clip each
        return pose_videos(videos, work)
    if not folder.pictures:
        raise InputError(f"{source.name} holds no photos ({', '.join(SUFFIXES)}) and no video.")
    return pose_photos(folder, work)
