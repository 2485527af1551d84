"""Joining the views' outlines into 3D regions. Two outlines match if they agree on what both of their views see."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...field.radiance import View
from .proposals import Proposals, distinct
from .sight import Sight, overlaps

MATCH = 0.5  # the least IoU of an outline with the region that it joins
UNSHARED = 0.1  # the share of an outline's area that counts against any match, so that a sliver cannot make one
SAME = 0.75  # the IoU above which two regions are one
LEAST_AREA = 100  # pixels, in all views together
MOST_REGIONS = 300


class Joined(NamedTuple):
    labels: np.ndarray  # [V, H, W]: each pixel's piece, numbered through all views
    members: np.ndarray  # bool [R, P]: each region's pieces
    outlined: np.ndarray  # bool [R, V]: the views in which SAM found the region
    support: np.ndarray  # [R] in 0..1: how well the views that see a region agree on it. Real things are above 0.7


def join(views: Sequence[View], sights: Sequence[Sight], proposals: Sequence[Proposals]) -> Joined:
    counts = [own.members.shape[1] for own in proposals]
    labels = np.stack([own.labels + first for own, first in zip(proposals, np.cumsum([0, *counts]), strict=False)])
    areas = np.bincount(labels.ravel(), minlength=sum(counts)).astype(np.float32)
    piece_views = np.repeat(np.eye(len(views), dtype=np.float32), counts, 0)  # [P, V]
    links = sparse.vstack(
        [overlaps(sights, labels, *own) for own in zip(views, (p.labels for p in proposals), strict=True)]
    )
    links = ((links + links.T) / 2).tocsr()  # [P, P]: the pixels that two pieces share

    outlines = sparse.block_diag([own.members for own in proposals], "csr", np.float32)  # [N, P]
    view_of = np.repeat(np.arange(len(views)), [len(own.members) for own in proposals])
    sizes, reach = outlines @ areas, (outlines @ links).toarray()  # [N, P]: an outline, as it falls on every piece
    shared, seen = outlines @ reach.T, (reach @ piece_views)[:, view_of]
    groups = _groups(shared, seen + seen.T - shared, sizes, view_of)  # [R, N]

    # A piece belongs to a region if most of what the region's views see of it lies inside their outlines.
    outlined, inside = groups @ np.eye(len(views), dtype=np.float32)[view_of], groups @ reach
    members = 2 * inside > outlined @ (links @ piece_views).T
    member_areas = members * areas
    agreed = (outlines @ member_areas.T).T
    agreement = groups * (agreed / (sizes + (member_areas @ piece_views)[:, view_of] - agreed))
    witnesses = np.maximum(outlined, np.minimum(2 * inside @ piece_views / (groups @ sizes)[:, None], 1))
    support = agreement.sum(1) / (witnesses.sum(1) + 1)

    confidence = groups @ np.concatenate([own.confidence for own in proposals]) / outlined.sum(1)
    kept = distinct(members, areas, -support - confidence / 2, SAME)
    kept = [index for index in kept if member_areas[index].sum() >= LEAST_AREA][:MOST_REGIONS]
    return Joined(labels, members[kept], outlined[kept] > 0, support[kept].astype(np.float32))


def _groups(shared: np.ndarray, union: np.ndarray, sizes: np.ndarray, view_of: np.ndarray) -> sparse.csr_array:
    """[R, N]: from each outline, the group that grows by taking the best match, one outline a view.

    A match is with the whole group so far, which thus reaches round to the far side of a thing.
    """
    groups = np.eye(len(sizes), dtype=bool)
    for seed, group in enumerate(groups):
        common, either, free = shared[seed], union[seed] + UNSHARED * sizes, view_of != view_of[seed]
        while (matches := common / either * free).max() >= MATCH:
            best = matches.argmax()
            group[best] = True
            common, either, free = common + shared[best], either + union[best], free & (view_of != view_of[best])
    firsts = {group.tobytes(): index for index, group in enumerate(groups)}
    return sparse.csr_array(groups[list(firsts.values())], dtype=np.float32)
