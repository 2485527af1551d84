"""The Global tab, and the Local tab, which is the same with a selection."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.components import Component
from gradio.events import Dependency

from . import jobs
from .events import listen
from .order import CAMERAS, MAX_FRAMES, MAX_SIDE, MIN_SIDE, SELECTION, Order
from .scenes import Scenes
from .uploads import EXAMPLE_STYLES
from .widgets import cancels, displaces, screen, status_line, style_picker, text_box
from .worker import Job, Message, Worker

TEXTS = ("thick oil paint", "a blue watercolor", "a pencil sketch", "stained glass", "fire", "a mosaic")
LOCAL_EXAMPLES = (  # scene, selection, its style, and the style of the rest
    ("flower", "the flower", "blue ice", ""),
    ("flower", "the flower", "", "a pencil sketch"),
    ("horns", "the skull", "gold", ""),
    ("fern", "the fern", "fire", "a pencil sketch"),
    ("chair", "the cushion", "a red mosaic", ""),
)
QUIET: dict[str, Any] = {"queue": False, "show_progress": "hidden", "api_visibility": "private"}


class StyleTab:
    """Components are kept under the names that `Order`, the jobs and the endpoints use."""

    def __init__(self, scenes: Scenes, worker: Worker, scene: gr.Radio, own: gr.State, local: bool) -> None:
        self.scenes, self.worker, self.own, self.local = scenes, worker, own, local
        self.inputs: dict[str, Any] = {"scene": scene}
        self.outputs: dict[str, Component] = {}
        self.buttons: dict[str, gr.Button] = {}
        with gr.Row(elem_id="local" if local else "global", elem_classes="styling"):
            with gr.Column(scale=2, min_width=300):
                if local:
                    self._selection()
                self._style()
                with gr.Column(elem_classes="more"):
                    self._options()
            with gr.Column(scale=5, min_width=300, elem_classes="results"):
                examples = self._local_examples() if local else self._global_examples()
                self._results()
        self._connect(examples)

    def _selection(self) -> None:
        inputs = self.inputs
        with gr.Group():
            inputs["select"] = text_box("Select", "Name a thing in the scene")
            self.buttons["select"] = gr.Button("Show selection", size="md")
            self.outputs["selection"] = gr.Image(
                label="Selection", interactive=False, buttons=[], elem_classes="selection"
            )
            with gr.Accordion("Adjust the selection", open=False):
                inputs["exclude"] = text_box("But not", "Something similar that is not wanted")
                inputs["threshold"] = gr.Slider(-1, 1, 0, step=0.05, label="Threshold", info="Lower selects more.")

    def _style(self) -> None:
        inputs = self.inputs
        inputs["text"], inputs["image"] = style_picker("Style", "Describe a style")
        if self.local:
            with gr.Accordion("A style for everything else", open=False) as self.rest_box:
                inputs["rest_text"], inputs["rest_image"] = style_picker("Rest", "As photographed")
        with gr.Row():
            self.buttons["stylize"] = gr.Button("Stylize", variant="primary", scale=2, elem_classes="stylize")
            self.buttons["cancel"] = gr.Button("Cancel", min_width=80)

    def _options(self) -> None:
        inputs = self.inputs
        with gr.Accordion("Brush", open=not self.local):
            inputs["strength"] = gr.Slider(0, 1, 1, step=0.05, label="Strength")
            inputs["stroke_size"] = gr.Slider(0.5, 3, 1, step=0.1, label="Stroke size")
            inputs["keep_colours"] = gr.Checkbox(False, label="Keep the scene's colours")
            inputs["refine"] = gr.Checkbox(self.worker.has_gpu, label="Refine: real brush strokes, slower")
        with gr.Accordion("Mix in a second style", open=False):
            inputs["mix_text"], inputs["mix_image"] = style_picker("Second style", "Describe a style")
            inputs["mix_amount"] = gr.Slider(0, 1, 0.5, step=0.05, label="Its share")
        with gr.Accordion("Save or load a style", open=False):
            self.buttons["save"] = gr.Button("Save this style", size="md")
            self.outputs["style_file"] = gr.File(label="Saved", interactive=False, height=70)
            inputs["saved_style"] = saved = gr.File(label="Load a saved style", height=120)
            saved.upload(None, outputs=[inputs["text"], inputs["image"]], js="() => ['', null]")
            displaces(inputs["text"], saved)
            displaces(inputs["image"], saved)
        with gr.Accordion("Video", open=False):
            inputs["frames"] = gr.Slider(2, MAX_FRAMES, CAMERAS["frames"], step=1, precision=0, label="Frames")
            inputs["size"] = gr.Slider(MIN_SIDE, MAX_SIDE, CAMERAS["size"], step=2, precision=0, label="Longer side")

    def _results(self) -> None:
        outputs = self.outputs
        with gr.Row(elem_classes="screens"):
            outputs["video"], outputs["still"] = screen("Stylized")
            outputs["original_video"], outputs["original_still"] = screen("Original")
        self.status = status_line()
        with gr.Accordion("Explore in 3D", open=False):
            self.buttons["export"] = gr.Button("Export as Gaussian splats", size="md")
            outputs["splats"] = gr.Model3D(label="Drag to turn", interactive=False, height=480, elem_classes="splats")
        with gr.Accordion("The same in Python", open=False):
            outputs["snippet"] = gr.Code(
                language="python", label="Python", interactive=False, buttons=["copy"], wrap_lines=True
            )

    def _global_examples(self) -> list[Dependency]:
        pictures = [str(path) for path in EXAMPLE_STYLES]
        gr.set_static_paths([*EXAMPLE_STYLES])
        return [
            self._examples(self.inputs["text"], TEXTS, [{"text": text} for text in TEXTS]),
            self._examples(self.inputs["image"], pictures, [{"image": picture} for picture in pictures]),
        ]

    def _local_examples(self) -> list[Dependency]:
        labels, forms = [], []
        for scene, select, text, rest in (row for row in LOCAL_EXAMPLES if row[0] in self.scenes.names):
            labels.append(
                f"{select} in {text}" + f", the rest as {rest}" * bool(rest) if text else f"all but {select} as {rest}"
            )
            cleared = {"exclude": "", "threshold": 0, "rest_image": None}
            forms.append({"scene": scene, "select": select, "text": text, "rest_text": rest} | cleared)
        if not forms:
            return []
        chosen = self._examples(self.inputs["text"], labels, forms)
        chosen.then(lambda rest: gr.Accordion(open=bool(rest)), self.inputs["rest_text"], self.rest_box, **QUIET)
        return [chosen]

    def _examples(self, kind: Component, samples: Any, forms: list[dict[str, Any]]) -> Dependency:
        """Buttons that look like `samples`, and fill in `forms`."""
        forms = [{"text": "", "image": None, "saved_style": None} | form for form in forms]
        rows = gr.Dataset(
            components=[kind],
            samples=[[sample] for sample in samples],
            type="index",
            show_label=False,
            elem_classes="examples",
        )
        return rows.click(
            lambda index: list(forms[index].values()), rows, [self.inputs[name] for name in forms[0]], **QUIET
        )

    def _connect(self, examples: list[Dependency]) -> None:
        inputs, buttons, suffix = self.inputs, self.buttons, "_local" * self.local
        clicks = [buttons["stylize"].click, inputs["text"].submit]
        shown = ["video", "still", "original_video", "original_still", "snippet", *["selection"] * self.local]
        look = [name for name in inputs if name not in CAMERAS]
        gr.on(clicks, None, js="() => { showResults(); }")
        events = [
            self._listen(clicks, jobs.stylize, list(inputs), shown, f"stylize{suffix}"),
            self._listen([buttons["export"].click], jobs.export, look, ["splats"], f"export{suffix}"),
            self._listen([buttons["save"].click], jobs.save_style, look, ["style_file"], f"save_style{suffix}"),
        ]
        if self.local:
            changes = [
                buttons["select"].click,
                inputs["select"].submit,
                inputs["exclude"].submit,
                inputs["threshold"].release,
            ]
            events.append(self._listen(changes, jobs.select, ["scene", *SELECTION], ["selection"], "select"))
            inputs["scene"].input(None, outputs=self.outputs["selection"], js="() => [null]")
        for example in examples:
            example.then(None, js="() => { pressStylize(); }")
        cancels(buttons["cancel"], events, self.status)

    def _listen(self, triggers: list[Any], job: Job, inputs: list[str], outputs: list[str], name: str) -> Dependency:
        def start(form: dict[str, Any], folder: Path) -> Iterator[Message]:
            order = Order.read(form, self.scenes.file(form["scene"], form["own"]), folder)
            snippet = {"snippet": order.snippet(*self.scenes.in_code(form["scene"]))}
            for message in self.worker.stream(job, order):
                yield message | snippet if "still" in message else message

        taken = {name: self.inputs[name] for name in inputs} | {"own": self.own}
        return listen(triggers, start, taken, {name: self.outputs[name] for name in outputs}, self.status, name)
