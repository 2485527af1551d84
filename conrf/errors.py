"""The one error that users can fix, and the one warning that they should read."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from numbers import Real
from typing import Any


class InputError(ValueError):
    """Bad input. The message is a plain sentence that names the cause and, where there is one, the cure."""


class Notice(UserWarning):
    """The work was done, but not quite as asked: a prompt was cut, or a phrase selected nothing."""


_reader: ContextVar[tuple[Callable[[str], object], set[str]] | None] = ContextVar("reader", default=None)


def check_range(name: str, value: float, low: float, high: float) -> None:
    if not isinstance(value, Real) or not low <= value <= high:
        raise InputError(f"{name[0].upper()}{name[1:]} must be a number from {low} to {high}, not {value!r}.")


@contextmanager
def noticing(report: Callable[[str], object]) -> Iterator[None]:
    """Pass each different Notice of this thread to `report`, once. Other warnings are shown as usual."""
    # The hook stays, because putting the old one back would take it from other threads.
    if getattr(warnings.showwarning, "func", None) is not _show:
        warnings.showwarning = partial(_show, warnings.showwarning)  # type: ignore[assignment]
    warnings.simplefilter("always", Notice)
    token = _reader.set((report, set()))
    try:
        yield
    finally:
        _reader.reset(token)


def _show(usual: Callable[..., None], message: Warning | str, *where: Any) -> None:
    if not isinstance(message, Notice) or (reader := _reader.get()) is None:
        return usual(message, *where)
    report, seen = reader
    if str(message) not in seen:
        seen.add(str(message))
        report(str(message))
