"""A style as the command and the app are told it: a few names, which can be checked and pickled without a model."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from .errors import InputError, check_range

if TYPE_CHECKING:
    from .model import ConRF
    from .style import Style


@dataclass(frozen=True)
class Recipe:
    text: str | None = None
    image: str | None = None
    file: str | None = None  # that `Style.save` wrote
    via: Literal["vgg", "clip"] = "vgg"
    other: "Recipe | None" = None  # to mix in
    amount: float = 0.5  # of `other`

    def __post_init__(self) -> None:
        kinds = {"a text": self.text, "an image": self.image, "a saved style": self.file}
        given = [kind for kind, value in kinds.items() if value is not None]
        if given[1:]:
            raise InputError(f"Give a style as either {given[0]} or {given[1]}, not both.")
        if self.text is not None and not self.text.strip():
            raise InputError('The style\'s text is empty. Describe a style, such as "thick oil paint".')
        if self.other and not given:
            raise InputError("Mixing needs two styles. Give the first one too, as a text or an image.")
        check_range("the amount to mix", self.amount, 0, 1)

    def __bool__(self) -> bool:
        return (self.text, self.image, self.file) != (None, None, None)

    def make(self, model: "ConRF") -> "Style | None":
        from .style import Style

        if not self:
            return None
        style = model.style(self.text, self.image, via=self.via) if self.file is None else Style.load(self.file)
        other = self.other.make(model) if self.other else None
        return style if other is None else style.mix(other, self.amount)

    def code(self) -> str:
        """Python that does what `make` does, with the files in the current folder."""
        if self.file is not None:
            code = f"Style.load({Path(self.file).name!r})"
        elif self.image is not None:
            code = (
                f"model.style(image={Path(self.image).name!r}{', via=' + repr(self.via) if self.via != 'vgg' else ''})"
            )
        else:
            code = f"model.style(text={self.text!r})" if self else "None"
        return f"{code}.mix({self.other.code()}, {self.amount})" if self.other else code
