"""Which regions a phrase names (Eq. 19, 20). Scores are log odds against a vocabulary of everyday words."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from ...encoders import Clip
from .regions import Regions
from .vocabulary import BACKGROUND, EVERYTHING, GROUPS, PLAIN, SUBJECT, WORDS

SCALE = 100  # from CLIP's cosines to its logits
BLEND = np.float32([0.6, 0.4])  # of what a region is made of, and of it as a whole
SIZE_FAVOUR, SUPPORT_FAVOUR = 0.5, 2.0  # for each e-fold of area, so that a whole beats its parts; for real things
REAL, THING = 0.25, 0.7  # the support of a region that may be real, and of one that surely is
# A thing is there if it scores PRESENT, or stands out by STANDS_OUT and by LEAST_SHARE of what any word does.
PRESENT, STANDS_OUT, LEAST_SHARE = -3.5, 3.0, 0.58
PLAIN_FAVOUR = 3.0
NUDGE = 2.0  # by how much a threshold of -1 lowers the limits
KIN_STUFF, KIN_WHOLE = 0.6, 3.5  # how far below the best region one that touches it may score, to be more of it
MATCH = 0.7  # for a plural: the share of the highest standing that makes a match
PREPOSITIONS = r" (?:of|on|in|at|with|by|under|behind|near|next|that) "


@dataclass(frozen=True, eq=False)
class Choice:
    pieces: np.ndarray  # bool [P]
    weights: np.ndarray  # [V]: of the views' votes
    beyond: bool = False  # whether it takes in what no view sees

    @property
    def nbytes(self) -> int:
        return self.pieces.nbytes


def choose(
    regions: Regions, clip: Clip, text: str, exclude: str | None, threshold: float, isolated: bool = False
) -> Choice:
    """What `text` names, less what `exclude` names. A lower threshold never takes less, and `exclude` never more."""
    choice, scores = _named(regions, clip, text, threshold, isolated)
    if not exclude:
        return choice
    unwanted, other_scores = _named(regions, clip, exclude, 0, isolated)
    removed, areas = unwanted.pieces, regions.piece_areas * choice.pieces
    if (
        areas @ removed > 0.9 * areas.sum()
    ):  # both name the same things, so each goes to the phrase that suits it better
        removed = removed & (other_scores >= scores)
    return Choice(choice.pieces & ~removed, choice.weights, choice.beyond and not unwanted.beyond)


def rivals(clip: Clip, features: np.ndarray) -> np.ndarray:
    """[3, R]: the vocabulary's joint logit for each of `features` [2, R, 512], and how far any word stands out."""
    logits = SCALE * features @ _embed(clip, WORDS).T
    return np.vstack([logsumexp(logits, 2), _standing(logits).max(1)]).astype(np.float32)


def _named(regions: Regions, clip: Clip, text: str, threshold: float, isolated: bool) -> tuple[Choice, np.ndarray]:
    """With each piece's score [P]."""
    phrase = _bare(text).lower()
    if phrase in (*BACKGROUND, *SUBJECT, *EVERYTHING) or not len(regions.members):
        chosen = [] if phrase in EVERYTHING or isolated else _subject(regions)  # an isolated object is all subject
        pieces, outside = (
            regions.members[chosen].any(0),
            phrase in (*EVERYTHING, *(SUBJECT if isolated else BACKGROUND)),
        )
        return Choice(pieces ^ outside, regions.weights(chosen), outside), np.zeros(len(pieces))

    logits, slack = SCALE * regions.features @ _embed(clip, [text])[0], NUDGE * max(-threshold, 0)
    (stuff, whole), standing = logits - regions.rivals[:2], _standing(logits)
    scores = _on_pieces(regions, stuff)
    parts = regions.matrix @ (scores * regions.piece_areas) / regions.areas  # lower for any foreign part
    merit = BLEND @ [(stuff + parts) / 2, whole]
    merit += SIZE_FAVOUR * np.log(regions.areas) + SUPPORT_FAVOUR * regions.support
    order, real = np.argsort(-merit), regions.support > REAL
    best, noun = order[0], re.split(PREPOSITIONS, phrase)[0].split(" ")[-1]

    fit = BLEND @ [stuff[best], whole[best]] + PLAIN_FAVOUR * (noun in PLAIN)
    if fit + slack < PRESENT and standing[best] + slack / 2 < max(STANDS_OUT, LEAST_SHARE * regions.rivals[2, best]):
        return Choice(np.zeros(len(scores), bool), regions.weights([])), scores

    plural = noun in GROUPS or re.search(r"[^su']s$", noun) or re.match("(all|every|both) ", phrase)
    chosen, top = [best], standing.max(where=regions.support > THING, initial=standing[best])
    others = real & (regions.matrix @ (regions.members[best] * regions.piece_areas) < regions.areas[best] / 2)
    for give in sorted({0, slack}):  # in this order, a lower threshold only adds
        if plural:  # against the vocabulary a fern is a palm and no plant, so this goes by what stands out
            bar = MATCH * top - give / 2
            matches = sorted(np.flatnonzero(others & (standing > bar)), key=lambda match: -regions.areas[match])
            chosen = _gather(regions, chosen, matches, _on_pieces(regions, standing) - MATCH * bar, touches=False)
        least = parts[best] - KIN_STUFF - give
        kin = real & (parts > least) & (whole > whole[best] - KIN_WHOLE - give)
        chosen = _gather(regions, chosen, order[kin[order]], scores - least, touches=True)
    pieces = _tidied(regions, regions.members[chosen].any(0))
    if threshold > 0:  # give up the pieces that score least, up to half of the area
        areas = regions.piece_areas * pieces
        pieces &= scores >= np.quantile(scores, threshold / 2, weights=areas, method="inverted_cdf")
    return Choice(pieces, regions.weights(chosen)), scores


