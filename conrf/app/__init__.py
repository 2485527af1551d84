"""The web app: a thin shell on the API.

The `studio` does each `order` as a `job`, which outlives the request that began it. The `page` shows how a visitor's
jobs stand, and the `endpoints` follow them for programs.
"""

from .server import launch

__all__ = ["launch"]
