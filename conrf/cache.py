"""A cache with a limit on its size in bytes."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from threading import Lock
from typing import Any, Protocol, TypeVar


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


Value = TypeVar("Value", bound=Sized)


class Cache:
    """Drops the least recently used values first. Safe to share between threads."""

    def __init__(self, limit: int) -> None:
        self.limit, self.nbytes = limit, 0
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._lock = Lock()

    def get(self, key: Hashable, make: Callable[[], Value], keep: bool = True) -> Value:
        """The value under `key`. One that is missing is made and, with `keep`, stored."""
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
                return self._entries[key][0]
        value = make()
        with self._lock:
            if keep and key not in self._entries and value.nbytes <= self.limit:
                self._entries[key] = value, value.nbytes
                self.nbytes += value.nbytes
                while self.nbytes > self.limit:
                    self.nbytes -= self._entries.popitem(last=False)[1][1]
        return value
