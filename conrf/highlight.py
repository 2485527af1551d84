"""A selection, shown over the scene."""

import numpy as np


def highlight(frame: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """`frame` [H, W, 3] with what `mask` [H, W] selects outlined, and the rest dark and grey."""
    mask = mask[..., None]
    shown = mask * frame + (1 - mask) * (0.3 * frame.mean(axis=2, keepdims=True) + (12, 14, 24))
    edge = np.hypot(*np.gradient(mask, axis=(0, 1))).clip(0, 0.4) / 0.4
    return (shown + edge * ((255, 214, 64) - shown)).round().astype(np.uint8)
