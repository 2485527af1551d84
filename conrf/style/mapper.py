"""The mapper from CLIP's space to style space (Eq. 6, 17), and the bank of swatches among which it chooses."""

import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from .basis import FEATURES
from .palette import PALETTE_SHAPE
from .pixels import to_picture, to_tensor

EMBEDDING, HIDDEN, CORRELATIONS = 512, 512, 32
PALETTE_UNIT = 0.1  # about how much a palette's entries vary between styles


class Description(NamedTuple):
    """What the mapper says of N styles."""

    mean: Tensor  # [N, 64], as in Gaussian
    root: Tensor  # [N, 64, 64]
    palette: Tensor  # [N, 8, 7]
    scores: Tensor  # [N, swatches], the logits of the bank's swatches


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
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def centre(self, embeddings: Tensor, is_text: bool) -> Tensor:
        """CLIP `embeddings` [N, 512] in a space that texts and images share, as unit vectors."""
        return F.normalize(embeddings - self.centres[int(is_text)], dim=1)

    def forward(self, centred: Tensor) -> Description:
        x = centred * EMBEDDING**0.5
        outputs = self.head(torch.cat([x / 4, self.hidden(x)], dim=1))
        mean, deviation, code, colours, keep, scores = outputs.split(self.sizes, dim=1)
        off_diagonal = self.correlations(code).view(-1, FEATURES, FEATURES) / 8
        root = torch.diag_embed(1 + deviation) + off_diagonal + off_diagonal.mT

        # Regression dulls colours, so the mapper can instead keep those of the swatch that it chooses.
        free = self.palettes.mean(dim=0) + PALETTE_UNIT * colours.view(-1, *PALETTE_SHAPE)
        keep = keep.sigmoid() if self.training else (4 * keep).sigmoid()  # half and half is duller than either
        palette = free.lerp(self.palettes[scores.argmax(dim=1)], keep[..., None])
        return Description(mean, root, palette, scores)


class Bank(nn.Module):
    """Swatches, stored as WebP: each is a picture of our own, drawn in a medium or painted in a learned style."""

    stream: Tensor
    ends: Tensor

    def __init__(self, swatches: int, size: int) -> None:
        super().__init__()
        self.register_buffer("stream", torch.zeros(size, dtype=torch.uint8))
        self.register_buffer("ends", torch.zeros(swatches, dtype=torch.long))

    @classmethod
    def of(cls, swatches: Sequence[Tensor]) -> "Bank":
        stream, ends = io.BytesIO(), []
        for swatch in swatches:
            to_picture(swatch).save(stream, "WEBP", quality=92)
            ends.append(stream.tell())
        bank = cls(len(ends), ends[-1])
        bank.load_state_dict(
            {"stream": torch.tensor(np.frombuffer(stream.getvalue(), "u1")), "ends": torch.tensor(ends)}
        )
        return bank

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, index: int) -> Tensor:
        """A swatch [1, 3, h, w], on the CPU."""
        data = self.stream[self.ends[index - 1] if index else 0 : self.ends[index]]
        return to_tensor(Image.open(io.BytesIO(data.cpu().numpy().tobytes())).convert("RGB"))
