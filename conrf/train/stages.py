"""The saved stages of a training run, from which it resumes."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import torch

from ..errors import InputError
from ..io.files import replacing
from ..progress import track

Result = TypeVar("Result")


class Stages:
    def __init__(self, folder: Path, inputs: bytes) -> None:
        """`inputs` identifies the run: what another run left in `folder` is refused, not mixed in."""
        self.folder, fingerprint = folder, hashlib.sha256(inputs).hexdigest()
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot write in the folder {folder.parent}: {error.strerror}.") from error
        if self.once("fingerprint", lambda: fingerprint) != fingerprint:
            raise InputError(f"{folder} holds a run with other images or settings. Delete it to start anew.")

    def read(self, name: str) -> Any:
        path = self.folder / f"{name}.pt"
        return torch.load(path, map_location="cpu", weights_only=True) if path.exists() else None

    def write(self, name: str, value: Any) -> None:
        with replacing(self.folder / f"{name}.pt") as scratch:
            torch.save(value, scratch)

    def once(self, name: str, compute: Callable[[], Result]) -> Result:
        """The result of `compute`, from an earlier attempt at this run if that got so far."""
        value = self.read(name)
        if value is None:
            value = compute()
            self.write(name, value)
        return value

    def each(self, name: str, label: str, count: int, compute: Callable[[int], Result]) -> list[Result]:
        return [self.once(f"{name}-{i}", functools.partial(compute, i)) for i in track(range(count), label)]
