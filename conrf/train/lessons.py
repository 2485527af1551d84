"""What the mapper learns from: images with their measured statistics, and prompts with those of suitable swatches."""

import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..encoders import Clip
from ..progress import track
from ..style.mapper import PALETTE_UNIT, Description, Mapper, chance_of
from ..style.palette import palette_of
from ..style.pixels import LUMA, luminance, seeded
from .marks import ramp, rgb
from .media import MEDIA
from .palettes import HINTS, LIKENESSES, LOOKS
from .prompts import (
    ART,
    COLOUR_TEMPLATES,
    COLOURLESS_MEDIA,
    COLOURS,
    MATERIAL_TEMPLATES,
    MORE_MEDIA,
    OTHER_SUBJECTS,
    QUALITIES,
    SENTENCES,
    TEMPLATES,
    THINGS,
)
from .swatches import NAMES, as_image

NEIGHBOURS = 5
NUMBERS = {medium.__name__: i for i, medium in enumerate(MEDIA)}  # of the media's swatches
ARTS, OTHERS = ([name.strip() for name in names.split(",")] for names in (ART, OTHER_SUBJECTS))
SUBJECTS = ARTS + OTHERS


class Label(NamedTuple):
    text: str
    swatch: int
    palette: Tensor
    amounts: tuple[float, ...]  # as in Style: strokes, own colours, smooth and match


class Lessons(NamedTuple):
    inputs: Tensor  # [N, 512] centred embeddings
    targets: Description

    def blended(self, rounds: int) -> "Lessons":
        """These lessons, followed by `rounds` blends of each with some other."""
        count, generator = len(self.inputs), seeded()
        own = torch.arange(count).repeat(rounds + 1)
        other, amounts = torch.randint(count, own.shape, generator=generator), torch.rand(len(own), generator=generator)
        amounts[:count] = 0

        def blend(x: Tensor) -> Tensor:
            return x[own].lerp(x[other], amounts.view(-1, *[1] * (x.ndim - 1)) / 2)

        return Lessons(F.normalize(blend(self.inputs), dim=1), Description(*map(blend, self.targets)))


def style_feature_loss(mapper: Mapper, lessons: Lessons, count: int) -> Tensor:
    """Eq. 10 on a random batch, extended to correlations, the palette, the choice of swatch and the amounts."""
    chosen = torch.randint(len(lessons.inputs), (count,))
    inputs, device = lessons.inputs[chosen], mapper.centres.device
    noisy = F.normalize(inputs + 0.035 * torch.rand(count, 1) * torch.randn_like(inputs), dim=1)
    found, wanted = mapper(noisy.to(device)), Description(*(part[chosen].to(device) for part in lessons.targets))
    return (
        F.mse_loss(found.mean, wanted.mean)
        + F.mse_loss(found.root, wanted.root) * found.root.shape[-1]
        + 4 * F.smooth_l1_loss(found.palette / PALETTE_UNIT, wanted.palette / PALETTE_UNIT, beta=0.3)
        + F.cross_entropy(found.scores, wanted.scores.softmax(dim=1)) / 2
        + 4 * F.binary_cross_entropy_with_logits(found.amounts, chance_of(wanted.amounts))
    )


def embed_prompts(texts: Sequence[str], clip: Clip) -> Tensor:
    order = torch.tensor([len(text) for text in texts]).argsort()  # batches of like length waste no positions
    batches = [
        clip.embed_texts([texts[i] for i in batch]).cpu() for batch in track(order.split(64), "Embedding prompts")
    ]
    return torch.cat(batches)[order.argsort()]


def embed_subjects(clip: Clip, seed: int) -> Tensor:
    """[subjects, 3, 512]: three wordings of each of SUBJECTS."""
    chance = random.Random(seed)
    texts = [text for subject in SUBJECTS for text in _wordings(subject, 3, chance)]
    return embed_prompts(texts, clip).unflatten(0, (len(SUBJECTS), -1))


def labelled_prompts(swatches: Sequence[Tensor], chance: random.Random) -> list[Label]:
    """Prompts whose swatch, palette and amounts are known. A name in `palettes` takes only its label from there."""
    named = list(_named_palettes(chance))
    taken = {label.text.lower() for label in named}
    return named + [label for label in _media_and_colours(swatches, chance, taken) if label.text.lower() not in taken]


def _named_palettes(chance: random.Random) -> Iterator[Label]:
    for table, smooth, match in ((LOOKS, 1, 1), (LIKENESSES, 0, 1), (HINTS, 0, 0)):
        for line in table.strip().splitlines():
            names, (medium, *words) = line.split(": ")[0].split(", "), line.split(": ")[1].split()
            own = float(words.pop()) if "." in words[-1] or words[-1] == "1" else 0
            palette, amounts = _palette(" ".join(f"#{word}" for word in words)), (1 - smooth, own, smooth, match)
            for name in names:
                texts = [*_wordings(name, 3, chance), chance.choice(_sentences(name, chance))]
                texts += [f"a photo, {name}", f"a {name} scene"] if smooth else []
                texts += [] if smooth else [text.format(name) for text in chance.sample(MATERIAL_TEMPLATES, 2)]
                yield from (Label(text, NUMBERS[medium], palette, amounts) for text in texts)
                if medium == "smooth":  # a medium in this light
                    i = chance.randrange(NUMBERS["cartoon"])
                    yield Label(f"{chance.choice(NAMES[i])} of {name}", i, palette, (1, min(own, 0.5), 0, 1))


