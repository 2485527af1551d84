"""The paper's window-size ablation: selection from one CLIP embedding a window, against our patch tokens.

    python benchmarks/windows.py flower CAPTURE MASKS docs/images/windows.jpg

The selection volume is rebuilt from two of the capture's photos for each extractor, and scored on the first of the
masks (see `conrf evaluate selection`) that belongs to the scene.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from conrf.cache import Cache
from PIL import Image, ImageDraw

from conrf import ConRF, Selection
from conrf.cli.evaluate import overlap, read_cases
from conrf.fit.capture import open_capture
from conrf.fit.dataset import Dataset
from conrf.fit.pipeline import sample_views
from conrf.highlight import highlight
from conrf.options import STANDARD_SIDE
from conrf.render.shot import Shot
from conrf.render.stage import Stage
from conrf.scene.selection.build import build_selection
from conrf.scene.selection.windows import patch_features, window_features

EXTRACTORS = {f"{side}-pixel windows": window_features(side) for side in (32, 64, 128)} | {
    "patch tokens": patch_features
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("scene", "capture", "masks", "picture"):
        parser.add_argument(name)
    args, model, tiles = parser.parse_args(), ConRF.from_pretrained(), []
    scene = model.open(args.scene)
    _, view, phrase, wanted = next(case for case in read_cases(Path(args.masks)) if case[0] == Path(args.scene).stem)
    with tempfile.TemporaryDirectory() as work, open_capture(args.capture, Path(work)) as capture:
        photos, views = sample_views(scene.field, Dataset.read(capture, STANDARD_SIDE))
    shot, plain = Shot.plan(scene, 1, STANDARD_SIDE, view, None), model.render(args.scene, view=view)[0]
    print("| Features | IoU | Seconds |\n|---|---|---|")
    for name, extract in EXTRACTORS.items():
        start = time.perf_counter()
        rebuilt = replace(scene, selection=build_selection(model.painter.clip, photos[:2], views[:2], extract))
        seconds = time.perf_counter() - start
        mask = next(Stage(rebuilt, shot, model.painter, Cache(2**30), name).masks(Selection(phrase)))
        print(f"| {name} | {overlap(mask > 0.5, wanted):.2f} | {seconds:.0f} |", flush=True)
        tiles.append(Image.fromarray(highlight(plain, mask)).reduce(2))
        ImageDraw.Draw(tiles[-1]).text((4, 2), name, stroke_width=2, stroke_fill="black")
    Image.fromarray(np.hstack(tiles)).save(args.picture, quality=85)


if __name__ == "__main__":
    main()
