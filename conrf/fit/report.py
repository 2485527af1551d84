"""How a fit went, in words for the user."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ..errors import InputError
from ..field.space import Kind
from ..io.resume import Work
from ..progress import track
from ..scene.file import Scene
from .capture.photo import ADVICE, HOLD_OUT_EVERY, IGNORED, Photo, on_white
from .capture.source import readings

POOR, POOR_PHOTO = 22.0, 20.0  # dB: of the mean, and of the worst quarter of the photos
FEW = 40  # photos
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
    notes: tuple[str, ...]  # about the poses
    hold_out: bool  # whether the scored photos stayed out of the scene

    @property
    def psnr(self) -> float:
        return float(np.mean(list(self.scores.values())))

    def __str__(self) -> str:
        scored = "held out" if self.hold_out else "of them only after they were scored"
        lines = [
            f"Fitted {KINDS[self.kind]} ({self.format}) at {self.size[0]}x{self.size[1]}: {self.trained} photos used, "
            f"{len(self.scores)} {scored}, {len(self.left_out)} left out.",
            *self.notes,
            *(f"  left out {name}: {reason}" for name, reason in self.left_out.items()),
            f"Wrote {self.output}. {self.preview} shows a held-out photo (left) beside its render.",
        ]
        if self.psnr < POOR or np.quantile(list(self.scores.values()), 0.25) < POOR_PHOTO:
            worst = min(self.scores, key=self.scores.__getitem__)
            cause = "More photos would help." if self.trained < FEW else WRONG
            lines.append(f"This result is poor, worst at {worst} ({self.scores[worst]:.1f} dB). {cause} {ADVICE}")
        return "\n".join([*lines, f"held-out PSNR: {self.psnr:.1f} dB"])


def psnr(a: np.ndarray, b: np.ndarray) -> float:
    """Of two uint8 pictures."""
    return float(10 * np.log10(255**2 / max(np.square(a.astype(np.float32) - b).mean(), 1e-3)))


def scores(scene: Scene, photos: Collection[Photo]) -> dict[str, float]:
    """The PSNR of each photo's render, over the pixels that it does not ignore."""
    found = {}
    for photo in track(photos, "Scoring"):
        rgba = photo.pixels(scene.viewpoints[photo.name].camera, photo.turns)
        if (counted := rgba[..., 3] != IGNORED).any():
            found[photo.name] = psnr(on_white(rgba)[counted], scene.photograph(photo.name)[counted])
    return found


def scores_again(scene: Scene, source: Path) -> dict[str, float]:
    """Of the photos in the capture `source` that were held out of the scene or, if none was, of every 8th."""
    names = [name for name, view in scene.viewpoints.items() if view.held_out] or [*scene.viewpoints][::HOLD_OUT_EVERY]
    with TemporaryDirectory() as work:
        photos = [photo for photo in next(readings(source, Work(Path(work)))).photos if photo.name in names]
        if not photos:
            raise InputError(f"{source} has none of the photos of this scene.")
        return scores(scene, photos)
