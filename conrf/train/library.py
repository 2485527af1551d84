"""The pictures that training learns from, and what both branches' encoders make of each."""

import random
import warnings
from pathlib import Path

import torch
from PIL import Image, ImageOps
from torch import Tensor

from ..encoders import Clip
from ..errors import InputError, Notice
from ..io.pictures import load_picture
from ..progress import track
from ..style.pixels import to_tensor

SIDE = 224
FEWEST_PICTURES = 8


def find_images(folder: Path, count: int, seed: int) -> list[Path]:
    """At most `count` of the image files under `folder`, shuffled."""
    if not folder.is_dir():
        raise InputError(f"There is no folder at {folder}.")
    suffixes = {suffix for suffix, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    paths = sorted(p for p in folder.rglob("*") if p.suffix.lower() in suffixes and not p.name.startswith("."))
    random.Random(seed).shuffle(paths)
    return paths[:count]


def read_pictures(paths: list[Path]) -> Tensor:
    """Centre squares, as uint8 [N, 3, 224, 224]. Files that cannot be read are skipped, with a Notice."""
    pictures, problems = [], []
    for path in track(paths, "Reading images"):
        try:
            square = ImageOps.fit(load_picture(path), (SIDE, SIDE), Image.Resampling.LANCZOS)
            pictures.append(to_bytes(to_tensor(square)))
        except InputError as error:
            problems.append(error)
    if len(pictures) < FEWEST_PICTURES:
        raise InputError(f"Training needs at least {FEWEST_PICTURES} readable images, but got {len(pictures)}.")
    if problems:
        warnings.warn(f"{len(problems)} of the files were skipped. The first: {problems[0]}", Notice, stacklevel=2)
    return torch.cat(pictures)


def to_bytes(images: Tensor) -> Tensor:
    return (images.clamp(0, 1) * 255).round().byte()


def embed(pictures: Tensor, clip: Clip) -> Tensor:
    """CLIP embeddings [N, 512] of uint8 pictures."""
    batches = track(pictures.split(16), "Embedding images")
    return torch.cat([clip.embed_images(batch.to(clip.device) / 255).cpu() for batch in batches])


def photographs(embeddings: Tensor, clip: Clip) -> Tensor:
    """The indices of the eighth of the pictures that look most like photographs, which stand in for scenes."""
    photo, *others = clip.embed_texts(["a photo of a place or an object", "a painting", "a drawing", "a texture"]).cpu()
    likeness = embeddings @ photo - (embeddings @ torch.stack(others).T).amax(dim=1)
    return likeness.topk(max(len(embeddings) // 8, 4)).indices
