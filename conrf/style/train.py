"""`conrf train`: the feature basis, the swatch bank, the mapper and the decoder, from a folder of images."""

import dataclasses
import functools
import hashlib
import random
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from ..clip import Clip
from ..errors import InputError
from ..files import check_writable, replacing
from ..progress import track
from .basis import Basis
from .mapper import Bank, Description
from .painter import Painter
from .palette import recolour
from .training import lessons as teaching
from .training import library, swatches
from .training.branches import branch_loss, make_example
from .training.config import TrainConfig
from .training.media import MEDIA
from .vgg import Vgg
from .weights import Weights

__all__ = ["TrainConfig", "train"]

Result = TypeVar("Result")
BASIS_PICTURES = 192
EXAMPLES, ROUND = 32, 96  # each round drafts new examples, takes its steps on them, and is saved
CLIP_BRANCH_EVERY, RECONSTRUCTION_EVERY, MEDIUM_EVERY = 6, 32, 4
DECODER_RATE, MAPPER_RATE, JOINT_MAPPER_RATE = 1e-3, 1.5e-3, 5e-5


def train(
    images: Path,
    output: Path,
    config: TrainConfig = TrainConfig(),  # noqa: B008
    *,
    basis_from: Path | None = None,
    device: torch.device | str = "cpu",
) -> None:
    """Write config.json and style.safetensors into the folder `output`. The same call resumes an interrupted run.

    A scene works only with the feature basis that it was fitted with. To keep the basis of a folder of weights, and
    so its scenes, give it as `basis_from`.
    """
    with torch.random.fork_rng():
        training = Training(Path(images), Path(output), config, basis_from, device)
        training.fit_branches(training.fit_mapper(config), config).save(Path(output), dataclasses.asdict(config))
    shutil.rmtree(training.folder)


