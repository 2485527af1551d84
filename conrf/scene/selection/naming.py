"""Which regions a phrase names (Eq. 19, 20).

A region's score is CLIP's log odds of the phrase against a vocabulary of everyday words. Its standing is how far its
logit lies above the scene's mean, which takes out CLIP's bias for the phrase.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from ...encoders import Clip
from .regions import REAL, THING, Regions
from .subject import subject
from .vocabulary import BACKGROUND, EVERYTHING, PLAIN, SUBJECT, WORDS, bare, is_plural, main_noun

SCALE = 100  # from CLIP's cosines to its logits
BLEND = np.array([0.6, 0.4], np.float32)  # of what a region is made of, its stuff, and of it as a whole
SIZE_FAVOUR, SUPPORT_FAVOUR = 0.5, 2.0  # for each e-fold of area, so that a whole beats its parts; for real things
PRESENT, PLAINLY_PRESENT = -3.5, -6.5  # the score at which a thing is there, and a featureless surface
STANDS_OUT, LEAST_SHARE = 3.0, 0.535  # it is also there with this standing, if that is this share of the best word's
KIN_STUFF, KIN_WHOLE = 0.6, 3.5  # how far below the best region one that touches it may score, to be more of it
MATCH = 0.7  # for a plural: the share of the highest standing that makes a match
MOST = 0.6  # a phrase that takes this share of an isolated object names all of it
NUDGE = 2.0  # by how much a threshold of -1 lowers the limits on scores


@dataclass(frozen=True, eq=False)
class Choice:
    pieces: np.ndarray  # bool [P]
    weights: np.ndarray  # [2, V]: of the views' votes
    beyond: bool = False  # whether it takes in what no view sees


def choose(
    regions: Regions, clip: Clip, text: str, exclude: str | None = None, threshold: float = 0, isolated: bool = False
) -> Choice:
    """What `text` names, less what `exclude` names. A lower threshold never takes less, and `exclude` never more."""
    choice, scores = _named(regions, clip, text, threshold, isolated)
    if not exclude:
        return choice
    unwanted, other_scores = _named(regions, clip, exclude, 0, isolated)
    removed, areas = unwanted.pieces, regions.piece_areas * choice.pieces
    if areas @ removed > 0.9 * areas.sum():  # both name the same, so each piece goes to the phrase that suits it
        removed = removed & (other_scores >= scores)
    return Choice(choice.pieces & ~removed, choice.weights, choice.beyond and not unwanted.beyond)


def rivals(clip: Clip, features: np.ndarray) -> np.ndarray:
    """[3, R]: the vocabulary's joint logit for each of `features` [2, R, 512], and the best word's standing."""
    logits = SCALE * features @ _embed(clip, WORDS).T
    return np.vstack([logsumexp(logits, 2), _standing(logits).max(1)]).astype(np.float32)


def _named(regions: Regions, clip: Clip, text: str, threshold: float, isolated: bool) -> tuple[Choice, np.ndarray]:
    """With each piece's score [P]. An `isolated` object is all subject."""
    chosen: list[int] = []
    phrase, scores = bare(text), np.zeros(len(regions.piece_areas))
    inverted = phrase in EVERYTHING + (SUBJECT if isolated else BACKGROUND)
    if len(regions.members) and phrase not in EVERYTHING + SUBJECT + BACKGROUND:
        chosen, scores = _matches(regions, _embed(clip, [phrase])[0], phrase, NUDGE * max(-threshold, 0))
    elif len(regions.members) and phrase not in EVERYTHING and not isolated:
        chosen = subject(regions)
    if isolated and chosen and regions.piece_areas @ regions.union(chosen) > MOST * regions.areas.max():
        chosen, inverted = [], True
    pieces = regions.union(chosen) ^ inverted
    if threshold > 0 and pieces.any():  # give up the pieces that score least, up to half of the area
        areas = regions.piece_areas * pieces
        pieces &= scores >= np.quantile(scores, threshold / 2, weights=areas, method="inverted_cdf")
    return Choice(pieces, regions.weights(chosen)[:: -1 if inverted else 1], inverted), scores


def _matches(regions: Regions, embedding: np.ndarray, phrase: str, slack: float) -> tuple[list[int], np.ndarray]:
    """The best region and those that go with it, or none if the thing is absent; and each piece's score [P]."""
    logits = SCALE * regions.features @ embedding
    (stuff, whole), standing = logits - regions.rivals[:2], _standing(logits)
    scores = regions.on_pieces(stuff)
    parts = regions.share_in(scores)  # which any foreign part pulls down
    merit = BLEND @ [(stuff + parts) / 2, whole]
    merit += SIZE_FAVOUR * np.log(regions.areas) + SUPPORT_FAVOUR * regions.support
    order, real, best = np.argsort(-merit), regions.support > REAL, int(merit.argmax())

    fits = BLEND @ [stuff[best], whole[best]] + slack > (PLAINLY_PRESENT if main_noun(phrase) in PLAIN else PRESENT)
    if not fits and standing[best] + slack / 2 < max(STANDS_OUT, LEAST_SHARE * regions.rivals[2, best]):
        return [], scores

    chosen = [best]
    for give in sorted({0, slack}):  # in this order, a lower threshold only adds
        if is_plural(phrase):
            chosen = _with_others(regions, chosen, standing, give / 2)
        least = parts[best] - KIN_STUFF - give
        kin = real & (parts > least) & (whole > whole[best] - KIN_WHOLE - give)
        chosen = regions.gather(chosen, order[kin[order]], scores - least, touching=True)
    return chosen, scores


def _with_others(regions: Regions, chosen: list[int], standing: np.ndarray, give: float) -> list[int]:
    """Every match of a plural. They go by standing, since by its score a fern is a palm and no plant."""
    first = chosen[0]
    bar = MATCH * standing.max(where=regions.support > THING, initial=standing[first]) - give
    holds_first = regions.share_in(regions.members[first]) * regions.areas > regions.areas[first] / 2
    matches = np.flatnonzero((regions.support > REAL) & (standing > bar) & ~holds_first)
    largest_first = matches[np.argsort(-regions.areas[matches])]
    return regions.gather(chosen, largest_first, regions.on_pieces(standing) - MATCH * bar, touching=False)


def _standing(logits: np.ndarray) -> np.ndarray:
    """[R, ...] from [2, R, ...]."""
    blended = np.tensordot(BLEND, logits, 1)
    return blended - blended.sum(0) / max(len(blended), 1)


def _embed(clip: Clip, phrases: Sequence[str]) -> np.ndarray:
    """[N, 512], of bare phrases. All take the same two forms, since the article alone shifts CLIP's scores."""
    captions = [f"a photo of {article} {phrase}." for phrase in phrases for article in ("a", "the")]
    sums = clip.embed_texts(captions).cpu().numpy().reshape(len(phrases), 2, -1).sum(1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)
