"""What CLIP should see in a crop: the style's texts, a little of the scene, and no people or lettering."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .guide import Guide

TEMPLATES = ("{}", "a picture of {}", "a close-up of {}", "{} texture", "in the style of {}")
PHOTO = "a photo"
# CLIP's cheapest way to show a painter, a film or a brand is a face or the written name.
STRAYS = (
    ("a face", "a portrait of a woman", "a portrait of a man", "eyes", "a person", "a human figure", "a character"),
    ("text and letters", "a signature", "handwriting", "a logo", "a caption with words"),
)
HARMLESS = ("a texture", "a pattern", "a landscape", "a still life", "an abstract painting", "a room", "plants")
UNLIKE_PHOTO, UNLIKE_STRAYS, LIKE_SCENE = 0.2, 0.15, 0.15  # the parts of the target, beside the texts' 1
LEAST_AVERSION = 0.1  # the target points at least this far away from each kind of stray
STRAY_WEIGHT, STRAY_MARGIN, SHARPNESS = 1.5, 1.0, 100  # the margin is in logits, which are SHARPNESS times cosines


class Goal:
    def __init__(self, guide: Guide, prompts: tuple[tuple[str, float], ...]) -> None:
        groups = ((PHOTO,), HARMLESS, *STRAYS)
        fixed = guide.embed_texts([text for group in groups for text in group])
        (self.photo,), self.harmless, *self.strays = fixed.split([len(group) for group in groups])
        texts = [share * guide.embed_texts([t.format(text) for t in TEMPLATES]).mean(dim=0) for text, share in prompts]
        target = F.normalize(torch.stack(texts).sum(dim=0), dim=0) - UNLIKE_PHOTO * self.photo
        target = F.normalize(target - UNLIKE_STRAYS * sum(kind[0] for kind in self.strays), dim=0)
        for kind in self.strays:
            towards = F.normalize(kind.mean(dim=0) - self.harmless.mean(dim=0), dim=0)
            target = target - (target @ towards + LEAST_AVERSION).relu() * towards
        self.target = target

    def loss(self, seen: Tensor, scene: Tensor) -> Tensor:
        """For the embeddings `seen` [N, 512] of crops of a view, whose plain render embeds as `scene` [512]."""
        target = self.target + LIKE_SCENE * (scene - (scene @ self.photo) * self.photo)
        harmless, *strays = ((SHARPNESS * seen @ kind.T).logsumexp(dim=1) for kind in (self.harmless, *self.strays))
        penalty = F.softplus(torch.stack(strays) - harmless + STRAY_MARGIN).sum(dim=0) / SHARPNESS
        return (STRAY_WEIGHT * penalty - seen @ target).mean()
