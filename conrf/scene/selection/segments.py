"""Small pieces of a scene's surface, each of one place and one colour: the cells of the selection volume."""

from typing import Any

import numpy as np

from ...field.simd import (
    LANE_NUMBERS,
    LANES,
    aligned_zeros,
    if_positive,
    in_parallel,
    item,
    kernel,
    load,
    smaller,
    splat,
    store,
)

COUNT = 2048
COLOUR_PIXELS = 110.0  # how many pixels apart black and white count as
OPPONENTS = COLOUR_PIXELS * np.array([[0.33, 0.34, 0.33], [0.7, -0.7, 0], [0.35, 0.35, -0.7]], np.float32)
ROUNDS = 8


def describe(places: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """[..., 6]: surface points [..., 3] and their colours [..., 3], in the space in which segments are compact."""
    return np.concatenate([places, np.sqrt(colours) @ OPPONENTS.T], -1, dtype=np.float32)


def cluster(samples: np.ndarray) -> np.ndarray:
    """Centres [S, 6] of `samples` [N, 6], by k-means."""
    rng = np.random.default_rng(0)
    samples = samples[rng.permutation(len(samples))[: 100 * COUNT]]
    centres = samples[: max(min(COUNT, len(samples) // 20), 1)]
    for _ in range(ROUNDS):
        labels = nearest(centres, samples)
        counts = np.bincount(labels)
        sums = np.stack([np.bincount(labels, column) for column in samples.T], 1)
        centres = (sums[counts > 0] / counts[counts > 0, None]).astype(np.float32)
    return centres


def nearest(centres: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """The segment [...] of each of `samples` [..., 6]."""
    padded = np.pad(centres, [(0, -len(centres) % LANES), (0, 0)], constant_values=1e5)
    terms = np.column_stack([-2 * padded, np.square(padded).sum(1)])  # of the squared distance
    blocks = aligned_zeros(len(padded) // LANES, 7, LANES)
    blocks[:] = terms.reshape(-1, LANES, 7).transpose(0, 2, 1)
    flat = np.ascontiguousarray(samples.reshape(-1, 6))
    labels = np.empty(len(flat), np.int32)
    in_parallel(lambda _, span: _nearest(blocks, flat[span], aligned_zeros(2 * LANES), labels[span]), len(flat))
    return labels.reshape(samples.shape[:-1])


@kernel
def _nearest(blocks: Any, samples: Any, scratch: Any, labels: Any) -> None:
    for n in range(len(samples)):
        least, which, numbers = splat(1e30), splat(0), load(LANE_NUMBERS, 0)
        for at in range(0, blocks.size, 7 * LANES):
            distance = load(blocks, at + 6 * LANES)
            for i in range(6):
                distance += load(blocks, at + i * LANES) * item(samples, 6 * n + i)
            least, which = smaller(least, distance), if_positive(least - distance, numbers, which)
            numbers += LANES
        store(scratch, 0, least)
        store(scratch, LANES, which)
        best = 0
        for lane in range(1, LANES):
            best = lane if item(scratch, lane) < item(scratch, best) else best
        labels[n] = item(scratch, LANES + best)
