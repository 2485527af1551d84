"""The endpoints for programs. They have inputs of their own, so their defaults do not follow the page's."""

import html
from collections.abc import Iterator, Sequence
from inspect import Parameter, Signature
from pathlib import Path
from typing import Any

import gradio as gr

from ..errors import InputError
from .controls import control
from .job import TICK
from .scenes import OWN
from .studio import Studio

SELECTION = ("select", "exclude", "threshold")
BRUSH = ("strength", "stroke_size", "keep_colours", "refine", "mix_text", "mix_image", "mix_amount", "saved_style")
LOOKS = {"": ("text", "image", *BRUSH), "_local": (*SELECTION, "text", "image", "rest_text", "rest_image", *BRUSH)}
VIDEOS = ("video", "still", "original_video", "original_still", "snippet")
TEXTS = ("snippet", "report", "notices")  # the other outputs are files


def add_endpoints(studio: Studio, fit: bool) -> None:
    scenes, tidy = studio.scenes, studio.store.without_folders
    names = (*LOOKS["_local"], "frames", "size", "files", "quality")
    with gr.Column(visible=False):
        inputs = {name: control(name, **{"value": studio.has_gpu} if name == "refine" else {}) for name in names}
        inputs["scene"], own = gr.Radio(scenes.names, value=scenes.for_programs), gr.State(None)
        outputs = {name: gr.File(label=name) for name in (*VIDEOS[:4], "selection", "file", "preview", "scene_file")}
        outputs |= {name: gr.Textbox(label=name) for name in TEXTS}  # type: ignore[misc]
        unseen = gr.Button()

    def add(name: str, kind: str, takes: Sequence[str], gives: Sequence[str]) -> None:
        def handler(*values: Any) -> Iterator[list[Any]]:
            form, sent = dict(zip((*takes, "own"), values, strict=True)), dict[str, Any]()
            try:
                job = studio.start(kind, studio.read(kind, form, form["own"]))
                try:  # Gradio can cancel a call only between two yields. A client downloads all that each one names.
                    while not job.done.wait(2 * TICK):
                        earlier, sent = sent, job.results
                        yield [gr.skip() if sent.get(n) == earlier.get(n) else shown(n, sent[n]) for n in gives]
                finally:
                    job.cancel()
                if job.error or job.cancelled:
                    raise InputError(job.error or "The app was stopped.")
            except InputError as error:
                raise gr.Error(html.escape(tidy(str(error)), quote=False), print_exception=False) from None
            notices = "".join(f'<p class="notice">{html.escape(notice, quote=False)}</p>' for notice in job.notices)
            yield [shown(name, (job.results | {"notices": notices, "own": job}).get(name)) for name in gives]

        gives = (*gives, "notices")
        optional = [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=None) for name in (*takes, "own")]
        handler.__signature__ = Signature(optional)  # type: ignore[attr-defined]  # Gradio names the parameters by it
        taken, given = [*(inputs[name] for name in takes), own], [(outputs | {"own": own})[name] for name in gives]
        # Without preprocessing, Gradio opens no upload. The lanes limit how much runs at once.
        unseen.click(handler, taken, given, api_name=name, preprocess=False, concurrency_limit=None)

    def shown(name: str, value: Any) -> Any:
        return tidy(str(value or "")) if name in TEXTS else str(value) if isinstance(value, Path) else value

    for suffix, look in LOOKS.items():
        add(f"stylize{suffix}", "video", ("scene", *look, "frames", "size"), (*VIDEOS, *["selection"] * bool(suffix)))
        add(f"export{suffix}", ".ply", ("scene", *look), ["file"])
        add(f"save_style{suffix}", "save", ("scene", *look), ["file"])
    add("select", "select", ("scene", *SELECTION), ["selection"])
    if fit:
        add("fit", "fit", ("files", "quality"), ("preview", "report", "scene_file", "own"))
        gallery = gr.update(choices=[*scenes.names, OWN], value=OWN)
        unseen.click(lambda job: gallery.copy() if job else gr.skip(), own, inputs["scene"], api_name="show_own_scene")