class Training:
    """The data of one run, made in stages that are each saved, and the two fits that use it."""

    def __init__(
        self, images: Path, output: Path, config: TrainConfig, basis_from: Path | None, device: torch.device | str
    ) -> None:
        paths = library.find_images(images, config.pictures, config.seed)
        basis = Weights.load(basis_from).basis if basis_from else None
        self.pictures = library.read_pictures(paths)
        self.config, self.folder = config, output / "training.resume"
        self._claim_folder(
            repr((config, basis and basis.id)).encode() + self.pictures[..., ::32, ::32].numpy().tobytes()
        )

        vgg, self.clip = Vgg(config.vgg, torch.device(device)), Clip(config.clip, device)
        if basis is None:
            basis = Basis()
            basis.fit(vgg, (picture[None].to(device) / 255 for picture in self.pictures[:BASIS_PICTURES]))
        self.painter = Painter(Weights(basis, Bank(1, 0)), vgg, self.clip)  # untrained: it paints plain strokes
        self.embeddings = self._stage("embeddings", lambda: library.embed(self.pictures, self.clip))
        self.statistics = self._stage("statistics", lambda: teaching.measure(self.painter, self.pictures))
        self.photos = self.pictures[library.photographs(self.embeddings, self.clip)]
        self.subjects = self._stage("subjects", self._embed_subjects)
        self.suitability = teaching.affinities(self.subjects.mean(dim=1), self.embeddings)
        self.media = [library.draw_swatch(medium, config.seed + i) for i, medium in enumerate(MEDIA)]
        self.sources = swatches.choose_sources(self.suitability, config.learned_swatches)
        learned = self._each("swatch", "Learning swatches", len(self.sources), self._learn_swatch)
        self.bank = Bank.of(self.media + learned)
        self.painted = torch.stack(self._each("painted", "Trying swatches", len(self.bank), self._embed_painted))
        self.centres, inputs, *targets = self._stage("lessons", self._write_lessons)
        self.lessons = teaching.Lessons(inputs, Description(*targets))

    def fit_mapper(self, config: TrainConfig) -> Weights:
        """New weights, with the mapper fitted to the style-feature loss."""
        torch.manual_seed(config.seed)
        weights = Weights(self.painter.weights.basis, self.bank).to(self.painter.device)
        weights.mapper.centres.copy_(self.centres)

        def fit() -> dict[str, Tensor]:
            optimizer = torch.optim.AdamW(weights.mapper.parameters(), weight_decay=0.05, fused=True)
            for step in track(range(config.mapper_steps), "Training the mapper"):
                optimizer.param_groups[0]["lr"] = MAPPER_RATE * _decay(step, config.mapper_steps)
                _descend(optimizer, teaching.style_feature_loss(weights.mapper, self.lessons))
            return weights.mapper.state_dict()

        if config.style_feature_weight:
            weights.mapper.load_state_dict(self._stage("mapper", fit))
        return weights

    def fit_branches(self, weights: Weights, config: TrainConfig, name: str = "branches") -> Weights:
        """Train the decoder and the mapper of `weights` together, on all the losses."""
        painter, mapper, path = (
            Painter(weights, self.painter.vgg, self.clip),
            weights.mapper,
            self.folder / f"{name}.pt",
        )
        groups = [{"params": network.parameters()} for network in (weights.decoder, mapper)]
        optimizer, done = torch.optim.Adam(groups, betas=(0.9, 0.99), fused=True), 0
        if path.exists():
            done, state, optimizer_state = torch.load(path, map_location="cpu")
            weights.load_state_dict(state)
            optimizer.load_state_dict(optimizer_state)
        for first in track(range(done, config.decoder_steps, ROUND), "Training the decoder"):
            torch.manual_seed(config.seed + first)
            steps = range(first, min(first + ROUND, config.decoder_steps))
            chosen = torch.randint(len(self.pictures), (min(EXAMPLES, len(steps)),)).tolist()
            photos = self.photos[torch.randint(len(self.photos), (len(chosen),))] / 255
            examples = [make_example(painter, photos[i, None], self._swatch(i, j)) for i, j in enumerate(chosen)]
            for step, i in zip(steps, (torch.randperm(len(steps)) % len(chosen)).tolist(), strict=True):
                for group, rate in zip(optimizer.param_groups, (DECODER_RATE, JOINT_MAPPER_RATE), strict=True):
                    group["lr"] = rate * _decay(step, config.decoder_steps)
                both = (
                    i % MEDIUM_EVERY > 0 and step % CLIP_BRANCH_EVERY == 0
                )  # only the folder's images have embeddings
                mapped = mapper(self.lessons.inputs[chosen[i], None].to(painter.device)) if both else None
                loss = branch_loss(painter, examples[i], mapped, config)
                if both:
                    loss = loss + config.style_feature_weight * teaching.style_feature_loss(mapper, self.lessons)
                _descend(optimizer, loss)
            _store((steps.stop, weights.state_dict(), optimizer.state_dict()), path)
        return weights.eval()

    def _swatch(self, example: int, picture: int) -> Tensor | None:
        """The style of a round's example: mostly a picture, sometimes a medium in its own or the picture's colours."""
        if example % RECONSTRUCTION_EVERY == MEDIUM_EVERY:
            return None
        if example % MEDIUM_EVERY:
            return self.pictures[picture, None] / 255
        medium = self.media[picture % len(self.media)]
        return recolour(medium, self.statistics[2][picture]) if example % (2 * MEDIUM_EVERY) else medium

    def _embed_subjects(self) -> Tensor:
        wordings = teaching.subject_prompts(random.Random(self.config.seed))
        return teaching.embed_prompts([text for row in wordings for text in row], self.clip).view(len(wordings), 3, -1)

    def _learn_swatch(self, i: int) -> Tensor:
        source = self.pictures[self.sources[i], None] / 255
        return swatches.learn_swatch(self.painter, source, self.config.seed + i, self.config.swatch_steps)

    def _embed_painted(self, i: int) -> Tensor:
        return swatches.embed_painted(self.painter, self.bank[i], self.photos[:3])

    def _write_lessons(self) -> tuple[Tensor, ...]:
        """The two modalities' centres, then inputs and targets: for images, subjects and labelled prompts."""
        bank = torch.cat([library.to_bytes(self.bank[i]) for i in range(len(self.bank))])
        bank_means, bank_roots, bank_palettes = teaching.measure(self.painter, bank)
        means, roots, palettes = self.statistics
        distances = torch.cdist(
            *(torch.cat([m, r.flatten(1)], 1) for m, r in ((means, roots), (bank_means, bank_roots)))
        )
        of_images = Description(means, roots, palettes, -20 * distances.clamp(min=1e-3).log())

        subjects, wordings = self.subjects.mean(dim=1), self.subjects.shape[1]
        origins = torch.cat([library.embed(bank[: len(MEDIA)], self.clip), self.embeddings[self.sources]])
        subject_scores = 2 * (teaching.affinities(subjects, origins) + teaching.affinities(subjects, self.painted))
        retrieved = teaching.retrieve_palettes(self.suitability, palettes).lerp(
            bank_palettes[subject_scores.argmax(1)], 0.4
        )

        texts, numbers, known = zip(
            *teaching.labelled_prompts(self.media, random.Random(self.config.seed)), strict=True
        )
        scores = torch.cat(
            [subject_scores.repeat_interleave(wordings, 0), 12.0 * F.one_hot(torch.tensor(numbers), len(bank))]
        )
        colours, best = torch.cat([retrieved.repeat_interleave(wordings, 0), torch.stack(known)]), scores.argmax(dim=1)
        of_texts = Description(bank_means[best], bank_roots[best], colours, scores)

        embeddings = self.embeddings, torch.cat([self.subjects.flatten(0, 1), teaching.embed_prompts(texts, self.clip)])
        centres = torch.stack([part.mean(dim=0) for part in embeddings])
        inputs = torch.cat(
            [F.normalize(part - centre, dim=1) for part, centre in zip(embeddings, centres, strict=True)]
        )
        return centres, inputs, *map(torch.cat, zip(of_images, of_texts, strict=True))

    def _claim_folder(self, inputs: bytes) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot write in the folder {self.folder.parent}: {error.strerror}.") from error
        check_writable(self.folder.parent / "style.safetensors")
        fingerprint = hashlib.sha256(inputs).hexdigest()
        if self._stage("fingerprint", lambda: fingerprint) != fingerprint:
            raise InputError(
                f"{self.folder} holds an unfinished run with other images or settings. Delete it to start anew."
            )

    def _stage(self, name: str, compute: Callable[[], Result]) -> Result:
        """The result of `compute`, from an earlier attempt at this run if that got so far."""
        path = self.folder / f"{name}.pt"
        if not path.exists():
            _store(compute(), path)
        return torch.load(path, map_location="cpu")

    def _each(self, name: str, label: str, count: int, compute: Callable[[int], Tensor]) -> list[Tensor]:
        return [self._stage(f"{name}-{i}", functools.partial(compute, i)) for i in track(range(count), label)]


def _store(value: Any, path: Path) -> None:
    with replacing(path) as scratch:
        torch.save(value, scratch)


def _decay(step: int, steps: int) -> float:
    return min(1, (step + 1) / 50, 1.5 * (1 - step / steps))


def _descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    for group in optimizer.param_groups:
        torch.nn.utils.clip_grad_norm_(group["params"], 1)
    optimizer.step()
