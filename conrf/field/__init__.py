"""The radiance field: its space, its numbers, and how it is rendered, fitted and stored."""
