"""The style engine: from a text or an image, and key views of a scene, to painted key views."""

from .content import Content
from .painter import Painter
from .value import Style

__all__ = ["Content", "Painter", "Style"]
