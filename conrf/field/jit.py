"""How kernels are compiled by numba, and cached on disk so that they are never stale.

Numba checks only the file that defines a kernel. Here the cache also depends on the files of the functions that a
kernel inlines, and on the values of the constants that they read. Where no folder is writable, nothing is cached.
"""

import hashlib
import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from types import CodeType, ModuleType
from typing import Any

import numpy as np
from numba import njit
from numba.core.caching import FunctionCache

OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "_nrt": False}
INLINE: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True}
PACKAGE = __name__.partition(".")[0]


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It releases the GIL, and cannot allocate."""
    compiled = njit(nogil=True, **OPTIONS)(note_source(function))
    with suppress(RuntimeError):  # no folder is writable
        compiled._cache = _Cache(function)
    return compiled


def inline(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return njit(**OPTIONS, **INLINE)(note_source(function))


def note_source(function: Callable[..., Any]) -> Callable[..., Any]:
    """Read the function's file now, as it is imported: it may have been replaced by the time that a kernel compiles."""
    _digest(function.__code__.co_filename)
    return function


class _Cache(FunctionCache):
    def _index_key(self, signature: Any, codegen: Any) -> Any:
        own = {_digest(__file__), *_ingredients(self._py_func)}
        return super()._index_key(signature, codegen), hashlib.sha256(repr(sorted(own)).encode()).hexdigest()


def _ingredients(function: Any) -> Iterator[str]:
    """The source files and the constants that a function's machine code is made from."""
    yield _digest(function.__code__.co_filename)
    yield repr(function.__defaults__)
    names, scopes = set(_names(function.__code__)), [function.__globals__]
    for scope in scopes:
        for name in names & scope.keys():
            value = scope[name]
            if isinstance(value, ModuleType):
                if value.__name__.startswith(PACKAGE) and not any(vars(value) is known for known in scopes):
                    scopes.append(vars(value))
            elif isinstance(value, int | float | tuple | np.generic | np.ndarray):
                yield f"{name} = {value.tolist() if isinstance(value, np.ndarray) else value!r}"
            elif inspect.isfunction(inner := getattr(value, "__wrapped__", None)) and inner is not function:
                yield from _ingredients(inner)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


@cache
def _digest(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


note_source(kernel)
