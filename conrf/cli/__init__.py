"""The `conrf` command: a thin shell on the API."""

from .parser import main, run

__all__ = ["main", "run"]
