"""The page: the scene gallery, and the tabs under it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gradio as gr

from ..errors import InputError
from ..fit.capture.limits import MAX_PHOTOS
from ..options import EFFORTS
from . import jobs
from .events import listen
from .scenes import OWN, OwnScene, Scenes
from .style_tab import StyleTab
from .uploads import without_folders
from .widgets import cancels, status_line
from .worker import Message, Worker

HEADING = "# ConRF\nRestyle a captured 3D scene from a sentence or a picture."
CAPTURE_ADVICE = (
    "Give 20 to 100 photos, a video, or a zip of a capture with or without poses. Step around a still subject in "
    "good light, and let the photos overlap by two thirds. A scene file from an earlier fit opens at once."
)
CLEAN_EVERY, FILE_LIFETIME = 300, 1800  # seconds


def make_page(scenes: Scenes, worker: Worker, fit: bool) -> gr.Blocks:
    with gr.Blocks(title="ConRF", analytics_enabled=False, delete_cache=(CLEAN_EVERY, FILE_LIFETIME)) as page:
        gr.Markdown(HEADING, elem_id="heading")
        scene = gr.Radio(scenes.names, value=scenes.names[0], label="Scene", container=False, elem_id="scenes")
        own = gr.State(None)
        with gr.Tab("Global"):
            StyleTab(scenes, worker, scene, own, local=False)
        with gr.Tab("Local"):
            StyleTab(scenes, worker, scene, own, local=True)
        if fit:
            with gr.Tab("Your capture"):
                _capture_tab(scenes, worker, scene, own)
    return page


def _capture_tab(scenes: Scenes, worker: Worker, scene: gr.Radio, own: gr.State) -> None:
    with gr.Row(elem_id="capture"):
        with gr.Column(min_width=300):
            gr.Markdown(CAPTURE_ADVICE)
            files = gr.File(label="Photos, video, zip or scene file", file_count="multiple", height=200)
            quality = gr.Radio(list(EFFORTS), value="standard", label="Quality", info="Standard takes a few minutes.")
            with gr.Row():
                button, cancel = gr.Button("Fit", variant="primary", scale=2), gr.Button("Cancel", min_width=80)
        with gr.Column(scale=2, min_width=300):
            preview = gr.Image(label="A held-out photo and its render", interactive=False, buttons=["fullscreen"])
            status = status_line()
            report = gr.Textbox(label="How it went", interactive=False, max_lines=20)
            scene_file = gr.File(label="Scene file: download it to keep it", interactive=False, height=80)

    def start(form: dict[str, Any], folder: Path) -> Iterator[Message]:
        if not 0 < len(form["files"] or ()) <= MAX_PHOTOS:
            raise InputError(f"Upload a video, a zip, or up to {MAX_PHOTOS} photos.")
        order = jobs.FitOrder([Path(name) for name in form["files"]], form["quality"], OwnScene())
        for message in worker.stream(jobs.fit, order):
            if "report" in message:
                message["report"] = without_folders(message["report"])
                yield {"own": order.scene, "notice": f'It is now in the gallery as "{OWN}".'}
            yield message

    outputs = {"preview": preview, "report": report, "scene_file": scene_file, "own": own}
    fitted = listen([button.click], start, {"files": files, "quality": quality}, outputs, status, "fit")
    cancels(cancel, [fitted], status)
    fitted.success(
        lambda fitted: gr.Radio(choices=[*scenes.names, OWN], value=OWN) if fitted else gr.skip(),
        own,
        scene,
        queue=False,
        api_name="show_own_scene",
    )