def _media_and_colours(swatches: Sequence[Tensor], chance: random.Random, taken: set[str]) -> Iterator[Label]:
    drawn, graded, plain = (1, 0, 0, 1), (0, 0, 1, 1), NUMBERS["smooth"]
    for medium, i in NUMBERS.items():
        own, kept = palette_of(swatches[i]), (1, float(medium in COLOURLESS_MEDIA.split(", ")), 0, 1)
        for name in NAMES[i] + (MORE_MEDIA[medium].split(", ") if medium in MORE_MEDIA else []):
            if name.lower() not in taken:
                yield from (Label(text, i, own, kept) for text in _wordings(name, 6, chance) + _sentences(name, chance))
            for colour in chance.sample(list(COLOURS), 6):
                text = chance.choice(("{} {}", "a {} {}", "{1} in {0}")).format(colour, name)
                yield Label(text, i, _tinted(swatches[i], [colour]), drawn)
    for colour in (colour for colour in COLOURS if not any(colour in names for names in NAMES)):
        for text in COLOUR_TEMPLATES:
            yield Label(text.format(colour), plain, _tinted(swatches[plain], [colour]), graded)
        for other in chance.sample(list(COLOURS), 5):
            yield Label(f"{colour} and {other}", plain, _tinted(swatches[plain], [colour, other]), graded)
    for i, names in enumerate(NAMES[len(MEDIA) :], len(MEDIA)):
        palette = palette_of(swatches[i])
        for theme in (theme for theme in names if theme.lower() not in taken):
            texts = _wordings(theme, 4, chance) + _sentences(theme, chance)[:2]
            yield from (Label(text, i, palette, drawn) for text in texts)
            for j in chance.sample(range(NUMBERS["cartoon"]), 2):
                yield Label(f"{theme} {chance.choice(NAMES[j])}", j, palette, drawn)


def affinities(texts: Tensor, images: Tensor) -> Tensor:
    """How well each text suits each image [T, N], in deviations, so that no image is a hub that suits them all."""
    similarity = (texts - texts.mean(dim=0)) @ (images - images.mean(dim=0)).T
    return similarity / (similarity.std(dim=0) * similarity.std(dim=1, keepdim=True)).sqrt().clamp(min=1e-6)


def retrieve_palettes(scores: Tensor, palettes: Tensor) -> Tensor:
    """For each row of `scores` [T, N], the mean of those of the best `palettes` [N, 8, 7] that agree."""
    best = palettes[scores.topk(min(2 * NEIGHBOURS, len(palettes))).indices]
    disagreement = torch.cdist(best.flatten(2), best.flatten(2)).mean(dim=2) * torch.linspace(1, 1.5, best.shape[1])
    agreed = best[torch.arange(len(best))[:, None], disagreement.topk(NEIGHBOURS, largest=False).indices].mean(dim=1)
    return agreed * torch.tensor([1] + [1.3] * 6)  # averaging dulls the chroma


def _wordings(name: str, count: int, chance: random.Random) -> list[str]:
    return [template.format(name) for template in (TEMPLATES[0], *chance.sample(TEMPLATES[1:], count - 1))]


def _sentences(name: str, chance: random.Random) -> list[str]:
    """Longer prompts with no colour in them, without which the mapper takes any extra word for a colour."""
    return [
        text.format(*(chance.choice(words.split(", ")) for words in (QUALITIES, THINGS)), name) for text in SENTENCES
    ]


def _palette(colours: str) -> Tensor:
    """Of a picture that runs through `colours`, shaded a little, so that neighbours in tone meet."""
    generator = np.random.default_rng(0)
    shading = generator.normal(1, 0.1, (128, 128, 1))
    return palette_of(as_image(shading * ramp(generator.beta(1.3, 1.3, (128, 128)), colours)))


def _tinted(swatch: Tensor, names: list[str]) -> Tensor:
    """The palette of `swatch` with its middle tones in the named colours."""
    tones = luminance(swatch)[0, 0, ::3, ::3].numpy()
    colours = sorted(rgb(" ".join(COLOURS[name] for name in names)), key=lambda colour: colour @ LUMA)
    usual = np.quantile(tones, (np.arange(len(colours)) + 0.5) / len(colours))
    knots = np.interp(0.6 * usual + 0.4 * (np.array(colours) @ LUMA), (0, 1), (0.08, 0.92))
    stops = [0.1 * colours[0], *colours, 0.88 + 0.12 * colours[-1]]
    positions = np.interp(tones, [0, *knots, 1], np.linspace(0, 1, len(stops)))
    return palette_of(as_image(ramp(positions, np.array(stops))))
