"""What CLIP should see in a crop: the style's texts, something of the scene, and no people or lettering."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from .guide import Guide

TEMPLATES = ("{}", "a picture of {}", "a close-up of {}", "{} texture", "in the style of {}")
PHOTO = "a photo"
# CLIP's cheapest way to show a painter, a film or a brand is a face, or the name written out.
PEOPLE = ("a face", "a portrait of a woman", "a portrait of a man", "eyes", "a person", "a human figure", "a character")
LETTERING = ("text and letters", "a signature", "handwriting", "a logo", "a caption with words")
HARMLESS = ("a texture", "a pattern", "a landscape", "a still life", "an abstract painting", "a room", "an object")
OWN_PEOPLE = ("a face with eyes, {}", "a character, {}", "people, {}")
OWN_HARMLESS = ("a texture, {}", "an empty place, {}", "a still life, {}")
UNLIKE_PHOTO, UNLIKE_STRAYS, LIKE_SCENE = 0.2, 0.15, 0.24  # the parts of the target, beside the texts' 1
LEAST_AVERSION = 0.1  # the target points at least this far away from people, and from lettering
STRAY_WEIGHT, STRAY_MARGIN, SHARPNESS = 1.5, 1.0, 100  # the margin is in logits, which are SHARPNESS times cosines


class Goal:
    def __init__(self, guide: Guide, prompts: Sequence[tuple[str, float]]) -> None:
        def filled(templates: Sequence[str]) -> Tensor:
            """[N, 512]: each template, with the texts in their shares."""
            each = [share * guide.embed_texts([form.format(text) for form in templates]) for text, share in prompts]
            return F.normalize(torch.stack(each).sum(dim=0), dim=1)

        self.guide = guide
        (self.photo,), people, lettering, harmless = map(guide.embed_texts, ([PHOTO], PEOPLE, LETTERING, HARMLESS))
        self.contests = (people, harmless), (lettering, harmless), (filled(OWN_PEOPLE), filled(OWN_HARMLESS))
        unwanted = UNLIKE_PHOTO * self.photo + UNLIKE_STRAYS * (people[0] + lettering[0])
        self.target = F.normalize(F.normalize(filled(TEMPLATES).sum(dim=0), dim=0) - unwanted, dim=0)
        for strays in (people, lettering):
            towards = F.normalize(strays.mean(dim=0) - harmless.mean(dim=0), dim=0)
            self.target -= (self.target @ towards + LEAST_AVERSION).relu() * towards

    def loss(self, crops: Tensor, scene: Tensor) -> Tensor:
        """For `crops` [N, 3, S, S], and the embeddings `scene` [N, 512] of the plain render about there.

        A crop is penalized only as far as CLIP would sooner call it a stray than something harmless.
        """
        seen = self.guide.embed_crops(crops)

        def logit(kind: Tensor) -> Tensor:
            return (SHARPNESS * seen @ kind.T).logsumexp(dim=1)

        target = self.target + LIKE_SCENE * (scene - (scene @ self.photo)[:, None] * self.photo)
        leads = torch.stack([logit(strays) - logit(harmless) for strays, harmless in self.contests])
        penalty = F.softplus(leads + STRAY_MARGIN).sum(dim=0) / SHARPNESS
        return (STRAY_WEIGHT * penalty - (seen * target).sum(dim=1)).mean()
