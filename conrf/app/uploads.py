"""The files that visitors may name: their uploads, whose folders cannot be guessed, and the example styles."""

import os
import re
import tempfile
from pathlib import Path

import gradio as gr
from gradio.components import Component
from gradio.utils import get_upload_folder
from gradio_client.utils import is_http_url_like

from ..errors import InputError
from ..io.hub import shipped

EXAMPLE_STYLES = sorted(shipped("examples/styles").resolve().glob("*.jpg"))


def check_uploaded(value: str | list[str] | None) -> None:
    """Gradio does not check a path that a request has left unmarked as a file."""
    for name in [value] if isinstance(value, str) else value or ():
        path = Path(name).resolve()
        if path not in EXAMPLE_STYLES and not (
            path.is_relative_to(Path(get_upload_folder()).resolve()) and path.is_file()
        ):
            raise InputError("That file was not uploaded, or has been cleared away since. Please upload it again.")


def refuse_urls(component: Component) -> None:
    """Gradio would download a URL that is given in place of a file, whatever its size."""

    async def move(path: str | Path | None) -> str | None:
        if is_http_url_like(path):
            raise gr.Error("Upload the file itself, not its address.", print_exception=False)
        return await Component.async_move_resource_to_block_cache(component, path)

    component.async_move_resource_to_block_cache = move  # type: ignore[assignment]


def without_folders(text: str) -> str:
    """Visitors know their files by name."""
    for folder in (get_upload_folder(), tempfile.gettempdir()):
        text = re.sub(rf"{re.escape(folder + os.sep)}[^/\\\s]+[/\\](upload[/\\])?", "", text)
    return text
