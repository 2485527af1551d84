"""Everything that the two networks learn from, made from a folder of images. The slow parts are saved as they come."""

import random
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from ..encoders import Clip, Vgg
from ..io.resume import Work
from ..progress import track
from ..style.basis import Basis
from ..style.gaussian import Gaussian
from ..style.mapper import Bank, Description
from ..style.painter import Painter
from ..style.palette import palette_of
from ..style.pixels import rows, to_bytes
from ..style.weights import Weights
from . import lessons, library, losses, swatches
from .config import TrainConfig
from .lessons import Lessons
from .swatches import NAMES

BASIS_PICTURES = 192
BLENDS = 3  # rounds of blended images: a thousand alone are learned by heart
CERTAIN = 12.0  # the logit of a labelled prompt's swatch
# As in Style: of an image that goes through CLIP, of art that is looked up, and of other subjects that are.
IMAGE_AMOUNTS, ART_AMOUNTS, OTHER_AMOUNTS = (1.0, 0.0, 0.0, 1.0), (1.0, 0.35, 0.0, 1.0), (1.0, 0.35, 0.0, 0.0)


class Material:
    """Its styles are the folder's pictures, followed by the bank's swatches."""

    def __init__(
        self, images: Path, work: Work, config: TrainConfig, basis_from: Path | None, device: torch.device | str
    ) -> None:
        earlier = Weights.load(basis_from) if basis_from else None
        self.config, self.device, self.basis = config, device, earlier.basis if earlier else Basis()
        self.pictures = library.read_pictures(library.find_images(images, config.pictures, config.seed))
        self.vgg, self.clip = Vgg(config.vgg, torch.device(device)), Clip(config.clip, device)
        if not earlier:
            self.basis.fit(self.vgg, (picture.to(device) / 255 for picture in self.pictures[:BASIS_PICTURES].split(1)))
        self.painter = Painter(Weights(self.basis, Bank(1, 0), None), self.vgg, self.clip)
        work = work.given(config.vgg, config.clip, config.seed, self.basis.id, self.pictures[..., ::32, ::32].numpy())
        embeddings = work.once("embeddings", lambda: library.embed(self.pictures, self.clip))
        self.photos = self.pictures[library.photographs(embeddings, self.clip)]

        self.work = work = work.given(config.learned_swatches, config.tuning_steps)
        self.bank = earlier.bank if earlier and len(earlier.bank) >= len(NAMES) else self._make_bank(embeddings)
        self.swatches = torch.cat([to_bytes(self.bank[i]) for i in range(len(self.bank))])
        drawn = work.once("swatch embeddings", lambda: library.embed(self.swatches, self.clip))
        self.embeddings = torch.cat([embeddings, drawn])
        measured = work.once("statistics", self._measure)
        self.features, self.colours = Gaussian(*measured[:2]), Gaussian(*measured[2:4])
        self.palettes, *self.grams = measured[4:]
        self.image_lessons = self._image_lessons()

        torch.manual_seed(config.seed)
        views = (
            library.make_view(self.painter, self.photos, config.side)
            for _ in track(range(config.views), "Making views")
        )
        self.views = [
            torch.cat(x) for x in zip(*((v.features, v.detail, v.grain, v.plain) for v in views), strict=True)
        ]

    def all_lessons(self) -> tuple[Tensor, Lessons]:
        """The mean embedding of the prompts; and lessons for the images, the subjects and the labelled prompts."""
        count, subjects = len(self.bank), self._subjects()
        labels = lessons.labelled_prompts((self.swatches / 255).split(1), random.Random(self.config.seed))
        texts, numbers, palettes, amounts = zip(*labels, strict=True)
        labelled = self.work.given(texts).once("prompts", lambda: lessons.embed_prompts(texts, self.clip))
        certain = CERTAIN * F.one_hot(torch.tensor(numbers), count)

        # A subject takes the swatch that CLIP finds most like it, by itself and painted on photos.
        painted = torch.stack(self.work.each("painted", "Trying swatches", count, self._embed_painted))
        aims, wordings = subjects.mean(dim=1), subjects.shape[1]
        scores = 2 * (lessons.affinities(aims, self.embeddings[-count:]) + lessons.affinities(aims, painted))
        colours = lessons.retrieve_palettes(lessons.affinities(aims, self.embeddings), self.palettes)
        colours = colours.lerp(self.palettes[-count:][scores.argmax(dim=1)], 0.6)
        known = torch.tensor([ART_AMOUNTS] * len(lessons.ARTS) + [OTHER_AMOUNTS] * len(lessons.OTHERS))
        looked_up = (x.repeat_interleave(wordings, dim=0) for x in (colours, scores, known))
        given = torch.stack(palettes), certain, torch.tensor(amounts)
        colours, scores, known = map(torch.cat, zip(looked_up, given, strict=True))
        of_texts = *self.features.take(scores.argmax(dim=1) - count), colours, scores, known

        prompts = torch.cat([subjects.flatten(0, 1), labelled])
        images = self.image_lessons.blended(BLENDS)
        inputs = torch.cat([images.inputs, F.normalize(prompts - prompts.mean(dim=0), dim=1)])
        targets = map(torch.cat, zip(images.targets, of_texts, strict=True))
        return prompts.mean(dim=0), Lessons(inputs, Description(*targets))

    def _subjects(self) -> Tensor:
        return self.work.given(lessons.SUBJECTS).once(
            "subjects", lambda: lessons.embed_subjects(self.clip, self.config.seed)
        )

    def _embed_painted(self, i: int) -> Tensor:
        return swatches.embed_painted(self.painter, self.bank[i], self.photos[:2])

    def _make_bank(self, embeddings: Tensor) -> Bank:
        """Labelled swatches aim at their names, and learned ones at the subjects that their sources suit best."""
        subjects = self._subjects().mean(dim=1)
        suitability = lessons.affinities(subjects, embeddings)
        sources = swatches.choose_sources(suitability, self.config.learned_swatches)
        named = torch.stack([self.clip.embed_texts(names).mean(dim=0).cpu() for names in NAMES])
        aims = F.normalize(torch.cat([named, (2 * suitability[:, sources].T).softmax(dim=1) @ subjects]), dim=1)

        def make(i: int) -> Tensor:
            seed, steps = self.config.seed + i, self.config.tuning_steps
            torch.manual_seed(seed)
            if i < len(NAMES):
                swatch = swatches.labelled_swatch(i, seed)
            else:
                source, steps = self.pictures[sources[i - len(NAMES)], None] / 255, steps // 3
                swatch = swatches.learn_swatch(self.painter, source, seed)
            rivals = torch.cat([aims[:i], aims[i + 1 :]])
            return to_bytes(swatches.tune_swatch(self.painter, swatch, self.photos, aims[i], rivals, steps))

        return Bank.of(torch.cat(self.work.each("swatch", "Making swatches", len(aims), make)))

    def _measure(self) -> list[Tensor]:
        """Of each style: the mean and root of its features and of its colours, its palette, and its Gram matrices."""
        found = []
        for picture in track([*self.pictures, *self.swatches], "Measuring styles"):
            maps = self.vgg(image := picture[None].to(self.device) / 255)
            statistics = *Gaussian.of(rows(self.basis(maps[2]))), *Gaussian.of(rows(image[..., ::3, ::3]))
            found.append((*statistics, palette_of(image), *(gram[0] for gram in losses.grams(maps))))
        return [torch.stack(parts).cpu() for parts in zip(*found, strict=True)]

    def _image_lessons(self) -> Lessons:
        """An image takes the swatch whose statistics are nearest its own."""
        flat = torch.cat([self.features.mean, self.features.root.flatten(1)], dim=1)
        scores = -20 * torch.cdist(flat, flat[-len(self.bank) :]).clamp(min=1e-3).log()
        amounts = torch.tensor(IMAGE_AMOUNTS).expand(len(flat), -1)
        inputs = F.normalize(self.embeddings - self.embeddings.mean(dim=0), dim=1)
        return Lessons(inputs, Description(*self.features, self.palettes, scores, amounts))
