"""The files of a capture. Names written inside a capture are looked up in this list and never opened as paths."""

import json
import os
import posixpath
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from ...camera import Camera
from ...errors import InputError
from ...io.pictures import SUFFIXES
from .limits import MAX_FILES, MAX_JSON_BYTES
from .photo import Photo

Name = PurePosixPath  # a path inside the capture
PREVIEW = ".held-out.jpg"  # how the name of the picture that a fit leaves ends
MAPS = re.compile(r"(?i)(depth|confidence|mask|normal)s?(_?maps?|_\d+)?")  # folders whose pictures are not photos


def is_clutter(part: str) -> bool:
    """Whether a file or folder of this name was left by an operating system, or by a fit."""
    return part.startswith(".") or part.endswith(PREVIEW) or part in ("__MACOSX", "@eaDir")


def shooting_order(name: object) -> str:
    """Sorts 2.jpg before 10.jpg."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), str(name))


@contextmanager
def reading(file: str) -> Iterator[None]:
    """Blame this file of the capture for whatever cannot be made of it in the block."""
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{file} lacks {error}.") from error
    except Exception as error:  # a damaged file can fail anywhere in a parser
        raise InputError(f"{file} is damaged, or of another kind: {error}.") from error


class Folder:
    """What `root` holds, below any folders that only wrap it."""

    def __init__(self, root: Path) -> None:
        names = _walk(root)
        candidates = names[0].parents if names else ()
        wrapping = next((place for place in candidates if all(name.is_relative_to(place) for name in names)), Name())
        self.root = root / wrapping
        self.files = sorted((name.relative_to(wrapping) for name in names), key=str)
        self.pictures = [name for name in self.files if name.suffix.lower() in SUFFIXES]
        # Later entries win: the exact name, then the name without extension (PNG first), then loose spellings.
        stems = sorted(self.pictures, key=lambda name: name.suffix.lower() == ".png")
        exact = {str(name.with_suffix("")): name for name in stems} | {str(name): name for name in self.pictures}
        self._lookup = {_loose(key): name for key, name in exact.items()} | exact

    def photos_in(self, place: Name) -> list[Name]:
        """The pictures in and below `place`, without depth maps, masks and the like."""
        inside = [name for name in self.pictures if name.is_relative_to(place)]
        return [name for name in inside if not any(map(MAPS.fullmatch, name.relative_to(place).parent.parts))]

    def photo(self, name: Name, camera: Camera, **more: Any) -> Photo:
        return Photo(str(name), self.root / name, camera, **more)

    def json(self, name: Name) -> dict[str, Any]:
        """The content of a JSON file, without its nulls."""
        if (self.root / name).stat().st_size > MAX_JSON_BYTES:
            raise InputError(f"{name.name} is larger than {MAX_JSON_BYTES // 10**6} MB.")
        text = (self.root / name).read_bytes()
        return json.loads(text, object_pairs_hook=lambda pairs: {k: v for k, v in pairs if v is not None})

    def image_folders(self, base: Name, word: str = "images") -> list[Name]:
        """`images`, `images_2`, `images_4`, ... in `base`: those that exist, largest pictures first."""
        inside = {name.relative_to(base).parts[0] for name in self.pictures if name.is_relative_to(base)}
        matches = [match for part in sorted(inside) if (match := re.fullmatch(rf"(?i){word}(?:_(\d+))?", part))]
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
