"""What to paint, and where."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..errors import InputError, check_range
from ..options import PaintOptions, SelectOptions
from ..scene.selection.value import Selection
from ..style import Style

MAX_REGIONS = 8
PLACEMENT = ("regions", "rest")  # the options that hold styles, which only the API can give


@dataclass(frozen=True)
class Look:
    regions: tuple[tuple[Selection, Style | None], ...]  # where they overlap, the first wins; None is as photographed
    rest: Style | None
    options: PaintOptions

    @classmethod
    def of(cls, style: Style | None, given: Mapping[str, Any]) -> "Look":
        """From the style and the options of `ConRF.render`."""
        options, select, rest = PaintOptions.of(given), SelectOptions.of(given), given.get("rest")
        regions = [(as_selection(key, SelectOptions()), own) for key, own in (given.get("regions") or {}).items()]
        if select.select is not None:
            regions.insert(0, (as_selection(select.select, select), style))
        elif select != SelectOptions() or (rest is not None and not regions):
            raise InputError("Rest, exclude and threshold need a selection. Say what to select.")
        elif rest is not None and style is not None:
            raise InputError("With regions, give the style of everything else as either the style or rest, not both.")
        else:
            rest = rest or style
        check_range("the number of regions", len(regions), 0, MAX_REGIONS)
        return cls(tuple((part, _adjusted(own, options)) for part, own in regions), _adjusted(rest, options), options)


def as_selection(given: str | Selection, options: SelectOptions) -> Selection:
    selection = given if isinstance(given, Selection) else Selection(given)
    return replace(
        selection, exclude=options.exclude or selection.exclude, threshold=options.threshold or selection.threshold
    )


def _adjusted(style: Style | None, options: PaintOptions) -> Style | None:
    if style is None:
        return None
    if not isinstance(style, Style):
        raise InputError("A style must come from model.style(text=...), model.style(image=...) or Style.load.")
    strokes = style.strokes if options.strokes is None else options.strokes
    return replace(style, strokes=strokes, own_colours=1.0 if options.keep_colours else style.own_colours)
