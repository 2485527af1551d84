"""Notices as plain sentences, for the command and the app."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .errors import Notice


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
