"""`conrf train`: the feature basis, the swatch bank, the mapper and the decoder, from a folder of images."""

import dataclasses
import shutil
from pathlib import Path

import torch
from torch import Tensor

from ..progress import track
from ..style.painter import Painter
from ..style.palette import palette_of, recolour
from ..style.weights import Weights
from .branches import branch_loss, make_example
from .config import TrainConfig
from .lessons import style_feature_loss
from .material import Material

__all__ = ["TrainConfig", "train"]

EXAMPLES, ROUND = 24, 96  # each round drafts new examples, takes its steps on them, and is saved
SWATCH_EVERY = 4  # examples; the others take a picture as their style, and only those have a CLIP branch
DECODER_RATE, MAPPER_RATE = 1e-3, 1.5e-3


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
    work = Path(output) / "training.resume"
    with torch.random.fork_rng():
        material = Material(Path(images), work, config, basis_from, device)
        fit_branches(material, fit_mapper(material, config), config).save(Path(output), dataclasses.asdict(config))
    shutil.rmtree(work)


def fit_mapper(material: Material, config: TrainConfig) -> Weights:
    """New weights, with the mapper fitted to the style-feature loss."""
    torch.manual_seed(config.seed)
    weights = Weights(material.painter.weights.basis, material.bank).to(material.painter.device)
    mapper = weights.mapper
    mapper.centres.copy_(material.centres)
    mapper.palettes.copy_(torch.stack([palette_of(material.bank[i]) for i in range(len(material.bank))]))

    def fit() -> dict[str, Tensor]:
        optimizer = torch.optim.AdamW(mapper.parameters(), weight_decay=0.05, fused=True)
        for step in track(range(config.mapper_steps), "Training the mapper"):
            optimizer.param_groups[0]["lr"] = MAPPER_RATE * _decay(step, config.mapper_steps)
            _descend(optimizer, style_feature_loss(mapper, material.lessons))
        return mapper.state_dict()

    if config.style_feature_weight:
        mapper.load_state_dict(material.stages.once("mapper", fit))
    return weights


def fit_branches(material: Material, weights: Weights, config: TrainConfig, stage: str = "branches") -> Weights:
    """Train the decoder and the mapper of `weights` together, on all the losses."""
    painter, mapper = Painter(weights, material.painter.vgg, material.painter.clip), weights.mapper
    groups = [{"params": network.parameters()} for network in (weights.decoder, mapper)]
    optimizer, done = torch.optim.Adam(groups, betas=(0.9, 0.99), fused=True), 0
    if saved := material.stages.read(stage):
        done, state, optimizer_state = saved
        weights.load_state_dict(state)
        optimizer.load_state_dict(optimizer_state)
    for first in track(range(done, config.decoder_steps, ROUND), "Training the decoder"):
        torch.manual_seed(config.seed + first)
        steps = range(first, min(first + ROUND, config.decoder_steps))
        chosen = torch.randint(len(material.pictures), (min(EXAMPLES, len(steps)),)).tolist()
        photos = material.photos[torch.randint(len(material.photos), (len(chosen),))] / 255
        examples = [make_example(painter, photos[i, None], _style(material, i, j)) for i, j in enumerate(chosen)]
        for step, i in zip(steps, (torch.randperm(len(steps)) % len(chosen)).tolist(), strict=True):
            for group, rate in zip(optimizer.param_groups, (DECODER_RATE, config.joint_mapper_rate), strict=True):
                group["lr"] = rate * _decay(step, config.decoder_steps)
            if i % SWATCH_EVERY and step % config.clip_branch_every == 0:
                mapped = mapper(material.lessons.inputs[chosen[i], None].to(painter.device))
                loss = branch_loss(painter, examples[i], mapped, config)
                _descend(optimizer, loss + config.style_feature_weight * style_feature_loss(mapper, material.lessons))
            else:
                _descend(optimizer, branch_loss(painter, examples[i], None, config))
        material.stages.write(stage, (steps.stop, weights.state_dict(), optimizer.state_dict()))
    return weights.eval()


def _style(material: Material, example: int, picture: int) -> Tensor | None:
    """A round's styles: pictures, swatches in their own or a picture's colours, and one None, for reconstruction."""
    if example % SWATCH_EVERY:
        return material.pictures[picture, None] / 255
    if example == SWATCH_EVERY:
        return None
    swatch = material.bank[picture % len(material.bank)]
    return recolour(swatch, material.statistics[2][picture]) if example % (2 * SWATCH_EVERY) else swatch


def _decay(step: int, steps: int) -> float:
    return min(1, (step + 1) / 50, 1.5 * (1 - step / steps))


def _descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    for group in optimizer.param_groups:
        torch.nn.utils.clip_grad_norm_(group["params"], 1)
    optimizer.step()
