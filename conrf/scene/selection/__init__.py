"""Selecting part of a scene by a phrase."""