def _on_pieces(regions: Regions, scores: np.ndarray) -> np.ndarray:
    """[P] from [R]: a piece scores as the smallest real regions that hold it do."""
    says = regions.support / regions.areas
    return (scores * says) @ regions.matrix / (says @ regions.matrix + 1e-12)


def _gather(
    regions: Regions, chosen: list[int], others: Sequence[int] | np.ndarray, gains: np.ndarray, touches: bool
) -> list[int]:
    """`chosen`, and each of the `others` whose new pieces bring `gains` [P] and, if asked, touch the rest."""
    pieces = regions.members[chosen].any(0)
    for other in (*others, *others):  # one may come to touch the rest only through a later one
        new = regions.members[other] & ~pieces
        areas = regions.piece_areas * new
        is_wanted = areas.sum() > 0.1 * regions.areas[other] and areas @ gains > 0
        if is_wanted and (not touches or new @ (regions.borders @ pieces) > areas.sum() ** 0.5 / 2):
            chosen, pieces = [*chosen, other], pieces | new
    return chosen


def _tidied(regions: Regions, pieces: np.ndarray) -> np.ndarray:
    """With the whole of each small thing that `pieces` [P] mostly cover."""
    areas = pieces * regions.piece_areas
    mostly = (regions.matrix @ areas > regions.areas / 2) & (regions.areas < areas.sum() / 5)
    return pieces | regions.members[mostly & (regions.support > THING)].any(0)


def _subject(regions: Regions) -> list[int]:
    """The thing that most fills the middle of the views without running out of them, and the things beside it."""
    if not len(regions.members):
        return []
    count, height, width = regions.labels.shape
    off_centre = np.hypot(*np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height)))
    rim = np.pad(np.zeros((height - 2, width - 2)), 1, constant_values=1)

    def totals(weights: np.ndarray) -> np.ndarray:
        each = np.broadcast_to(weights, regions.labels.shape).ravel()
        return regions.matrix @ np.bincount(regions.labels.ravel(), each, len(regions.piece_areas))

    central, cut_off = totals(np.exp(-2 * off_centre**2)), totals(rim) / np.sqrt(count * regions.areas)
    first = int((central * regions.support**2 * np.exp(-3 * cut_off)).argmax())
    depths = np.stack([sight.depths for sight in regions.sights]).repeat(2, 1).repeat(2, 2)
    on_first = regions.members[first][regions.labels]
    behind = np.stack(
        [own > np.quantile(own[on], 0.98) if on.any() else ~on for own, on in zip(depths, on_first, strict=True)]
    )
    things, surfaces = (regions.support > THING) & (cut_off < 0.3), (regions.support > THING) & (cut_off > 1)
    in_surface = regions.matrix @ (regions.members[surfaces].any(0) * regions.piece_areas) > regions.areas / 2
    beside = things & ~in_surface & (totals(behind) < regions.areas / 2) & (regions.areas > regions.areas[first] / 30)
    return _gather(regions, [first], np.flatnonzero(beside), np.ones(len(regions.piece_areas)), touches=True)


def _standing(logits: np.ndarray) -> np.ndarray:
    """[R, ...]: how far `logits` [2, R, ...] lie above their mean over the scene, which is a phrase's own bias."""
    blended = np.tensordot(BLEND, logits, 1)
    return blended - blended.sum(0) / max(len(blended), 1)


def _embed(clip: Clip, phrases: Sequence[str]) -> np.ndarray:
    """[N, 512]. Phrases and the vocabulary take the same forms, since the article alone shifts CLIP's scores."""
    captions = [f"a photo of {article} {_bare(phrase)}." for phrase in phrases for article in ("a", "the")]
    sums = clip.embed_texts(captions).cpu().numpy().reshape(len(phrases), 2, -1).sum(1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def _bare(phrase: str) -> str:
    return re.sub(r"(?i)^(an?|the) ", "", " ".join(phrase.split())).rstrip(".!")
