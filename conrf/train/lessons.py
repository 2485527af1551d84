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
from ..style.mapper import PALETTE_UNIT, Description, Mapper
from ..style.painter import Painter
from ..style.palette import palette_of
from ..style.pixels import LUMA, luminance
from .marks import ramp, rgb
from .media import MEDIA
from .prompts import COLOUR_TEMPLATES, COLOURS, QUALITIES, SENTENCES, SUBJECTS, TEMPLATES, THINGS
from .swatches import NAMES, as_image

NEIGHBOURS = 5


class Lessons(NamedTuple):
    inputs: Tensor  # [N, 512] centred embeddings
    targets: Description


def style_feature_loss(mapper: Mapper, lessons: Lessons, count: int = 256) -> Tensor:
    """Eq. 10 on a random batch, extended to correlations, the palette and the choice of swatch."""
    chosen = torch.randint(len(lessons.inputs), (count,))
    inputs, device = lessons.inputs[chosen], mapper.centres.device
    noisy = F.normalize(inputs + 0.025 * torch.rand(count, 1) * torch.randn_like(inputs), dim=1)
    found, wanted = mapper(noisy.to(device)), Description(*(part[chosen].to(device) for part in lessons.targets))
    return (
        F.mse_loss(found.mean, wanted.mean)
        + F.mse_loss(found.root, wanted.root) * found.root.shape[-1]
        + 4 * F.smooth_l1_loss(found.palette / PALETTE_UNIT, wanted.palette / PALETTE_UNIT, beta=0.3)
        + F.cross_entropy(found.scores, wanted.scores.softmax(dim=1)) / 2
    )


def measure(painter: Painter, pictures: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The VGG branch's means, roots and palettes of uint8 pictures."""
    swatches = (picture / 255 for picture in track(pictures.split(1), "Measuring styles"))
    rows = [(*painter.style_from_swatch(swatch).features, palette_of(swatch)) for swatch in swatches]
    means, roots, palettes = map(torch.stack, zip(*rows, strict=True))
    return means, roots, palettes


def embed_prompts(texts: Sequence[str], clip: Clip) -> Tensor:
    order = torch.tensor([len(text) for text in texts]).argsort()  # batches of like length waste no positions
    batches = [
        clip.embed_texts([texts[i] for i in batch]).cpu() for batch in track(order.split(64), "Embedding prompts")
    ]
    return torch.cat(batches)[order.argsort()]


def subject_prompts(chance: random.Random) -> list[list[str]]:
    """Three wordings of each subject."""
    return [_wordings(subject.strip(), 3, chance) for subject in SUBJECTS.split(",")]


def labelled_prompts(swatches: Sequence[Tensor], chance: random.Random) -> Iterator[tuple[str, int, Tensor]]:
    """Prompts whose swatch and palette are known: media, colours, themes, and media in colours."""
    number = {medium.__name__: i for i, medium in enumerate(MEDIA)}
    for i, names in enumerate(MEDIA.values()):
        own = palette_of(swatches[i])
        for name in names:
            yield from ((text, i, own) for text in _wordings(name, 6, chance) + _sentences(name, chance))
            for colour in chance.sample(list(COLOURS), 7):
                text = chance.choice(("{} {}", "a {} {}", "{1} in {0}")).format(colour, name)
                yield text, i, _tinted(swatches[i], [colour])
    paint = number["impasto"]
    for colour in (colour for colour in COLOURS if not any(colour in names for names in NAMES)):
        yield from ((text.format(colour), paint, _tinted(swatches[paint], [colour])) for text in COLOUR_TEMPLATES)
        for other in chance.sample(list(COLOURS), 5):
            yield f"{colour} and {other}", paint, _tinted(swatches[paint], [colour, other])
    for i, names in enumerate(NAMES[len(MEDIA) :], len(MEDIA)):
        palette = palette_of(swatches[i])
        for theme in names:
            yield from ((text, i, palette) for text in _wordings(theme, 4, chance) + _sentences(theme, chance)[:2])
            for j in chance.sample(range(number["cartoon"]), 2):
                yield f"{theme} {chance.choice(NAMES[j])}", j, palette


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


def _tinted(swatch: Tensor, names: list[str]) -> Tensor:
    """The palette of `swatch` with its middle tones in the named colours."""
    tones = luminance(swatch)[0, 0, ::3, ::3].numpy()
    colours = sorted(rgb(" ".join(COLOURS[name] for name in names)), key=lambda colour: colour @ LUMA)
    usual = np.quantile(tones, (np.arange(len(colours)) + 0.5) / len(colours))
    knots = np.interp(0.6 * usual + 0.4 * (np.array(colours) @ LUMA), (0, 1), (0.08, 0.92))
    stops = [0.1 * colours[0], *colours, 0.88 + 0.12 * colours[-1]]
    positions = np.interp(tones, [0, *knots, 1], np.linspace(0, 1, len(stops)))
    return palette_of(as_image(ramp(positions, np.array(stops))))
