"""What a user asks to select."""

from dataclasses import dataclass

from ...errors import InputError, check_range


@dataclass(frozen=True)
class Selection:
    """The part of a scene that `text` names."""

    text: str
    exclude: str | None = None  # names something similar that is not wanted
    threshold: float = 0.0  # nudges the automatic threshold: -1 selects more, 1 less

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) or not self.text.strip():
            raise InputError('The selection\'s text is empty. Name a thing in the scene, such as "the flower".')
        check_range("threshold", self.threshold, -1, 1)
