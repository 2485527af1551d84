"""The 3D CLIP selection volume (Eq. 12): a CLIP feature for each segment, and the choice of segments by a phrase."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import torch

from ...encoders import Clip
from . import segments

PEAK = 12  # the segments that a phrase suits best
MAX_RANK = 15  # a phrase is absent if more everyday words than this suit those segments better
SYNONYM, SYNONYM_DISCOUNT = 0.87, 0.6  # a word this like the phrase is less and less its rival
LEAST_RANGE = 0.055  # of similarity between a thing and its surroundings
SCALE = 0.02  # a difference in similarity that decides a segment
TOLERANCE = 0.006  # by which one of several separate things may fall below the others and stay selected
EDGE_COST, NECK_COST = 3.2, 20.0  # of a border between segments of like colour; of one across a selected thing
CUT_STEPS = 250


@dataclass(frozen=True, eq=False)
class SelectionVolume:
    centres: np.ndarray  # [S, 6], see `segments.describe`
    areas: np.ndarray  # [S], 1 on average
    codes: np.ndarray  # [S, D]; a segment's CLIP feature is its code times `basis`
    basis: np.ndarray  # [D, 512]
    words: np.ndarray  # [W, 512]: the vocabulary's embeddings
    edges: np.ndarray  # [2, E]: pairs of segments that touch
    contact: np.ndarray  # [E]: how much they touch
    likeness: np.ndarray  # [E]: how much they touch and look alike

    def segments_at(self, places: np.ndarray, colours: np.ndarray) -> np.ndarray:
        return segments.nearest(self.centres, segments.describe(places, colours))

    def select(self, clip: Clip, text: str, exclude: str | None, nudge: float) -> np.ndarray:
        """bool [S]: the segments that `text` names (Eq. 19, 20), with the threshold found from the scene."""
        nowhere = np.zeros(len(self.areas), bool)
        if not (exclude and exclude.strip()):
            return self._find(clip.embed_texts([caption(text)])[0].cpu().numpy(), nowhere, nudge)
        phrase, other = clip.embed_texts([caption(text), caption(exclude)]).cpu().numpy()
        if (rest := self._find(phrase, self._find(other, nowhere, 0), nudge)).any():
            return rest
        # Both phrases take the same things, so those are split by which of the two suits them better.
        both, preference = self._find(phrase, nowhere, nudge), self.codes @ (self.basis @ (phrase - other))
        middle = np.quantile(preference[both], [0.1, 0.9]).mean() if both.any() else 0
        return self._part_of(both, (preference - middle) / SCALE)

    def _find(self, phrase: np.ndarray, barred: np.ndarray, nudge: float) -> np.ndarray:
        """What the embedding `phrase` names outside the segments `barred`."""
        similarity, rivals = self.codes @ (self.basis @ phrase), self._word_similarities
        contrast = similarity - rivals.mean(1)
        lead = similarity - (rivals - SYNONYM_DISCOUNT * np.maximum(self.words @ phrase - SYNONYM, 0)).max(1)
        shunned = barred | (self._resemblance @ barred.astype(np.float32) > 0.2)
        for _ in range(2):  # what adjoins a thing takes on some of its meaning
            shunned[self.edges[:, shunned[self.edges].any(0)]] = True
        peak = np.argsort(shunned - self._resemblance @ (lead + 1.5 * contrast))[:PEAK]
        if shunned[peak[0]] or (rivals[peak].mean(0) > similarity[peak].mean()).sum() > MAX_RANK * 2**-nudge:
            return np.zeros(len(lead), bool)

        # A segment counts if no everyday word suits it better, and it stands out from the scene as the peak does.
        low = min(np.median(contrast), contrast[peak].mean() - LEAST_RANGE)
        standing = 4 * (contrast - low) / (contrast[peak].mean() - low) - 1.7
        winning = (lead - min(0, lead[peak].mean() - 1.2 * SCALE)) / SCALE
        if np.median(winning) > 0.5 and np.quantile(winning, 0.05) > -2:  # the phrase names the whole scene
            return ~barred
        evidence = np.where(barred, -1, np.minimum(winning, standing) - 1.5 * nudge)
        return self._outline(evidence.clip(-1, 1), lead, nudge) & ~barred

    def _outline(self, evidence: np.ndarray, lead: np.ndarray, nudge: float) -> np.ndarray:
        """Snap the evidence to colour edges, then leave out separate things that the phrase suits less."""
        rough = self._cut(evidence, EDGE_COST * self.likeness)
        vote = self._resemblance @ np.where(rough, np.float32(1), np.float32(-1))
        chosen = self._cut(evidence / 2 + vote - 0.2, EDGE_COST * self.likeness)
        if chosen.sum() < rough.sum() / 3:  # a part that is coloured like its whole
            chosen = rough
        if not chosen.any():
            return evidence > 0.5
        bar = np.average(lead[chosen], weights=self.areas[chosen]) - TOLERANCE * 8**-nudge
        return self._part_of(chosen, (lead - bar) / SCALE)

    def _part_of(self, chosen: np.ndarray, evidence: np.ndarray) -> np.ndarray:
        """Those of the `chosen` things that `evidence` favours. A thing is cut only where it is narrow."""
        return chosen & self._cut(evidence * chosen, NECK_COST * self.contact * chosen[self.edges].all(0))

    def _cut(self, evidence: np.ndarray, costs: np.ndarray) -> np.ndarray:
        """The segments with the most evidence less the costs of their border: a graph cut, by primal-dual steps."""
        (a, b), count = self.edges, len(evidence)
        gain, degree = evidence * self.areas, np.bincount(self.edges.ravel(), minlength=count) + 1
        inside = ahead = (evidence > 0).astype(float)
        flow = np.zeros(len(costs))
        for _ in range(CUT_STEPS):
            flow = np.minimum(np.maximum(flow + 0.5 * (ahead.take(a) - ahead.take(b)), -costs), costs)
            before = inside
            inside = (inside + (gain - np.bincount(a, flow, count) + np.bincount(b, flow, count)) / degree).clip(0, 1)
            ahead = 2 * inside - before
        return inside > 0.5

    @cached_property
    def _word_similarities(self) -> np.ndarray:
        return self.codes @ (self.basis @ self.words.T)

    @cached_property
    def _resemblance(self) -> np.ndarray:
        """[S, S]: each row averages the segments of like colour in the neighbourhood."""
        spacing = (
            np.median(np.linalg.norm(np.subtract(*self.centres[self.edges, :3]), axis=1)) if self.edges.size else 1
        )
        scaled = torch.from_numpy(self.centres / np.array([5 * spacing + 1e-3] * 3 + [6] * 3, np.float32))
        return (scaled @ scaled.T - scaled.square().sum(1) / 2).softmax(1).numpy()

    @property
    def nbytes(self) -> int:
        return 4 * len(self.centres) * (len(self.centres) + len(self.words))

    def encode(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        kinds = {"centres": np.float32, "edges": np.uint16}
        return {f.name: getattr(self, f.name).astype(kinds.get(f.name, np.float16)) for f in fields(self)}, {}

    @classmethod
    def decode(cls, arrays: Mapping[str, np.ndarray], details: Mapping[str, Any]) -> "SelectionVolume":
        return cls(**{f.name: arrays[f.name].astype(np.intp if f.name == "edges" else np.float32) for f in fields(cls)})


def caption(phrase: str) -> str:
    """One form for phrases and for the vocabulary, since the article alone shifts CLIP's scores."""
    return f"a photo of a {re.sub(r'(?i)^(an?|the) +', '', phrase.strip())}."
