"""`conrf train`: the feature basis, the swatch bank, the mapper and the decoder, from a folder of images."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from ..io.resume import resumable
from ..progress import track
from ..style.decoder import Decoder
from ..style.weights import Weights
from .branches import branch_loss
from .config import TrainConfig
from .lessons import style_feature_loss
from .material import Material

__all__ = ["TrainConfig", "train"]

ROUND = 200  # steps between saves
WARM_UP = 40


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
    so its scenes, give it as `basis_from`. Its swatches, the slowest part to make, are then kept too.
    """
    with resumable(Path(output) / "training.resume") as work, torch.random.fork_rng():
        material = Material(Path(images), work, config, basis_from, device)
        weights = fit_branches(new_weights(material, config.seed), material, config)
        fit_mapper(weights, material, config).save(Path(output), dataclasses.asdict(config))


def new_weights(material: Material, seed: int) -> Weights:
    torch.manual_seed(seed)
    weights = Weights(material.basis, material.bank, Decoder()).to(material.device)
    weights.mapper.centres[0] = material.embeddings.mean(dim=0)
    weights.mapper.palettes.copy_(material.palettes[-len(material.bank) :])
    return weights


def fit_branches(weights: Weights, material: Material, config: TrainConfig) -> Weights:
    """The paper's training: the mapper and the decoder together, on images alone."""
    assert weights.decoder is not None
    optimizers, work, done = _optimizers(weights), material.work.given(config), 0
    if saved := work.read("branches"):
        done, state, optimizer_states = saved
        weights.load_state_dict(state)
        for optimizer, optimizer_state in zip(optimizers, optimizer_states, strict=True):
            optimizer.load_state_dict(optimizer_state)
    weights.train()
    for step in track(range(done, config.steps), "Training the decoder"):
        if step % ROUND == 0:
            torch.manual_seed(config.seed + step)
        loss = branch_loss(weights.mapper, weights.decoder, material, config)
        loss = loss + config.style_feature_weight * style_feature_loss(weights.mapper, material.image_lessons, 64)
        _descend(loss, weights, optimizers, config.rate * _decay(step, config.steps))
        if (step + 1) % ROUND == 0 or step + 1 == config.steps:
            work.write("branches", (step + 1, weights.state_dict(), [each.state_dict() for each in optimizers]))
    return weights.eval()


def fit_mapper(weights: Weights, material: Material, config: TrainConfig) -> Weights:
    """The mapper goes on to prompts, which CLIP keeps too far from images for those to teach it."""
    weights.mapper.centres[1], lessons = material.all_lessons()
    optimizer = torch.optim.AdamW(weights.mapper.parameters(), weight_decay=0.05, fused=True)
    torch.manual_seed(config.seed)
    weights.train()
    for step in track(range(config.mapper_steps), "Training the mapper"):
        loss = style_feature_loss(weights.mapper, lessons, 256)
        _descend(loss, weights, [optimizer], config.rate * _decay(step, config.mapper_steps))
    return weights.eval()


def _decay(step: int, steps: int) -> float:
    return min(1, (step + 1) / WARM_UP, 1.5 * (1 - step / steps))


def _descend(loss: Tensor, weights: Weights, optimizers: Sequence[torch.optim.Optimizer], rate: float) -> None:
    loss.backward()
    for network in weights.children():
        nn.utils.clip_grad_norm_(list(network.parameters()), 1)
    for optimizer in optimizers:
        optimizer.param_groups[0]["lr"] = rate
        optimizer.step()
        optimizer.zero_grad()


def _optimizers(weights: Weights) -> list[torch.optim.Optimizer]:
    """Muon learns the decoder's matrices several times sooner than Adam, which takes the rest."""
    named = dict(weights.named_parameters())
    matrices = [named.pop(name) for name, x in list(named.items()) if name.startswith("decoder.") and x.ndim == 2]
    return [
        torch.optim.Muon(matrices, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(named.values(), betas=(0.9, 0.99), weight_decay=0.1, fused=True),
    ]
