"""How a fit went, in words for the user."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..field.space import Kind
from ..progress import track
from ..scene.file import Scene
from .capture.photo import ADVICE
from .dataset import Dataset

POOR, POOR_PHOTO = 22.0, 20.0  # dB: of the mean, and of the worst quarter of the photos
FEW = 20  # photos
WRONG = "Some poses may be wrong, as a repeated pattern can make them, or the scene or its light may have changed."
KINDS = {"forward": "a forward-facing scene", "object": "an isolated object", "unbounded": "a scene with a background"}


@dataclass(frozen=True)
class Report:
    output: Path
    preview: Path  # a typical held-out photo beside its render
    format: str
    kind: Kind
    size: tuple[int, int]  # at which the photos were fitted and scored
    trained: int  # photos
    scores: dict[str, float]  # each held-out photo's PSNR
    left_out: dict[str, str]  # photo -> reason

    @property
    def psnr(self) -> float:
        return float(np.mean(list(self.scores.values())))

    def __str__(self) -> str:
        lines = [
            f"Fitted {KINDS[self.kind]} ({self.format}) at {self.size[0]}x{self.size[1]}: {self.trained} photos used, "
            f"{len(self.scores)} held out, {len(self.left_out)} left out.",
            *(f"  left out {name}: {reason}" for name, reason in self.left_out.items()),
            f"Wrote {self.output}. {self.preview} shows a held-out photo (left) beside its render.",
        ]
        if self.psnr < POOR or np.quantile(list(self.scores.values()), 0.25) < POOR_PHOTO:
            worst = min(self.scores, key=self.scores.__getitem__)
            cause = "There are too few photos." if self.trained < FEW else WRONG
            lines.append(f"This result is poor, worst at {worst} ({self.scores[worst]:.1f} dB). {cause} {ADVICE}")
        return "\n".join([*lines, f"held-out PSNR: {self.psnr:.1f} dB"])


def psnr(a: np.ndarray, b: np.ndarray) -> float:
    """Of two uint8 pictures."""
    return float(10 * np.log10(255**2 / max(np.square(a.astype(np.float32) - b).mean(), 1e-3)))


def held_out_scores(scene: Scene, data: Dataset) -> dict[str, float]:
    return {name: psnr(data.photo(name), scene.photograph(name)) for name in track(data.held_out, "Checking")}
