"""Large frames: a painting enlarged with the fine detail of its style's own picture."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor

MOST_ZOOM = 4  # of an original against its swatch


def original_of(picture: Image.Image, swatch: Tensor) -> Tensor | None:
    """The `picture` that `swatch` was reduced from, as uint8 [1, 3, h, w], if it has more to show."""
    height, width = swatch.shape[-2:]
    zoom = min(picture.width / width, picture.height / height, MOST_ZOOM)
    if zoom < 1.5:
        return None
    reduced = picture.resize((round(width * zoom), round(height * zoom)), Image.Resampling.LANCZOS, reducing_gap=2)
    return torch.from_numpy(np.array(reduced)).permute(2, 0, 1)[None]
