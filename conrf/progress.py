"""Progress of long work: a bar on standard error, or calls to a listener, which cancels the work by raising."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
Listener = Callable[[str, float], None]  # what is being done, and the share of it that is finished

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_latest: ContextVar[tuple[str, float]] = ContextVar("latest", default=("", 0))


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send this thread's progress to `listener` in place of the bars."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def track(items: Collection[Item], label: str) -> Iterator[Item]:
    """Yield `items`, reporting progress. Work that ends within a second draws no bar."""
    listener = _listener.get()
    if listener is None:
        yield from tqdm(items, desc=label, delay=1, leave=False, disable=None)
        return
    for done, item in enumerate(items):
        _latest.set((label, done / len(items)))
        pulse()
        yield item


def pulse() -> None:
    """Repeat the latest report, so that the listener can cancel during one long step."""
    if listener := _listener.get():
        listener(*_latest.get())
