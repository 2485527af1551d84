"""Everything that the two networks learn from, made from a folder of images in stages that are each saved."""

import random
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from ..encoders import Clip, Vgg
from ..style.basis import Basis
from ..style.mapper import Bank, Description
from ..style.painter import Painter
from ..style.weights import Weights
from . import lessons, library, swatches
from .config import TrainConfig
from .stages import Stages
from .swatches import NAMES

BASIS_PICTURES = 192
CERTAIN = 12.0  # the logit of a labelled prompt's swatch


class Material:
    def __init__(
        self, images: Path, work: Path, config: TrainConfig, basis_from: Path | None, device: torch.device | str
    ) -> None:
        basis = Weights.load(basis_from).basis if basis_from else None
        self.config = config
        self.pictures = library.read_pictures(library.find_images(images, config.pictures, config.seed))
        identity = repr((config, basis and basis.id)).encode() + self.pictures[..., ::32, ::32].numpy().tobytes()
        self.stages = stages = Stages(work, identity)

        vgg, clip = Vgg(config.vgg, torch.device(device)), Clip(config.clip, device)
        if basis is None:
            basis = Basis()
            basis.fit(vgg, (picture.to(device) / 255 for picture in self.pictures[:BASIS_PICTURES].split(1)))
        self.painter = Painter(Weights(basis, Bank(1, 0)), vgg, clip)  # an untrained decoder leaves strokes as they are
        self.embeddings = stages.once("embeddings", lambda: library.embed(self.pictures, clip))
        self.statistics = stages.once("statistics", lambda: lessons.measure(self.painter, self.pictures))
        self.photos = self.pictures[library.photographs(self.embeddings, clip)]

        self.subjects = stages.once("subjects", self._embed_subjects)  # [subjects, wordings, 512]
        self.suitability = lessons.affinities(self.subjects.mean(dim=1), self.embeddings)
        self.sources = swatches.choose_sources(self.suitability, config.learned_swatches)
        self.aims = stages.once("aims", self._embed_aims)
        self.bank = Bank.of(stages.each("swatch", "Making swatches", len(self.aims), self._make_swatch))
        self.painted = torch.stack(stages.each("painted", "Trying swatches", len(self.bank), self._embed_painted))
        self.centres, inputs, *targets = stages.once("lessons", self._write_lessons)
        self.lessons = lessons.Lessons(inputs, Description(*targets))  # the first are those of `pictures`

    def _embed_subjects(self) -> Tensor:
        wordings = lessons.subject_prompts(random.Random(self.config.seed))
        texts = [text for row in wordings for text in row]
        return lessons.embed_prompts(texts, self.painter.clip).unflatten(0, (len(wordings), -1))

    def _embed_aims(self) -> Tensor:
        """For each swatch, the mean embedding of its names, or of the subjects that its source suits best."""
        named = torch.stack([self.painter.clip.embed_texts(names).mean(dim=0).cpu() for names in NAMES])
        suited = (2 * self.suitability[:, self.sources].T).softmax(dim=1) @ self.subjects.mean(dim=1)
        return F.normalize(torch.cat([named, suited]), dim=1)

    def _make_swatch(self, i: int) -> Tensor:
        seed, steps = self.config.seed + i, self.config.tuning_steps
        torch.manual_seed(seed)
        if i < len(NAMES):
            swatch = swatches.labelled_swatch(i, seed)
        else:
            source, steps = self.pictures[self.sources[i - len(NAMES)], None] / 255, steps // 3
            swatch = swatches.learn_swatch(self.painter, source, seed, self.config.swatch_steps)
        rivals = torch.cat([self.aims[:i], self.aims[i + 1 :]])
        return swatches.tune_swatch(self.painter, swatch, self.photos, self.aims[i], rivals, steps)

    def _embed_painted(self, i: int) -> Tensor:
        return swatches.embed_painted(self.painter, self.bank[i], self.photos[:3])

    def _write_lessons(self) -> tuple[Tensor, ...]:
        """The two modalities' centres, then inputs and targets: for images, subjects and labelled prompts."""
        bank = torch.cat([library.to_bytes(self.bank[i]) for i in range(len(self.bank))])
        bank_means, bank_roots, bank_palettes = lessons.measure(self.painter, bank)
        means, roots, palettes = self.statistics
        squares = torch.cdist(means, bank_means) ** 2 + torch.cdist(roots.flatten(1), bank_roots.flatten(1)) ** 2
        of_images = Description(means, roots, palettes, -10 * squares.clamp(min=1e-6).log())

        # A subject takes the swatch whose origin, paintings and own prompts CLIP finds most like it.
        subjects, wordings = self.subjects.mean(dim=1), self.subjects.shape[1]
        origins = torch.cat([library.embed(bank[: len(NAMES)], self.painter.clip), self.embeddings[self.sources]])
        scores = 1.5 * torch.stack([lessons.affinities(subjects, x) for x in (origins, self.painted, self.aims)]).sum(0)
        colours = lessons.retrieve_palettes(self.suitability, palettes).lerp(bank_palettes[scores.argmax(dim=1)], 0.85)

        labelled = lessons.labelled_prompts((bank / 255).split(1), random.Random(self.config.seed))
        texts, numbers, known = zip(*labelled, strict=True)
        certain = CERTAIN * F.one_hot(torch.tensor(numbers), len(bank))
        scores = torch.cat([scores.repeat_interleave(wordings, dim=0), certain])
        colours = torch.cat([colours.repeat_interleave(wordings, dim=0), torch.stack(known)])
        of_texts = Description(bank_means[scores.argmax(dim=1)], bank_roots[scores.argmax(dim=1)], colours, scores)

        prompts = torch.cat([self.subjects.flatten(0, 1), lessons.embed_prompts(texts, self.painter.clip)])
        centres = torch.stack([self.embeddings.mean(dim=0), prompts.mean(dim=0)])
        inputs = F.normalize(torch.cat([self.embeddings - centres[0], prompts - centres[1]]), dim=1)
        return centres, inputs, *map(torch.cat, zip(of_images, of_texts, strict=True))
