"""The files of a capture. Names written inside a capture are looked up in this list and never opened as paths."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from ...errors import InputError
from .limits import MAX_FILES
from .pictures import SUFFIXES

Name = PurePosixPath  # a path inside the capture


def is_clutter(part: str) -> bool:
    """Whether a file or folder of this name was left by an operating system."""
    return part.startswith(".") or part in ("__MACOSX", "@eaDir")


class Folder:
    """What `root` holds, below any folders that only wrap it."""

    def __init__(self, root: Path) -> None:
        names = _walk(root)
        wrapping = os.path.commonpath([name.parent for name in names]) if names else ""
        self.root = root / wrapping
        self.files = sorted((name.relative_to(wrapping) for name in names), key=str)
        self.pictures = [name for name in self.files if name.suffix.lower() in SUFFIXES]
        # Later entries win: the exact name, then the name without extension (PNG first), then loose spellings.
        stems = sorted(self.pictures, key=lambda name: name.suffix.lower() == ".png")
        exact = {str(name.with_suffix("")): name for name in stems} | {str(name): name for name in self.pictures}
        self._lookup = {_loose(key): name for key, name in exact.items()} | exact

    def image_folders(self, base: Name) -> list[Name]:
        """`images`, `images_2`, `images_4`, ... in `base`: those that exist, largest pictures first."""
        inside = {name.relative_to(base).parts[0] for name in self.pictures if name.is_relative_to(base)}
        matches = [match for part in sorted(inside) if (match := re.fullmatch(r"(?i)images(?:_(\d+))?", part))]
        return [base / match[0] for match in sorted(matches, key=lambda match: int(match[1] or 1))]

    def find(self, written: str, bases: Iterable[Name]) -> Name | None:
        """The picture that `written` means, relative to one of `bases`.

        It may have been written on another machine, so its leading folders are dropped one by one. Its extension may
        be absent, or be that of the photo before it was converted.
        """
        parts = Name(written.replace("\\", "/").lstrip("/")).parts[-16:]
        for start in range(len(parts)):
            for base in bases:
                key = posixpath.normpath(base.joinpath(*parts[start:]))
                stem, suffix = posixpath.splitext(key)
                for spelling in (key, stem) if suffix.lower() in SUFFIXES else (key,):
                    if found := self._lookup.get(spelling) or self._lookup.get(_loose(spelling)):
                        return found
        return None


def _loose(name: str) -> str:
    """Windows and macOS ignore case, macOS decomposes accents, and instant-ngp writes spaces as underscores."""
    return unicodedata.normalize("NFC", name).casefold().replace(" ", "_")


def _walk(root: Path) -> list[Name]:
    """Every regular file under `root`. Links are the user's own, since unpacking a zip makes none."""
    names: list[Name] = []
    visited = set()
    for folder, folders, files in os.walk(root, followlinks=True):
        here = Path(folder)
        visited.add(here.resolve())
        folders[:] = [
            part for part in sorted(folders) if not is_clutter(part) and (here / part).resolve() not in visited
        ]
        inside = Name(here.relative_to(root).as_posix())
        names += [inside / part for part in files if not is_clutter(part) and os.path.isfile(here / part)]
        if len(names) + len(visited) > MAX_FILES:
            raise InputError(f"{root} holds more than {MAX_FILES} files. Give the folder of one capture.")
    return names
