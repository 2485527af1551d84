"""Outputs: checked before any work starts, and written whole or not at all."""

import json
import os
import re
import secrets
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from ..errors import InputError

PathLike = str | os.PathLike[str]
MAX_HEADER_BYTES = 100 * 10**6  # safetensors' own limit

_protected: set[tuple[int, ...] | None] = set()


def protect(path: PathLike) -> None:
    """Count the file, as it is now, among the inputs of every later `check_output` in this process."""
    _protected.add(_identity(path))


def check_output(
    path: PathLike,
    suffixes: Collection[str] = (),
    inputs: Iterable[PathLike | None] = (),
    *,
    kind: str | None = None,
    numbered: bool = False,
) -> None:
    """Refuse a path that could not be written, or whose writing would destroy an input or a file of another kind.

    `kind` is that of a tensor file ("scene", "style", ...). With `numbered`, "a.png" stands for a-0000.png, ... too.
    """
    path = Path(path)
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {path}: its name must end in {' or '.join(suffixes)}.")
    try:
        with _scratch_folder(path.parent):
            siblings = list(path.parent.iterdir()) if numbered else []
    except OSError as error:
        raise InputError(f"Cannot write in the folder {path.parent}: {error.strerror}.") from error
    frame = re.compile(rf"{re.escape(path.stem)}-\d{{4,}}{re.escape(path.suffix)}", re.IGNORECASE)
    given = {_identity(source) for source in inputs if source is not None}
    for target in (path, *(sibling for sibling in siblings if frame.fullmatch(sibling.name))):
        with _writing(target), suppress(FileNotFoundError):
            size, identity = target.stat().st_size, _identity(target)
            if not target.is_file():
                raise InputError(f"Cannot write {target}: it is {'a folder' if target.is_dir() else 'not a file'}.")
            if identity in given or identity in _protected:
                raise InputError(f"Cannot write {target}: it is one of the inputs. Choose another name.")
            if size and (found := _stored_kind(target)) != kind:
                holds = f"is a {found} file" if found else f"is not a {kind} file"
                raise InputError(f"Cannot write {target}: it exists and {holds}. Choose another name, or remove it.")


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """A folder from which files can be renamed to `path`. An OSError in the block is a failure to write `path`."""
    with _writing(path), _scratch_folder(path.parent) as folder:
        yield folder


@contextmanager
def replacing(path: PathLike, kind: str | None = None) -> Iterator[Path]:
    """A scratch path that takes the place of `path` once the block has ended well."""
    path = Path(path)
    check_output(path, kind=kind)
    with scratch_beside(path) as folder:
        scratch = folder / f"output{path.suffix}"
        yield scratch
        scratch.replace(path)


@contextmanager
def _scratch_folder(parent: Path) -> Iterator[Path]:
    """Its lock is held while it is in use, so one whose lock is free was left by a killed process, and is removed."""
    for marker in parent.glob(".conrf-????????/partial*"):
        with suppress(OSError):  # which includes the lock's Timeout
            FileLock(marker.with_name("lock")).acquire(blocking=False).lock.release()
            shutil.rmtree(marker.parent)
    folder = parent / f".conrf-{secrets.token_hex(4)}"
    folder.mkdir()
    try:
        with FileLock(folder / "lock"):
            (folder / "partial").touch()
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def _identity(path: PathLike) -> tuple[int, ...] | None:
    """The same through every link and spelling. The time tells a file from a later one that reuses its inode."""
    with suppress(OSError):
        status = os.stat(path)
        return status.st_dev, status.st_ino, status.st_mtime_ns
    return None


def _stored_kind(path: Path) -> str | None:
    """What a safetensors file holds, by its header alone, so that a truncated one can be replaced. Else None."""
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        header = file.read(length) if length < MAX_HEADER_BYTES else b""
    with suppress(KeyError, TypeError, ValueError):
        return str(json.loads(json.loads(header)["__metadata__"]["conrf"])["kind"])
    return "safetensors" if header.startswith(b"{") else None
