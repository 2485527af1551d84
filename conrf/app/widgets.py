"""Parts that the tabs share."""

from collections.abc import Sequence

import gradio as gr
from gradio.events import Dependency

from .order import MAX_TEXT


def text_box(label: str, placeholder: str) -> gr.Textbox:
    return gr.Textbox("", label=label, placeholder=placeholder, max_lines=1, max_length=MAX_TEXT)


def style_picker(label: str, placeholder: str) -> tuple[gr.Textbox, gr.Image]:
    """A text and an image, of which the one given last clears the other, so that what is shown is what is used."""
    with gr.Group():
        text = text_box(label, placeholder)
        image = gr.Image(
            label=f"{label} image",
            show_label=False,
            placeholder="or drop an image here",
            type="filepath",
            sources=["upload"],
            buttons=[],
            height=110,
            elem_classes="drop",
        )
    # Gradio's own reading loses transparency and 16-bit greys, and fails on a bad file without saying why.
    image.preprocess = lambda payload: payload.path if payload else None  # type: ignore[method-assign]
    displaces(text, image)
    image.upload(None, outputs=text, js="() => ['']")
    return text, image


def displaces(source: gr.Textbox | gr.Image, file: gr.Image | gr.File) -> None:
    """Clear `file` whenever `source` is given a value."""
    source.change(None, source, file, js="(value) => (value ? null : { __type__: 'update' })", show_progress="hidden")


def screen(label: str) -> tuple[gr.Video, gr.Image]:
    """A looping video, laid over the still that comes before it."""
    with gr.Column(min_width=280, elem_classes=["screen", label.lower()]):
        still = gr.Image(label=label, interactive=False, buttons=[], elem_classes="still")
        video = gr.Video(
            label=label, interactive=False, autoplay=True, loop=True, buttons=["download"], elem_classes="film"
        )
    return video, still


def status_line() -> gr.HTML:
    return gr.HTML("", label="Notices", js_on_load=None, elem_classes="status")


def cancels(button: gr.Button, events: Sequence[Dependency], status: gr.HTML) -> None:
    stopped = button.click(None, cancels=list(events))
    stopped.then(
        lambda: "<p>Cancelled.</p>", outputs=status, queue=False, show_progress="hidden", api_visibility="private"
    )
