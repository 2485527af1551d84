"""What to paint, and where."""

from dataclasses import dataclass

from ..errors import InputError, check_range
from ..scene.selection.value import Selection
from ..style import Style

MAX_REGIONS = 8


@dataclass(frozen=True)
class Look:
    regions: tuple[tuple[Selection, Style | None], ...]  # where they overlap, the first wins; None is as photographed
    rest: Style | None
    strength: float
    refine: bool
    keep_colours: bool
    stroke_size: float

    def __post_init__(self) -> None:
        if not all(style is None or isinstance(style, Style) for style in self.styles):
            raise InputError("A style must come from model.style(text=...), model.style(image=...) or Style.load.")
        check_range("the number of regions", len(self.regions), 0, MAX_REGIONS)
        check_range("strength", self.strength, 0, 1)
        check_range("stroke_size", self.stroke_size, 0.5, 3)

    @property
    def styles(self) -> list[Style | None]:
        return [*(style for _, style in self.regions), self.rest]

    @property
    def is_plain(self) -> bool:
        return self.strength == 0 or all(style is None for style in self.styles)
