"""What a visitor asked for, checked and ready to be pickled."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..options import STANDARD_SIDE
from ..recipe import Recipe

MAX_TEXT = 2000  # characters; CLIP reads about 300
MAX_FRAMES, MIN_SIDE, MAX_SIDE = 120, 128, 1008
CAMERAS = {"frames": 60, "size": STANDARD_SIDE}  # the API's defaults
SELECTION = {"select": None, "exclude": None, "threshold": 0}
CONTROLS = {"strength": 1, "refine": False, "keep_colours": False, "stroke_size": 1}


@dataclass(frozen=True)
class Order:
    scene: Path
    style: Recipe
    rest: Recipe
    options: dict[str, Any]  # of `ConRF.render`, where they differ from its defaults
    folder: Path  # for the results

    @classmethod
    def read(cls, form: Mapping[str, Any], scene: Path, folder: Path) -> "Order":
        """From the values of a tab's inputs. Gradio has checked the numbers, but not the texts."""
        form = {name: _tidied(value) for name, value in form.items()}
        get = form.get
        second = Recipe(get("mix_text"), get("mix_image"))
        style = Recipe(get("text"), get("image"), get("saved_style"), other=second, amount=get("mix_amount") or 0)
        rest = Recipe(get("rest_text"), get("rest_image"))
        if "select" in form and not form["select"]:
            raise InputError('Say what to select, such as "the flower".')
        if "text" in form and not style and not rest:
            raise InputError("Describe a style, or give an image of one.")
        defaults: dict[str, Any] = SELECTION | CONTROLS | CAMERAS
        options = {name: form[name] for name, default in defaults.items() if get(name) not in (None, default)}
        return cls(scene, style, rest, options, folder)

    def only(self, *groups: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in self.options.items() if any(name in group for group in groups)}

    @property
    def gpu_seconds(self) -> int:
        """What to ask of ZeroGPU. Above 80, a visitor who is not signed in would always be refused."""
        cameras = CAMERAS | self.only(CAMERAS)
        work = cameras["frames"] * cameras["size"] ** 2 / (CAMERAS["frames"] * STANDARD_SIDE**2)
        return round(20 + 5 * work + 15 * self.options.get("refine", False))

    def snippet(self, weights: str | None, scene: str) -> str:
        """Python that makes the same video."""
        lines = [f"model = ConRF.from_pretrained({repr(weights) if weights else ''})", f"style = {self.style.code()}"]
        arguments = [repr(scene), "style", *(f"{name}={value!r}" for name, value in self.options.items())]
        if self.rest:
            lines.append(f"rest = {self.rest.code()}")
            arguments.append("rest=rest")
        lines += [f"frames = model.render({', '.join(arguments)})", "write_frames('stylized.mp4', frames)"]
        names = "ConRF, Style" if self.style.file else "ConRF"
        return "\n".join([f"from conrf import {names}", "from conrf.video import write_frames", "", *lines])


def _tidied(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if len(value) > MAX_TEXT:
        raise InputError(f"A text may have at most {MAX_TEXT} characters.")
    return value.strip() or None
