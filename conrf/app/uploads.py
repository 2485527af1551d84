"""The files that visitors may name: their uploads, whose folders cannot be guessed, and the example styles."""

import os
import re
import tempfile
from pathlib import Path

from gradio.utils import get_upload_folder

from ..errors import InputError
from ..hub import shipped

EXAMPLE_STYLES = sorted(shipped("examples/styles").resolve().glob("*.jpg"))


def check_uploaded(value: str | list[str] | None) -> None:
    """Gradio does not check a path that a request has left unmarked as a file."""
    for name in [value] if isinstance(value, str) else value or ():
        path = Path(name).resolve()
        if path not in EXAMPLE_STYLES and not (
            path.is_relative_to(Path(get_upload_folder()).resolve()) and path.is_file()
        ):
            raise InputError("That file was not uploaded, or has been cleared away since. Please upload it again.")


def without_folders(text: str) -> str:
    """Visitors know their files by name."""
    for folder in (get_upload_folder(), tempfile.gettempdir()):
        text = re.sub(rf"{re.escape(folder + os.sep)}[^/\\\s]+[/\\](upload[/\\])?", "", text)
    return text
