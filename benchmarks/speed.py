"""Times every feature through the API, the command and the app, on a small and a large input, with peak memory.

    python benchmarks/speed.py [api] [command] [app] [--capture FOLDER]

A unit is the time that a decoder of the published shape takes for one 504x378 frame, measured in the same run.
"""

import argparse
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path

import psutil
import torch
from gradio_client import Client, handle_file

from conrf import ConRF
from conrf.io.hub import shipped

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from servers import app_process

Case = tuple[str, Callable[[], object]]
SMALL, LARGE = "flower at 504", "garden at 1920x1080"
INPUTS = {SMALL: ("flower", (504, 378), "the flower"), LARGE: ("garden", (1920, 1080), "the vase")}
IMAGE = str(shipped("examples/styles/glass.jpg"))


@torch.no_grad()
def unit_seconds() -> float:
    """Eight 3x3 convolutions of StyleRF's and ConRF's widths, on a third of a frame at a time."""
    pairs = pairwise((256, 256, 256, 256, 128, 128, 64, 64, 3))
    decoder = torch.nn.Sequential(
        *(m for pair in pairs for m in (torch.nn.Conv2d(*pair, 3, 1, 1), torch.nn.ReLU(True)))
    )
    return 3 * min(measure(partial(decoder, torch.randn(1, 256, 126, 504)), False)[0] for _ in range(3))


def measure(work: Callable[[], object], children: bool) -> tuple[float, int]:
    """Seconds, and the peak resident bytes of this process or of its children."""
    me, peak, done = psutil.Process(), 0, threading.Event()

    def watch() -> None:
        nonlocal peak
        while True:
            with suppress(psutil.Error):
                peak = max(peak, sum(p.memory_info().rss for p in (me.children(True) if children else [me])))
            if done.wait(0.1):
                return

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    work()
    done.set()
    return time.perf_counter() - start, peak


def api(folder: Path, capture: str | None) -> Iterator[Case]:
    model = ConRF.from_pretrained()
    yield "first text style (imports CLIP)", lambda: model.style(text="a woodcut")
    yield "first image style (reads VGG)", lambda: model.style(image=IMAGE)
    model.render("chair", model.style(image=IMAGE), frames=1, size=800, select="the cushion")  # loads the kernels

    def orbit(scene: str, text: str | None = None, **options: object) -> None:
        style = model.style(text=text) if text else model.style(image=IMAGE)
        for _ in model.stream(scene, style, **options):
            pass

    for label, (scene, size, thing) in INPUTS.items():
        yield f"first orbit, {label}", partial(orbit, scene, "a linocut", size=size)
        yield f"next orbit, from a text, {label}", partial(orbit, scene, "molten copper", size=size)
        yield f"next orbit, from a picture, {label}", partial(orbit, scene, size=size)
        yield f"selection preview, {label}", partial(model.mask, scene, thing, frames=1, size=size)
    yield f"first local orbit, {SMALL}", partial(orbit, "flower", "chalk", select="the flower")
    yield f"next local orbit, {SMALL}", partial(orbit, "flower", "jade", select="the flower")
    yield f"orbit refined to a picture, {SMALL}", partial(orbit, "flower", refine=True)
    yield f"orbit refined to a text, {SMALL}", partial(orbit, "flower", "patchwork", refine=True)
    yield "export, garden", lambda: model.export("garden", folder / "a.spz", model.style(text="frost"))
    if capture:
        yield "fit", lambda: model.fit(capture, folder / "api.safetensors")


def command(folder: Path, capture: str | None) -> Iterator[Case]:
    def run(*arguments: object) -> None:
        subprocess.run(
            [sys.executable, "-m", "conrf", *map(str, arguments)], cwd=folder, check=True, capture_output=True
        )

    yield "--help", partial(run, "--help")
    yield f"render --text, {SMALL}", partial(run, "render", "flower", "--text", "fire")
    yield f"render --image, {SMALL}", partial(run, "render", "flower", "--image", IMAGE)
    yield "render --text, garden at 504", partial(run, "render", "garden", "--text", "stained glass")
    yield f"render --text, {LARGE}", partial(run, "render", "garden", "--text", "fire", "--size", "1920x1080")
    if capture:
        yield "fit", partial(run, "fit", Path(capture).absolute())


def app(folder: Path, capture: str | None) -> Iterator[Case]:
    """From the request to the downloaded result, once the scene has been shown."""
    with app_process(["-m", "conrf", "app"], folder) as server:
        client = Client(server.url, verbose=False, analytics_enabled=False, download_files=folder)
        for scene in ("garden", "flower"):
            ask = partial(client.predict, scene=scene, refine=False, api_name="/stylize")
            ask(text="crayon")
            yield f"video from a text, {scene} at 504", partial(ask, text="molten copper")
            yield f"video from a picture, {scene} at 504", partial(ask, image=handle_file(IMAGE))


WAYS = {"api": api, "command": command, "app": app}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ways", nargs="*", default=list(WAYS), help="any of: %(default)s")
    parser.add_argument("--capture", help="also time a default fit of this capture")
    args, unit = parser.parse_args(), unit_seconds()
    print(f"One unit: {unit:.2f} s\n\n| Way | What | Seconds | Units | Peak GB |\n|---|---|---|---|---|")
    for way in args.ways:
        with tempfile.TemporaryDirectory() as folder:
            for name, work in WAYS[way](Path(folder), args.capture):
                seconds, peak = measure(work, children=way != "api")
                print(f"| {way} | {name} | {seconds:.2f} | {seconds / unit:.2f} | {peak / 1e9:.1f} |", flush=True)


if __name__ == "__main__":
    main()
