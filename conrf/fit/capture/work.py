"""Results kept in the work folder, so that a resumed fit does not make them again."""

import hashlib
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from ...errors import InputError


def kept(work: Path, label: str, inputs: Iterable[Path], make: Callable[[Path], None]) -> Path:
    """The folder that `make` fills from the files `inputs`. It is made again if they change or `make` is cut short."""
    stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in inputs]
    folder = work / f"{label}-{hashlib.sha256(repr(stamps).encode()).hexdigest()[:12]}"
    if not folder.is_dir():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        try:
            partial.mkdir(parents=True)
            make(partial)
            partial.rename(folder)
        except OSError as error:
            raise InputError(f"Cannot write in {work}: {error.strerror or error}.") from error
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    return folder
