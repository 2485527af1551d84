"""Gaussian splats: as a capture to fit, and as what a painted scene is exported to."""
