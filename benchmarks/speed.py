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
from conrf.video import write_frames

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from servers import app_process

Case = tuple[str, Callable[[], object]]
SMALL, LARGE = "flower 60 x 504", "fruit 20 x 1008"
INPUTS = {SMALL: ("flower", 60, 504, "the flower"), LARGE: ("fruit", 20, 1008, "the apple")}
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
    yield "load the weights", ConRF.from_pretrained
    model = ConRF.from_pretrained()
    yield "first text style (reads CLIP)", lambda: model.style(text="a woodcut")
    yield "first image style (reads VGG)", lambda: model.style(image=IMAGE)
    yield "text style", lambda: model.style(text="wet clay")
    yield "image style", lambda: model.style(image=IMAGE)
    model.mask("chair", "the cushion", frames=1)  # loads the compiled kernels
    for label in INPUTS:
        yield from ((f"{name}, {label}", work) for name, work in _api_scene(model, folder, *INPUTS[label]))
    style = model.style(image=IMAGE)
    for scene in ("flower", "chair"):
        yield f"refined orbit, {scene} 60 x 504", partial(model.render, scene, style, refine=True)
    for frames, size in ((60, 504), (600, 504), (60, 1594)):  # ten times the frames, then the pixels
        model = ConRF(model.repository, model.painter)
        yield (
            f"first orbit to MP4, fern {frames} x {size}",
            lambda m=model, n=frames, s=size: write_frames(folder / "a.mp4", m.stream("fern", style, frames=n, size=s)),
        )
    if capture:
        yield "fit", lambda: model.fit(capture, folder / "api.safetensors")


def _api_scene(model: ConRF, folder: Path, scene: str, frames: int, size: int, thing: str) -> Iterator[Case]:
    def orbit(text: str | None, **options: str) -> None:
        for _ in model.stream(scene, model.style(text=text) if text else None, frames=frames, size=size, **options):
            pass

    yield "open the scene", partial(model.open, scene)
    yield "first orbit", partial(orbit, "a linocut")
    yield "next orbit", partial(orbit, "molten copper")
    yield "first selection preview", partial(model.mask, scene, thing, frames=1, size=size)
    yield "next selection preview", partial(model.mask, scene, f"all of {thing}", frames=1, size=size)
    yield "first local orbit", partial(orbit, "chalk", select=thing)
    yield "next local orbit", partial(orbit, "jade", select=thing)
    model.cache = type(model.cache)(model.cache.limit)
    yield "first plain orbit", partial(orbit, None)
    yield "export", lambda: model.export(scene, folder / "a.ply", model.style(text="frost"))
    video = model.render(scene, model.style(text="gouache"), frames=frames, size=size)
    yield "write MP4", partial(write_frames, folder / "a.mp4", video)


def command(folder: Path, capture: str | None) -> Iterator[Case]:
    def run(*arguments: object) -> None:
        subprocess.run(
            [sys.executable, "-m", "conrf", *map(str, arguments)], cwd=folder, check=True, capture_output=True
        )

    yield "--help", partial(run, "--help")
    for label, (scene, frames, size, _) in INPUTS.items():
        yield (
            f"render --text, {label}",
            partial(run, "render", scene, "--text", "fire", "--frames", frames, "--size", size),
        )
    yield f"render --image, {SMALL}", partial(run, "render", "flower", "--image", IMAGE)
    yield f"render --select, {SMALL}", partial(run, "render", "flower", "--text", "fire", "--select", "the flower")
    yield f"render, plain, {SMALL}", partial(run, "render", "flower")
    yield f"render --refine, {SMALL}", partial(run, "render", "flower", "--image", IMAGE, "--refine")
    yield f"mask, {SMALL}", partial(run, "mask", "flower", "the flower")
    yield "export, flower", partial(run, "export", "flower", "--text", "fire")
    if capture:
        yield "fit", partial(run, "fit", Path(capture).absolute())


def app(folder: Path, capture: str | None) -> Iterator[Case]:
    """From the request to the downloaded result. The original's video, which comes after it, is not waited for."""
    with app_process(["-m", "conrf", "app"], folder) as server:
        client, jobs = Client(server.url, verbose=False, analytics_enabled=False, download_files=folder), []

        def ask(endpoint: str, output: int = 0, **form: object) -> None:
            jobs.append(job := client.submit(**form, api_name=endpoint))
            while not any(isinstance(outputs[output], str) for outputs in job.outputs()):
                assert not job.done() or job.result()
                time.sleep(0.005)

        for label, (scene, frames, size, thing) in INPUTS.items():
            form = {"scene": scene, "frames": frames, "size": size}
            client.predict(**form, text="crayon", api_name="/stylize")
            cases = {
                "still of a new style": partial(ask, "/stylize", 1, **form, text="a linocut"),
                "video of a new text style": partial(ask, "/stylize", **form, text="molten copper"),
                "video of a new image style": partial(ask, "/stylize", **form, image=handle_file(IMAGE)),
                "first selection preview": partial(ask, "/select", scene=scene, select=thing),
                "local video": partial(ask, "/stylize_local", **form, text="jade", select=thing),
                "export": partial(ask, "/export", scene=scene, text="frost"),
            }
            for name, work in list(cases.items())[: None if label == SMALL else 2]:
                yield f"{name}, {label}", work
                jobs[-1].result()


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
