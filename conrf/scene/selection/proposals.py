"""Everything that SAM outlines in one view, and the pieces into which those outlines cut it."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from ...field.radiance import View
from .sam import LOGITS_SIDE, Outliner

POINTS = 100  # at most, in one view
LEAST_ROOM = 9  # pixels around a point, below which the view is done
BARE_FAVOUR = 3  # how much more room counts where nothing is outlined yet, which is where small things are
SURE = 0.7  # the IoU that SAM must expect of an outline that steers the next points
SAME = 0.9  # the IoU above which two outlines are one
LEAST_PIECE = 32  # pixels


@dataclass(frozen=True, eq=False)
class Proposals:
    labels: np.ndarray  # [H, W]: each pixel's piece
    members: np.ndarray  # bool [N, P]: each outline's pieces
    confidence: np.ndarray  # [N]: the IoU that SAM expects


def propose(view: View, device: torch.device) -> Proposals:
    """SAM's doubtful outlines are kept too: whole things are among them, and other views will bear them out."""
    solid, outliner = view.opacity > 0.5, Outliner.see(view.picture, device)
    logits, confidence = _probe(outliner, solid)
    kept = distinct((logits > 0).flatten(1).numpy(), np.float32(1), -confidence.numpy(), SAME)
    labels, members = cut(outliner.masks(logits[kept]) & solid, solid)
    return Proposals(labels, members[members.any(1)], confidence.numpy()[kept][members.any(1)])


def distinct(sets: np.ndarray, areas: np.ndarray | np.floating, ranks: np.ndarray, same: float) -> list[int]:
    """Which of the `sets`, bool [N, P], have no IoU above `same` with one of a lower rank. They come in order."""
    shared = (sets * areas) @ sets.T.astype(np.float32)
    alike = shared > same * (shared.diagonal() + shared.diagonal()[:, None] - shared)
    kept: list[int] = []
    for index in np.argsort(ranks, kind="stable"):
        if not alike[index, kept].any():
            kept.append(int(index))
    return kept


def cut(masks: np.ndarray, solid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Labels [H, W] of pieces that no mask [N, H, W] crosses, but for slivers, and each mask's pieces, bool [N, P]."""
    labels, pixels = solid.ravel().astype(np.int32), [np.flatnonzero(mask) for mask in masks]
    sizes = np.bincount(labels)
    for own in pixels:
        inside = np.bincount(labels[own], minlength=len(sizes))
        crossed, renamed = np.flatnonzero(np.minimum(inside, sizes - inside) >= LEAST_PIECE), np.arange(len(sizes))
        renamed[crossed] = len(sizes) + np.arange(len(crossed))
        labels[own] = renamed[labels[own]]
        sizes[crossed] -= inside[crossed]
        sizes = np.append(sizes, inside[crossed])
    members = [2 * np.bincount(labels[own], minlength=len(sizes)) > sizes for own in pixels]
    return labels.reshape(solid.shape), np.array(members, bool).reshape(len(masks), len(sizes))


def _probe(outliner: Outliner, solid: np.ndarray) -> tuple[Tensor, Tensor]:
    """Logits [N, h, w] and confidences [N]. Each point goes where there is most room between outlines and points."""
    free = F.interpolate(torch.from_numpy(solid).float()[None, None], LOGITS_SIDE)[0, 0].numpy() > 0
    free[[0, -1]] = free[:, [0, -1]] = False
    bare = np.ones_like(free)
    answers: list = []
    for _ in range(POINTS):
        room = ndimage.distance_transform_edt(free, np.divide(solid.shape, LOGITS_SIDE))
        room[bare] *= BARE_FAVOUR
        if answers and room.max() < LEAST_ROOM:
            break
        row, column = divmod(int(room.argmax()), LOGITS_SIDE)
        free[row, column] = False
        logits, confidence = outliner.outline([((column + 0.5) / LOGITS_SIDE, (row + 0.5) / LOGITS_SIDE, True)])
        answers.append((logits, confidence))
        for mask in (logits[confidence > SURE] > 0).numpy():
            free &= ndimage.binary_erosion(mask) | ~mask
            if mask.mean() < 0.5:
                bare &= ~mask
    return torch.cat([logits for logits, _ in answers]), torch.cat([confidence for _, confidence in answers])
