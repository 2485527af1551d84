"""The mapper from CLIP's space to style space (Eq. 6, 17), and the bank of swatches among which it chooses."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .basis import FEATURES
from .palette import PALETTE_SHAPE
from .value import AMOUNTS, from_webp, to_webp

EMBEDDING, HIDDEN, CORRELATIONS = 512, 512, 32
DOUBT = 0.2  # a chance this near 0 or 1 counts as certain
PALETTE_UNIT = 0.1  # about how much a palette's entries vary between styles


class Description(NamedTuple):
    """What the mapper says of N styles."""

    mean: Tensor  # [N, 64], as in Gaussian
    root: Tensor  # [N, 64, 64]
    palette: Tensor  # [N, 8, 7]
    scores: Tensor  # [N, swatches], the logits of the bank's swatches
    amounts: Tensor  # [N, 4], the logits of a style's AMOUNTS


def amount_of(logits: Tensor) -> Tensor:
    """In 0..1, and exactly 0 or 1 where the mapper is fairly sure."""
    return ((logits.sigmoid() - DOUBT) / (1 - 2 * DOUBT)).clamp(0, 1)


def chance_of(amounts: Tensor) -> Tensor:
    """The sigmoid of the logits that give `amounts`."""
    return torch.where(amounts % 1 == 0, amounts, DOUBT + amounts * (1 - 2 * DOUBT))


class Mapper(nn.Module):
    centres: Tensor  # the mean embeddings of images and of texts, which CLIP keeps far apart
    palettes: Tensor  # of the bank's swatches

    def __init__(self, swatches: int) -> None:
        super().__init__()
        self.register_buffer("centres", torch.zeros(2, EMBEDDING))
        self.register_buffer("palettes", torch.zeros(swatches, *PALETTE_SHAPE))
        self.sizes = [FEATURES, FEATURES, CORRELATIONS, PALETTE_SHAPE[0] * PALETTE_SHAPE[1], 1, swatches]
        self.hidden = nn.Sequential(
            nn.Linear(EMBEDDING, HIDDEN), nn.GELU(), nn.Dropout(0.1), nn.Linear(HIDDEN, HIDDEN), nn.GELU()
        )
        self.head = nn.Linear(EMBEDDING + HIDDEN, sum(self.sizes))
        self.correlations = nn.Linear(CORRELATIONS, FEATURES**2)
        self.amounts = nn.Linear(EMBEDDING + HIDDEN, len(AMOUNTS))
        for parameter in (*self.head.parameters(), *self.amounts.parameters()):
            nn.init.zeros_(parameter)

    def centre(self, embeddings: Tensor, is_text: bool) -> Tensor:
        """CLIP `embeddings` [N, 512] in a space that texts and images share, as unit vectors."""
        return F.normalize(embeddings - self.centres[int(is_text)], dim=1)

    def forward(self, centred: Tensor) -> Description:
        x = centred * EMBEDDING**0.5
        x = torch.cat([x / 4, self.hidden(x)], dim=1)
        mean, deviation, code, colours, keep, scores = self.head(x).split(self.sizes, dim=1)
        off_diagonal = self.correlations(code).view(-1, FEATURES, FEATURES) / 8
        root = torch.diag_embed(1 + deviation) + off_diagonal + off_diagonal.mT

        # Regression dulls colours, so the mapper can instead keep those of the swatch that it chooses.
        free = self.palettes.mean(dim=0) + PALETTE_UNIT * colours.view(-1, *PALETTE_SHAPE)
        keep = keep.sigmoid() if self.training else (4 * keep).sigmoid()  # half and half is duller than either
        palette = free.lerp(self.palettes[scores.argmax(dim=1)], keep[..., None])
        return Description(mean, root, palette, scores, self.amounts(x))


class Bank(nn.Module):
    """Swatches, stored as WebP: each is a picture of our own, drawn in a medium or painted in a learned style."""

    stream: Tensor
    ends: Tensor

    def __init__(self, swatches: int, size: int) -> None:
        super().__init__()
        self.register_buffer("stream", torch.zeros(size, dtype=torch.uint8))
        self.register_buffer("ends", torch.zeros(swatches, dtype=torch.long))

    @classmethod
    def of(cls, swatches: Tensor) -> "Bank":
        """Of uint8 `swatches` [N, 3, h, w]."""
        files = [torch.tensor(to_webp(swatch)) for swatch in swatches.split(1)]
        bank = cls(0, 0)
        bank.stream, bank.ends = torch.cat(files), torch.tensor([len(file) for file in files]).cumsum(dim=0)
        return bank

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, index: int) -> Tensor:
        """A swatch [1, 3, h, w], on the CPU."""
        data = self.stream[self.ends[index - 1] if index else 0 : self.ends[index]]
        return from_webp(data.cpu().numpy()) / 255
