"""The web app: a thin shell on the API. `page` is what visitors see, and `jobs` is what the model does for them."""

from .server import launch

__all__ = ["launch"]
