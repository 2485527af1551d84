"""The style engine: from a text or an image, and key views of a scene, to painted key views."""

from .painter import Painter

__all__ = ["Painter"]
