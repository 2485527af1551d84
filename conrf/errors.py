"""The one error that users can fix, and the one warning that they should read."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any


class InputError(ValueError):
    """Bad input. The message is a plain sentence that names the cause and, where there is one, the cure."""


class Notice(UserWarning):
    """The work was done, but not quite as asked: a prompt was cut, or a phrase selected nothing."""


def check_range(name: str, value: float, low: float, high: float) -> None:
    if not isinstance(value, Real) or not low <= value <= high:
        raise InputError(f"{name[0].upper()}{name[1:]} must be a number from {low} to {high}, not {value!r}.")


@contextmanager
def noticing(report: Callable[[str], object]) -> Iterator[None]:
    """Pass each different Notice to `report`, once. Other warnings are shown as usual."""
    seen: set[str] = set()
    usual = warnings.showwarning

    def show(message: Warning | str, *where: Any) -> None:
        if not isinstance(message, Notice):
            usual(message, *where)
        elif str(message) not in seen:
            seen.add(str(message))
            report(str(message))

    with warnings.catch_warnings(action="always", category=Notice):
        warnings.showwarning = show  # type: ignore[assignment]
        yield
