"""The pictures that training learns from: a folder's images, and views made of its photos."""

import random
import warnings
from pathlib import Path

import torch
import torch.nn.functional as F
from PIL import Image, ImageOps
from torch import Tensor

from ..encoders import Clip
from ..errors import InputError, Notice
from ..io.pictures import load_picture
from ..progress import track
from ..style.content import Content
from ..style.painter import Painter
from ..style.pixels import enlarge, resize, to_bytes, to_tensor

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


def embed(pictures: Tensor, clip: Clip) -> Tensor:
    """CLIP embeddings [N, 512] of uint8 pictures."""
    batches = track(pictures.split(16), "Embedding images")
    return torch.cat([clip.embed_images(batch.to(clip.device) / 255).cpu() for batch in batches])


def photographs(embeddings: Tensor, clip: Clip) -> Tensor:
    """The indices of the sixth of the pictures that look most like photographs, which stand in for scenes."""
    photo, *others = clip.embed_texts(["a photo of a place or an object", "a painting", "a drawing", "a texture"]).cpu()
    likeness = embeddings @ photo - (embeddings @ torch.stack(others).T).amax(dim=1)
    return likeness.topk(max(len(embeddings) // 6, 4)).indices


@torch.no_grad()
def make_view(painter: Painter, photos: Tensor, side: int) -> Content:
    """A stand-in for a key view: part of a collage of uint8 `photos`, with features as rough as a volume's."""
    zoom, blur, gaps, spacing, contrast = torch.rand(5).tolist()
    four = photos[torch.randint(len(photos), (4,))].to(painter.device) / 255
    collage = torch.cat(torch.cat(four.split(1), dim=2).chunk(2, dim=2), dim=3)
    plain = F.interpolate(collage, scale_factor=1 + 2 * zoom**2, mode="bicubic").clamp(0, 1)
    top, left = torch.randint(plain.shape[-1] - side, (2,)).tolist()
    plain = plain[..., top : top + side, left : left + side]
    plain = plain.lerp(plain.mean(dim=(2, 3), keepdim=True), 0.6 * contrast**3)

    features = painter.encode(plain)
    features = features + 0.4 * features.std(dim=(2, 3)).mean() * torch.randn_like(features)
    features = enlarge(resize(features, 0.9 - 0.55 * blur), features)
    missing = enlarge(torch.rand(1, 1, 5, 5, device=painter.device), features) < 0.45 * gaps
    features = torch.where(missing, features.mean(dim=(2, 3), keepdim=True), features)

    # A wavy, slanted surface, somewhere in space.
    steps = torch.arange(side // 4) * (2.5 + 4 * spacing)
    sheet = torch.stack([*torch.meshgrid(steps, steps, indexing="ij"), torch.zeros(len(steps), len(steps))])[None]
    sheet = sheet + side / 16 * F.interpolate(torch.randn(1, 3, 4, 4), len(steps), mode="bicubic")
    places = F.conv2d(sheet, torch.linalg.qr(torch.randn(3, 3)).Q[..., None, None], 500 * torch.randn(3))
    return Content.of(features, plain, torch.ones_like(plain[:, :1]), places)
