"""Starting the app, with settings that are safe for a computer at home and for a public Space."""

import os
from collections.abc import Sequence
from pathlib import Path

import gradio as gr

from ..errors import InputError, check_range
from ..io.files import PathLike
from ..io.hub import Repository
from . import jobs
from .page import make_page
from .scenes import Scenes
from .worker import Worker, on_zero_gpu

QUEUE_LENGTH = 12
MAX_PICTURE_UPLOAD, MAX_CAPTURE_UPLOAD = "50mb", "2gb"  # for each file; the second holds where visitors may fit


def launch(
    weights: PathLike | None = None,
    scenes: Sequence[str] = (),
    *,
    device: str | None = None,
    host: str | None = None,
    port: int | None = None,
    fit: bool | None = None,
) -> None:
    """Serve until interrupted. `scenes` join those of the weights, and `fit` shows the tab for visitors' captures."""
    on_space = "SPACE_ID" in os.environ
    if fit is None:
        fit = os.environ.get("CONRF_FIT", "0" if on_space else "1") == "1"
    if fit and on_zero_gpu():
        raise InputError("A fit takes longer than ZeroGPU allows. Turn fitting off, or choose other hardware.")
    if port is not None:
        check_range("the port", port, 1, 65535)
    repository = Repository.open(weights)
    gallery, worker = Scenes(repository, scenes), Worker(repository.weights, device)
    page = make_page(gallery, worker, fit).queue(max_size=QUEUE_LENGTH, api_open=False)
    worker.warm_up(jobs.warm_up, gallery.file(gallery.names[0]))
    here = Path(__file__).parent
    try:
        page.launch(
            server_name=host or (None if on_space else "127.0.0.1"),
            server_port=port,
            share=False,
            max_file_size=MAX_CAPTURE_UPLOAD if fit else MAX_PICTURE_UPLOAD,
            enable_monitoring=False,
            run_history=False,
            ssr_mode=False,
            footer_links=["api", "settings"],
            theme=gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"]),
            css=(here / "page.css").read_text() + gallery.css(),
            head=f"<script>{(here / 'page.js').read_text()}</script>",
        )
    except OSError as error:
        raise InputError(f"Cannot listen on {host or '127.0.0.1'}, port {port or 7860}. Is it in use?") from error
    finally:
        worker.stop()
