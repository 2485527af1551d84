"""Restyle a captured 3D scene from a sentence or a picture."""
