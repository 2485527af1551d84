"""The one way to resume: long work keeps its results in a folder, each under a digest of all that it was made from."""

import functools
import hashlib
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from filelock import FileLock, Timeout

from ..errors import InputError
from ..progress import track
from .files import replacing

Result = TypeVar("Result")
LOCK = "lock"


@dataclass(frozen=True)
class Work:
    """Results are whole or absent. Values are tensors, numbers and strings, or lists, tuples and dicts of them."""

    folder: Path
    digest: str = ""

    def given(self, *inputs: object) -> "Work":
        """The part of this work that also depends on `inputs`: files, arrays, or anything whose repr says it all."""
        digest = hashlib.sha256(self.digest.encode())
        for value in inputs:
            if isinstance(value, Path):
                value = value.name, value.stat().st_size, value.stat().st_mtime_ns
            digest.update(value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode())
        return replace(self, digest=digest.hexdigest()[:16])

    def read(self, name: str) -> Any:
        """The value last written under `name`, or None."""
        return torch.load(self._path(name), "cpu", weights_only=True) if self._path(name).exists() else None

    def write(self, name: str, value: Any) -> None:
        with replacing(self._path(name)) as scratch, scratch.open("wb") as file:
            torch.save(value, file)

    def once(self, name: str, compute: Callable[[], Result]) -> Result:
        """The result of `compute`, from an earlier attempt if that got so far."""
        if (value := self.read(name)) is None:
            self.write(name, value := compute())
        return value

    def each(self, name: str, label: str, count: int, compute: Callable[[int], Result]) -> list[Result]:
        return [self.once(f"{name}-{i}", functools.partial(compute, i)) for i in track(range(count), label)]

    def files(self, name: str, fill: Callable[[Path], object]) -> Path:
        """A folder that `fill` has filled, in this attempt or an earlier one."""
        if not self._path(name).exists():
            with replacing(self._path(name)) as scratch:
                scratch.mkdir()
                fill(scratch)
        return self._path(name)

    @contextmanager
    def tentatively(self) -> Iterator[None]:
        """If the block refuses its input, the folders that it filled are of no use, and go."""
        before = set(self.folder.iterdir())
        try:
            yield
        except InputError:
            for path in set(self.folder.iterdir()) - before:
                shutil.rmtree(path, ignore_errors=True)
            raise

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}-{self.digest}"


@contextmanager
def resumable(folder: Path) -> Iterator[Work]:
    """Work in `folder`, which one process at a time may hold. It stays only if the block fails with results in it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        held = FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another run is working in {folder}. Wait for it, or choose another output.") from None
    except OSError as error:
        raise InputError(f"Cannot write in the folder {folder.parent}: {error.strerror}.") from error
    finished = False
    try:
        with held:
            yield Work(folder.absolute())
        finished = True
    finally:
        if finished or all(path.name == LOCK for path in folder.glob("*")):
            shutil.rmtree(folder, ignore_errors=True)
