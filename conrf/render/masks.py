"""What a selection covers in the key views."""

import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..camera import Camera
from ..encoders import Clip
from ..errors import Notice
from ..field.radiance import View
from ..scene.file import Scene
from ..scene.selection.build import build_selection
from ..scene.selection.value import Selection
from ..scene.selection.windows import patch_features

Keep = Callable[[Hashable, Callable[[], Any]], Any]  # the scene's cache: a name, and how to make what is missing


def key_masks(
    scene: Scene, cameras: Sequence[Camera], views: Sequence[View], selection: Selection, clip: Clip, keep: Keep
) -> Tensor:
    """[K, 1, H, W] in 0..1, on the CPU, for the key `views` that `cameras` see."""
    photos = [torch.from_numpy(view.picture).permute(2, 0, 1).to(clip.device) for view in views]
    volume = scene.selection or keep("volume", lambda: build_selection(clip, photos, views, patch_features))
    opacity = torch.from_numpy(np.stack([view.opacity for view in views]))[:, None]
    chosen = keep(selection, lambda: volume.select(clip, selection.text, selection.exclude, selection.threshold))
    if not chosen.any():
        warnings.warn(f'Nothing in this scene looks like "{selection.text}".', Notice, stacklevel=2)
        return torch.zeros_like(opacity)
    labels = keep("segments", lambda: np.stack([volume.segments_at(view.places, view.picture) for view in views]))
    return _smoothed(torch.from_numpy(chosen.astype(np.float32).take(labels))[:, None], opacity)


def _smoothed(mask: Tensor, opacity: Tensor) -> Tensor:
    """A mask without specks, and with edges a pixel soft. It is continued into an empty background."""
    taps = (1, 3, 5, 6, 5, 3, 1)
    both = F.pad(torch.cat([mask * opacity, opacity], 1), [3] * 4, "replicate")
    for axis in (2, 3):
        source, both = both, both.narrow(axis, 0, mask.shape[axis]) * taps[0]
        for i in range(1, len(taps)):
            both.add_(source.narrow(axis, i, mask.shape[axis]), alpha=taps[i])
    return (both[:, :1] / both[:, 1:].clamp(min=1e-6)).sub_(0.5).mul_(3).add_(0.5).clamp_(0, 1)
