"""Making the selection volume from a few photos and the surfaces that they see."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...encoders import Clip
from ...field.radiance import View
from ...options import STANDARD_SIDE
from ...progress import track
from . import segments
from .dino import PATCH, Dino
from .vocabulary import WORDS
from .volume import SelectionVolume, caption
from .windows import Extractor

DINO_SIDE = 1.25 * STANDARD_SIDE
DIMENSIONS = 80
SHARING = 0.07  # the temperature at which segments that DINO finds alike share their CLIP features
SMOOTHING = 3.0


@torch.no_grad()
def build_selection(clip: Clip, photos: Sequence[Tensor], views: Sequence[View], extract: Extractor) -> SelectionVolume:
    """`photos` [3, H, W] and `views` come from the same cameras. Eq. 13's fit becomes an average for each segment."""
    described = [segments.describe(view.places[::2, ::2], view.picture[::2, ::2]) for view in views]
    solid = [view.opacity[::2, ::2] >= min(0.5, view.opacity[::2, ::2].max()) for view in views]
    centres = segments.cluster(np.concatenate([samples[kept] for samples, kept in zip(described, solid, strict=True)]))
    count, dino = len(centres), Dino(clip.device)
    meaning, grouping = torch.zeros(count + 1, 512), torch.zeros(count + 1, 384)  # the last is the empty background
    areas, touching = torch.zeros(count + 1), torch.zeros(count + 1, count + 1)
    for photo, samples, kept in track(list(zip(photos, described, solid, strict=True)), "Learning what things are"):
        labels = torch.from_numpy(np.where(kept, segments.nearest(centres, samples), count)).long()
        for a, b in ((labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1])):
            touching.index_put_((a, b), torch.ones(()), accumulate=True)
        size = [max(round(side * DINO_SIDE / max(photo.shape) / PATCH), 1) * PATCH for side in photo.shape[1:]]
        patches = dino.embed_patches(F.interpolate(photo[None], size, mode="bicubic"))[0].permute(2, 0, 1)
        sparse = labels[::2, ::2]
        for sums, features in ((meaning, extract(clip, photo)), (grouping, patches)):
            spread = F.interpolate(
                features[None].contiguous(memory_format=torch.channels_last), sparse.shape, mode="bilinear"
            )
            sums.index_add_(0, sparse.flatten(), spread[0].permute(1, 2, 0).flatten(0, 1).cpu())
        areas += sparse.flatten().bincount(minlength=count + 1)
    words = clip.embed_texts([caption(word) for word in WORDS]).cpu()
    touching = (touching + touching.T)[:-1, :-1].fill_diagonal_(0)
    return _volume(
        torch.from_numpy(centres),
        F.normalize(meaning[:-1]),
        F.normalize(grouping[:-1]),
        areas[:-1] + 1,
        touching,
        words,
    )


def _volume(
    centres: Tensor, meaning: Tensor, grouping: Tensor, areas: Tensor, touching: Tensor, words: Tensor
) -> SelectionVolume:
    """CLIP's features bleed past outlines, so they are evened out among segments that look alike or adjoin smoothly."""
    grouping = F.normalize(grouping - 0.5 * areas @ grouping / areas.sum())
    kinship, areas = grouping @ grouping.T, areas / areas.mean()
    apart, unlike = (torch.cdist(part, part) for part in centres.split(3, 1))
    apart /= apart[touching > 0].median() + 1e-3 if touching.any() else 1
    touching = touching / (touching.sum(1).mean() + 1e-9)
    likeness = touching * torch.exp(-((unlike / 7) ** 2 + (apart / 2) ** 2) / 2 - 2 * (1 - kinship))
    contact = touching * torch.exp(-((apart / 3) ** 2) / 2)
    shared = torch.softmax(kinship / SHARING - (unlike / 25) ** 2 / 2, 1) @ meaning
    system = torch.diag(areas + SMOOTHING * likeness.sum(1)) - SMOOTHING * likeness
    features = F.normalize(torch.linalg.solve(system, areas[:, None] * shared))
    basis = torch.linalg.eigh(features.T @ features).eigenvectors[:, -DIMENSIONS:].T
    a, b = edges = (contact.triu() > 1e-3).nonzero().T
    parts = centres, areas, features @ basis.T, basis, words, edges, contact[a, b], likeness[a, b]
    return SelectionVolume(*(part.numpy() for part in parts))
