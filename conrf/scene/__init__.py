"""A fitted scene: its field, its orbit, and its volumes of features."""
