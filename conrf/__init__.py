"""Restyle a captured 3D scene from a sentence or a picture. Torch is imported only with the names that need it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import InputError, Notice

if TYPE_CHECKING:
    from .model import ConRF
    from .render.painting import Painting
    from .scene.selection.value import Selection
    from .style import Style

__all__ = ["ConRF", "InputError", "Notice", "Painting", "Selection", "Style"]
_MODULES = {"ConRF": ".model", "Painting": ".render.painting", "Selection": ".scene.selection.value", "Style": ".style"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
