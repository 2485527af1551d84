"""The one error that users can fix, and the one warning that they should read."""

from numbers import Real


class InputError(ValueError):
    """Bad input. The message is a plain sentence that names the cause and, where there is one, the cure."""


class Notice(UserWarning):
    """The work was done, but not quite as asked: a prompt was cut, or a phrase selected nothing."""


def check_range(name: str, value: float, low: float, high: float) -> None:
    if not isinstance(value, Real) or not low <= value <= high:
        raise InputError(f"{name[0].upper()}{name[1:]} must be a number from {low} to {high}, not {value!r}.")
