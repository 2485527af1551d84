"""The one folder that Gradio serves, with every upload and result under a name that cannot be guessed."""

import hmac
import os
import re
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import InputError
from .examples import PICTURES

LIFETIME = 1800  # seconds, of what is not in use


class Store:
    def __init__(self) -> None:
        if parent := os.environ.get("GRADIO_TEMP_DIR"):
            os.makedirs(parent, exist_ok=True)
        self.root, self._secret = Path(tempfile.mkdtemp(prefix="conrf-", dir=parent)).resolve(), secrets.token_bytes()
        os.environ["GRADIO_TEMP_DIR"] = str(self.root)

    def folder(self, *contents: object) -> Path:
        """The same folder for the same `contents`, and without any a new one."""
        name = hmac.digest(self._secret, ascii(contents).encode(), "sha256").hex() if contents else secrets.token_hex()
        (self.root / name).mkdir(exist_ok=True)
        os.utime(self.root / name)
        return self.root / name

    def upload(self, given: Any) -> Path:
        """The file that a request names, which must be an upload or an example."""
        with suppress(KeyError, OSError, TypeError, ValueError):
            path = Path(given["path"]).resolve()
            if path in PICTURES.values() or (path.is_relative_to(self.root) and path.is_file()):
                return path
        raise InputError("That file was not uploaded, or has been cleared away since. Please upload it again.")

    def without_folders(self, text: str) -> str:
        """Visitors know their files by name."""
        return re.sub(rf"{re.escape(str(self.root))}[/\\]\w+[/\\](upload[/\\])?", "", text)

    def sweep(self, in_use: Iterable[Path]) -> None:
        kept = {folder for path in in_use for folder in (path, path.parent)}
        for path in set(self.root.iterdir()) - kept:
            with suppress(OSError):
                if path.stat().st_mtime < time.time() - LIFETIME:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()

    def close(self) -> None:
        os.environ["GRADIO_TEMP_DIR"] = str(self.root.parent)
        shutil.rmtree(self.root, ignore_errors=True)
