"""The page. Gradio draws the form, and page.js sends it, and fills the slots with the visitor's board."""

import json
from html import escape
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.components import Component

from . import examples
from .board import board, url
from .controls import OPTIONS, control
from .endpoints import add_endpoints
from .scenes import OWN
from .visitors import Visitors

HEADING = "# ConRF\nRestyle a captured 3D scene from a sentence or a picture."
CAPTURE_ADVICE = (
    "Give 20 to 100 photos, a video, a zip of a capture, or Gaussian splats. Step around a still subject in good "
    "light, and let the photos overlap by two thirds. A fit takes a few minutes, and you can style other scenes "
    "meanwhile. A scene file from an earlier fit opens at once."
)
PICKER = """<div class="picker"><div data-slot="selection"></div><div data-slot="marks"></div></div>
<div class="clicks">A click <label><input type="radio" name="click" checked> adds</label>
<label><input type="radio" name="click" id="away"> takes away</label><button class="undo">Undo</button></div>"""
DOWNLOADS = {"hd": "HD video", ".html": "3D view", ".spz": "Splats (SPZ)", ".ply": "Splats (PLY)"}


class Page:
    def __init__(self, visitors: Visitors, fit: bool) -> None:
        self.names, self.inputs, self.sections = visitors.studio.scenes.names, dict[str, Any](), dict[str, Any]()
        gr.set_static_paths([*examples.PICTURES.values()])
        with gr.Blocks(title="ConRF", analytics_enabled=False) as self.blocks:
            gr.Markdown(HEADING, elem_id="heading")
            gallery = gr.Radio(
                [*self.names, OWN], value=self.names[0], label="Scene", container=False, elem_id="scenes"
            )
            self.inputs["scene"] = gallery
            for tab in ("global", "local"):
                with gr.Tab(tab.capitalize()), gr.Row(elem_id=tab, elem_classes="styling"):
                    with gr.Column(scale=2, min_width=300):
                        self._form(tab)
                    with gr.Column(scale=5, min_width=300, elem_classes="results"):
                        self._results(tab)
            if fit:
                with gr.Tab("Your capture"), gr.Row(elem_id="capture"):
                    self._capture()
            self._connect(visitors)
            add_endpoints(visitors.studio, fit)
        for block in self.blocks.blocks.values():
            _refuse_urls(block)

    def _add(self, tab: str, name: str, enter: str = "stylize", **settings: Any) -> None:
        if name in examples.OPENING and (tab, name) != ("local", "text"):
            settings["value"] = examples.OPENING[name]
        self.inputs[f"{tab}.{name}"] = made = control(name, **settings)
        if isinstance(made, gr.Textbox):
            made.submit(None, js=f"() => conrf.ask('{tab}', '{enter}')")

    def _style(self, tab: str, prefix: str, label: str, placeholder: str = "Describe a style") -> None:
        with gr.Group():
            self._add(tab, f"{prefix}text", label=label, placeholder=placeholder)
            self._add(tab, f"{prefix}image")

    def _form(self, tab: str) -> None:
        if tab == "local":
            with gr.Group():
                self._add(tab, "select", "select", label="Select", placeholder="Name a thing, or click on it below")
                _html(PICKER)
                _button("Show selection", "conrf.ask('local', 'select')", size="md")
                with gr.Accordion("Adjust the selection", open=False) as self.sections["local.(exclude|threshold)"]:
                    self._add(tab, "exclude", "select", label="But not", placeholder=OPTIONS["exclude"].help)
                    self._add(tab, "threshold")
        self._style(tab, "", "Style")
        if tab == "local":
            with gr.Accordion("A style for everything else", open=False) as self.sections["local.rest_"]:
                self._style(tab, "rest_", "Rest", "As photographed")
        _button("Stylize", f"conrf.ask('{tab}', 'stylize')", variant="primary")
        with gr.Column(elem_classes="more"):
            self._add(tab, "refine", label="Refine after the instant video")
            with gr.Accordion("Brush", open=False):
                for name in ("strength", "stroke_size", "keep_colours", "seed"):
                    self._add(tab, name)
            with gr.Accordion("Camera", open=False):
                for name in ("move", "amount", "frames"):
                    self._add(tab, name)
                self._add(tab, "size", label="Longer side", info=None)
            with gr.Accordion("Mix in a second style", open=False) as mix:
                self._style(tab, "mix_", "Second style")
                self._add(tab, "mix_amount")
            self.sections[f"{tab}.mix_(text|image)"] = mix
            mix.collapse(None, js=f"() => conrf.unmix('{tab}')")
            with gr.Accordion("Save or load a style", open=False) as self.sections[f"{tab}.saved_style"]:
                _button("Save this style", f"conrf.ask('{tab}', 'save')", size="md")
                _html(f'<div class="links" data-slot="{tab}.style"></div>')
                self._add(tab, "saved_style")

    def _results(self, tab: str) -> None:
        forms = examples.LOCAL if tab == "local" else examples.GLOBAL
        offered = {label: form for label, form in forms.items() if form.get("scene") in (None, *self.names)}
        _html("".join(_example(tab, label, form) for label, form in offered.items()), "examples")
        screens = (f'<div class="screen {name}" data-slot="{tab}.{name}"></div>' for name in ("stylized", "original"))
        _html("".join(screens), "screens")
        with gr.Row(elem_classes="actions"):
            _button("Another variation", f"conrf.vary('{tab}')", size="sm", min_width=130)
            for kind, label in DOWNLOADS.items():
                _button(label, f"conrf.ask('{tab}', '{kind}')", size="sm", min_width=100)
        _html(f'<div class="links" data-slot="{tab}.files"></div><div data-slot="{tab}.viewer"></div>', "files")
        with gr.Accordion("The same in Python", open=False):
            _html(f'<div data-slot="{tab}.snippet"></div>')

    def _capture(self) -> None:
        with gr.Column(min_width=300):
            gr.Markdown(CAPTURE_ADVICE)
            self._add("capture", "files")
            self.inputs["capture.files"].upload(None, self.inputs["capture.files"], js="(files) => conrf.open(files)")
            self._add("capture", "quality")
            with gr.Accordion("If splats come out on their side", open=False) as self.sections["capture.up"]:
                self._add("capture", "up")
            _button("Fit", "conrf.ask('capture', 'fit')", variant="primary")
        with gr.Column(scale=2, min_width=300):
            _html('<div class="links" data-slot="fit"></div>')

    def _connect(self, visitors: Visitors) -> None:
        def news(secret: str) -> dict[str, Any]:
            return board(visitors.get(secret), visitors.studio.store.without_folders)

        def cancel(request: list[str]) -> None:
            visitors.get(request[0]).cancel(fit=request[1] == "fit")

        def ask(request: str, *_: None) -> None:
            visitors.ask(*json.loads(request))

        defaults = {name: made.value for name, made in self.inputs.items()}
        hub = gr.HTML(
            '<div id="status" role="status" data-slot="status"></div><div data-slot="tile"></div>',
            js_on_load=f"conrf.start(server, trigger, {json.dumps([defaults, [*self.sections], OWN])}) // 'fill' 'ask'",
            server_functions=[news, cancel],
        )
        inputs, quiet = list(self.inputs.values()), dict[str, Any](show_progress="hidden", trigger_mode="multiple")
        gr.on([made.change for made in inputs], None, inputs, js="(...values) => conrf.read(values)", **quiet)
        hub.fill(None, None, [*inputs, *self.sections.values()], js="() => conrf.updates()", **quiet)
        # Only a queued event carries the visitor's ZeroGPU token. Without preprocessing, Gradio opens no upload.
        pack, request = "(_, ...values) => conrf.pack(values)", gr.Textbox(visible=False)
        asked = hub.ask(ask, [request, *inputs], js=pack, preprocess=False, api_visibility="undocumented", **quiet)
        asked.then(None, js="() => conrf.answered()")


def _html(content: str, kind: str = "") -> None:
    gr.HTML(f'<div class="{kind}">{content}</div>', js_on_load="conrf.draw()", apply_default_css=False)


def _button(label: str, action: str, **settings: Any) -> None:
    gr.Button(label, **settings).click(None, js=f"() => {action}")


def _example(tab: str, label: str, form: dict[str, Any]) -> str:
    face = label
    if "image" in form:
        address = url(Path(form["image"]["path"]))
        face = f'<img src="{address}" alt="{label}">'
        form = {"image": form["image"] | {"url": address, "meta": {"_type": "gradio.FileData"}}}
    return f'<button data-example="{escape(json.dumps([tab, form]))}">{face}</button>'


def _refuse_urls(block: Any) -> None:
    """Gradio would download a URL that is given in place of a file, whatever its size, and has no setting for it."""

    async def move(path: str | Path | None) -> str | None:
        if str(path).startswith(("http://", "https://")):
            raise gr.Error("Upload the file itself, not its address.", print_exception=False)
        return await Component.async_move_resource_to_block_cache(block, path)

    block.async_move_resource_to_block_cache = move
