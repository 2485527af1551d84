"""From a folder, zip or video to posed photos. Nothing here imports torch."""

from .photo import Capture, Photo
from .source import open_capture
from .triangulation import triangulate

__all__ = ["Capture", "Photo", "open_capture", "triangulate"]
