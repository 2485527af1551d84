"""`conrf evaluate`: the published figures, as Markdown tables. docs/results.md states the protocol."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from ..errors import InputError
from ..fit.report import scores_again
from ..model import ConRF
from ..progress import track


def evaluate(
    model: ConRF,
    what: str,
    scenes: Sequence[str],
    masks: Path | None = None,
    capture: Path | None = None,
    images: Sequence[Path] = (),
    texts: Sequence[str] = (),
) -> str:
    """`what` is "consistency", "psnr" or "selection"."""
    if what == "psnr":
        if capture is None or len(scenes) != 1:
            raise InputError("Give one scene, and the capture that it was fitted from as --capture.")
        return _table(["Photo", "Size", "PSNR"], _held_out(model, scenes[0], capture))
    if what == "selection":
        if masks is None:
            raise InputError("Give --masks: a folder of masks with an index.json.")
        return _table(["Scene", "Phrase", "IoU"], _selection(model, scenes, masks))
    try:
        from .consistency import COLUMNS, consistency
    except ModuleNotFoundError as error:
        raise InputError(f'This needs {error.name}. Install it with `pip install -e ".[evaluate]"`.') from error
    return _table(COLUMNS, consistency(model, scenes or model.scenes, images, texts))


def _held_out(model: ConRF, name: str, source: Path) -> list[tuple]:
    scene, rows = model.open(name), []
    for photo, score in scores_again(scene, source).items():
        view = scene.viewpoints[photo]
        rows.append((photo + " (trained on)" * (not view.held_out), "{}x{}".format(*view.camera.size), score))
    return [*rows, ("mean", "", np.mean([row[-1] for row in rows]))]


def _selection(model: ConRF, scenes: Sequence[str], folder: Path) -> list[tuple]:
    """Each case's scene is the one of `scenes` with that file stem, or else the shipped one."""
    files, rows = {Path(scene).stem: scene for scene in scenes}, []
    for scene, view, phrase, wanted in track(read_cases(folder), "Selecting"):
        found = model.mask(files.get(scene, scene), phrase, view=view)[0] > 0.5
        rows.append((scene, phrase, overlap(found, wanted)))
    return [*rows, ("mean", "", np.mean([row[-1] for row in rows]))]


def read_cases(folder: Path) -> list[tuple[str, str, str, Image.Image]]:
    """The scene, view, phrase and mask of each entry of the folder's index.json."""
    try:
        index = json.loads((folder / "index.json").read_bytes())
        cases = [(c["scene"], c["view"], c["prompt"], Image.open(folder / c["mask"]).convert("L")) for c in index]
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f'{folder / "index.json"} must list masks, each with "scene", "view", "prompt" and "mask" ({error}).'
        ) from error
    if not cases:
        raise InputError(f"{folder / 'index.json'} lists no masks.")
    return cases


def overlap(found: np.ndarray, mask: Image.Image) -> float:
    """Intersection over union; 1 if both are empty."""
    wanted = np.asarray(mask.resize(found.shape[::-1], Image.Resampling.NEAREST)) > 0
    return float((found & wanted).sum() / (found | wanted).sum()) if (found | wanted).any() else 1.0


def _table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [[f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [columns, ["---"] * len(columns), *cells])
