"""What a visitor asked for, checked and ready to be pickled."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..errors import InputError, check_range
from ..options import STANDARD_SIDE, CameraOptions, Options, PaintOptions
from ..recipe import Recipe
from ..scene.selection.value import Selection

MAX_TEXT = 2000  # characters; CLIP reads about 300
LIMITS = {"frames": (2, 120), "size": (128, 2 * STANDARD_SIDE)}  # narrower than the API's
TEXTS = ("text", "mix_text", "rest_text", "select", "exclude")
FILES = ("image", "mix_image", "rest_image", "saved_style")


@dataclass(frozen=True)
class Order:
    scene: Path
    style: Recipe
    rest: Recipe
    selection: Selection | None
    brush: PaintOptions
    cameras: CameraOptions
    in_code: tuple[str | None, str] = (None, "")  # the names of the weights and of the scene

    @classmethod
    def read(cls, form: Mapping[str, Any], scene: Path, upload: Callable[[Any], Path]) -> "Order":
        """From a tab's values as they were sent. `upload` vouches for a file."""
        if any(not isinstance(text := form.get(name) or "", str) or len(text) > MAX_TEXT for name in TEXTS):
            raise InputError(f"A text may have at most {MAX_TEXT} characters.")
        for name in LIMITS.keys() & CameraOptions.among(form):
            check_range(name, form[name], *LIMITS[name])
        texts = {name: text for name in TEXTS if (text := (form.get(name) or "").strip())}
        get = (texts | {name: str(upload(form[name])) for name in FILES if form.get(name)}).get
        style, selection = Recipe(get("text"), get("image"), get("saved_style")), None
        if second := Recipe(get("mix_text"), get("mix_image")):
            style = replace(style, other=second, amount=form.get("mix_amount") or 0)
        if get("select"):
            selection = Selection(get("select"), get("exclude"), form.get("threshold") or 0.0, form.get("clicks") or ())
        elif form.get("clicks"):
            selection = Selection(clicks=form["clicks"])
        rest = Recipe(get("rest_text"), get("rest_image"))
        return cls(scene, style, rest, selection, PaintOptions.of(form), CameraOptions.of(form))

    @property
    def look(self) -> Hashable:
        """All that a refinement of the scene depends on."""
        brush = self.brush
        return self.style, self.rest, self.selection, float(brush.stroke_size), brush.keep_colours, brush.seed

    @property
    def refine(self) -> bool:
        return bool(self.brush.refine and self.brush.strength)

    @property
    def files(self) -> set[Path]:
        recipes = filter(None, (self.style, self.style.other, self.rest))
        return {self.scene, *(Path(name) for recipe in recipes if (name := recipe.image or recipe.file))}

    def snippet(self) -> str:
        """Python that makes the same video."""
        (weights, scene), options = self.in_code, changed(self.brush) | changed(self.cameras)
        arguments = [repr(scene), "style", *(f"{name}={value!r}" for name, value in options.items())]
        lines = [f"model = ConRF.from_pretrained({repr(weights) if weights else ''})", f"style = {self.style.code()}"]
        if self.selection:
            given = {name: getattr(self.selection, name) for name in ("text", "exclude", "threshold", "clicks")}
            lines.append(f"part = Selection({', '.join(f'{key}={value!r}' for key, value in given.items() if value)})")
            arguments += ["select=part", *[f"rest={self.rest.code()}"] * bool(self.rest)]
        lines += [f"frames = model.render({', '.join(arguments)})", "write_frames('stylized.mp4', frames)"]
        names = "ConRF" + ", Selection" * bool(self.selection) + ", Style" * bool(self.style.file)
        return "\n".join([f"from conrf import {names}", "from conrf.video import write_frames", "", *lines])


def changed(options: Options) -> dict[str, Any]:
    """Those that differ from their defaults."""
    return {name: value for name, value in vars(options).items() if value != options.described()[name].default}
