"""What is kept between renders, within a limit in bytes."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from threading import Lock
from typing import TypeVar

from cachetools import LRUCache

Value = TypeVar("Value")
SMALL = 20_000  # bytes that a value counts as if it has no `nbytes`


class Shelf:
    """Drops the least recently used values first. Safe to share between threads."""

    def __init__(self, limit: float) -> None:
        self.values: LRUCache = LRUCache(limit, lambda value: getattr(value, "nbytes", SMALL))
        self._lock = Lock()

    def get(self, key: Hashable, make: Callable[[], Value], keep: bool = True) -> Value:
        """The value under `key`. One that is missing is made and, with `keep`, stored."""
        with self._lock:
            if key in self.values:
                return self.values[key]
        value = make()
        if keep:
            with self._lock, suppress(ValueError):  # it is larger than the shelf
                self.values[key] = value
        return value


class Cache:
    """Three shelves, so that bulky things that are quick to make again never push out those that are not."""

    def __init__(self, limit: int) -> None:
        self.scenes = Shelf(0.3 * limit)  # fields and key views, needed only for a new camera or selection
        self.shots = Shelf(0.64 * limit)  # all that a new style needs
        self.paintings = Shelf(0.06 * limit)

    @property
    def nbytes(self) -> float:
        return sum(shelf.values.currsize for shelf in (self.scenes, self.shots, self.paintings))
