"""The form of a style tab. Its controls take their defaults, ranges and help from the options."""

from typing import Any

import gradio as gr

from ..options import CameraOptions, FitOptions, PaintOptions, SelectOptions
from ..recipe import Recipe
from .order import LIMITS, MAX_TEXT

OPTIONS = PaintOptions.described() | SelectOptions.described() | CameraOptions.described() | FitOptions.described()
SLIDER_STEP = 0.05


def control(name: str, **settings: Any) -> Any:
    """The input for an option, or for a style's text, image or file, by the name that `Order` reads."""
    if name.endswith("image"):
        settings = {"show_label": False, "placeholder": "or drop an image here", "height": 110, "elem_classes": "drop"}
        return gr.Image(label=name.replace("_", " "), type="filepath", sources=["upload"], buttons=[], **settings)
    if name == "saved_style":
        return gr.File(label="Load a saved style", height=120)
    if name == "files":
        return gr.File(label="Photos, video, zip, splats or scene file", file_count="multiple", height=200)
    if name == "mix_amount":
        return gr.Slider(0, 1, Recipe.amount, step=SLIDER_STEP, label="Its share")
    if name.endswith("text") or name in ("select", "exclude"):
        return gr.Textbox(settings.pop("value", ""), max_lines=1, max_length=MAX_TEXT, **settings)
    option = OPTIONS[name]
    words = {"label": name.replace("_", " ").capitalize(), "info": f"{option.help[0].upper()}{option.help[1:]}."}
    settings = {"value": option.default} | words | settings
    if option.kind is bool:
        return gr.Checkbox(**settings)
    if option.choices:
        settings["value"] = option.default or ""
        return gr.Radio([*[("guess", "")] * (not option.default), *option.choices], **settings)
    if name == "seed":
        return gr.Number(precision=0, **settings)
    low, high = LIMITS.get(name) or option.between  # type: ignore[misc]
    whole = name in LIMITS
    return gr.Slider(low, high, step=1 if whole else SLIDER_STEP, precision=0 if whole else None, **settings)
