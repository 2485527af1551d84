"""Starting and stopping the app, with settings that are safe for a computer at home and for a public Space."""

import gc
import os
import signal
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from threading import Event, Thread

import gradio as gr

from ..errors import InputError, check_range
from ..io.files import PathLike
from ..io.hub import Repository
from . import examples
from .page import Page
from .refining import on_zero_gpu
from .scenes import Scenes
from .store import Store
from .studio import Studio
from .visitors import Visitors

MOST_CALLS = 100  # at once, and as many again in Gradio's queue. The lanes hold fewer, and say so.
MAX_PICTURE_UPLOAD, MAX_CAPTURE_UPLOAD = "50mb", "2gb"  # for each file; the second holds where visitors may fit
SWEEP_EVERY = 30  # seconds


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
    repository, here, stopped = Repository.open(weights), Path(__file__).parent, Event()
    gallery = Scenes(repository, scenes)
    for name in {"SIGTERM", "SIGHUP"} & vars(signal).keys():
        with suppress(ValueError):  # this is not the main thread
            if signal.getsignal(vars(signal)[name]) == signal.SIG_DFL:
                signal.signal(vars(signal)[name], signal.default_int_handler)
    gc.set_threshold(20_000)  # the command all but turns collection off, which suits only a short run
    with closing(Store()) as store, ExitStack() as at_exit:
        studio = Studio(gallery, repository.weights, device, store)
        at_exit.callback(studio.stop)
        at_exit.callback(stopped.set)
        visitors = Visitors(studio)
        Thread(target=_keep_house, args=[visitors, stopped], daemon=True).start()
        page = Page(visitors, fit).blocks.queue(max_size=MOST_CALLS, api_open=False)
        try:
            page.launch(
                server_name=host or (None if on_space else "127.0.0.1"),
                server_port=port,
                share=False,
                max_threads=MOST_CALLS,
                max_file_size=MAX_CAPTURE_UPLOAD if fit else MAX_PICTURE_UPLOAD,
                enable_monitoring=False,
                run_history=False,
                ssr_mode=False,
                footer_links=["api", "settings"],
                theme=gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"]),
                css=(here / "page.css").read_text("utf-8") + gallery.css(),
                head=f"<script>{(here / 'page.js').read_text('utf-8')}</script>",
            )
        except OSError as error:
            raise InputError(f"Cannot listen on {host or '127.0.0.1'}, port {port or 7860}. Is it in use?") from error


def _keep_house(visitors: Visitors, stopped: Event) -> None:
    """Clear away what has expired. On ZeroGPU, also refine the examples one by one, while the CPU is free."""
    studio, job = visitors.studio, visitors.opening
    forms = [{"scene": studio.scenes.names[0], "refine": True} | form for form in examples.GLOBAL.values()]
    forms += [{"refine": True} | form for form in examples.LOCAL.values() if form["scene"] in studio.scenes.names]
    while not stopped.wait(SWEEP_EVERY):
        visitors.sweep()
        studio.sweep()
        if studio.zero and forms and job.done.is_set():
            with suppress(InputError):  # its scene could not be fetched
                job = studio.start("stylize", studio.read("stylize", forms.pop(0)), idle=True)
