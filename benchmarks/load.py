"""Many clients at once against the app on this computer, while it fits a capture.

Is each video the right one? What does it cost? Does memory level off, and is anything left after the stop?
"""

import argparse
import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import imageio_ffmpeg
import numpy as np
import psutil
from gradio_client import Client, handle_file

from conrf import ConRF
from conrf.io.hub import shipped

TEXTS = ("fire", "blue ice", "a pencil drawing")
IMAGES = ("glass", "watercolor")
Request = tuple[str, str]  # a scene, and one of TEXTS or IMAGES. The app paints each one anew.


class Result(NamedTuple):
    end: float
    seconds: float
    memory: int  # the server's, at the end
    request: Request
    video: str


def style_of(name: str) -> dict[str, str]:
    return {"text": name} if name in TEXTS else {"image": str(shipped(f"examples/styles/{name}.jpg"))}


def cpu_seconds(process: psutil.Process) -> float:
    """With those of its children that have ended, such as ffmpeg."""
    return sum(process.cpu_times()[:4])


def visit(client: Client, requests: list[Request], cameras: dict[str, int], server: psutil.Process) -> list[Result]:
    results = []
    for scene, name in requests:
        start, style = time.monotonic(), {k: handle_file(v) if k == "image" else v for k, v in style_of(name).items()}
        video = client.predict(scene=scene, refine=False, **style, **cameras, api_name="/stylize")[0]
        end = time.monotonic()
        results.append(Result(end, end - start, server.memory_info().rss, (scene, name), video))
    return results


def is_right(result: Result, count: int, references: dict[Request, np.ndarray]) -> bool:
    """Whether the video is whole, and its first and middle frames are nearest to those of its own request."""
    _, *frames = imageio_ffmpeg.read_frames(result.video)
    found = np.frombuffer(frames[0] + frames[count // 2], np.uint8).astype(np.int16)
    gaps = {key: np.abs(found - ours.ravel()).mean() for key, ours in references.items() if ours.size == found.size}
    return len(frames) == count and min(gaps, key=gaps.__getitem__, default=None) == result.request


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"clients": 8, "requests": 100, "frames": 60, "size": 504}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--capture", type=Path, help="a folder to fit: once alone, to learn its cost, and once more")
    parser.add_argument("--quality", default="draft")
    args = parser.parse_args()
    model, cameras = ConRF.from_pretrained(), {"frames": args.frames, "size": args.size}
    kinds = [(scene, name) for scene in model.scenes for name in TEXTS + IMAGES]
    requests = random.Random(0).choices(kinds, k=args.requests)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        (scratch := Path(folder, "app")).mkdir()
        capture = args.capture and [handle_file(shutil.make_archive(f"{folder}/capture", "zip", args.capture))]
        command = [sys.executable, "-u", "-m", "conrf", "app", "--port", str(port)]
        server = psutil.Popen(command, env=os.environ | {"TMPDIR": str(scratch)}, stdout=subprocess.PIPE)
        try:
            next(line for line in server.stdout if b"Running on" in line)
            while not any(scratch.glob("conrf-*/*/original.mp4")):  # the last part of the page's opening example
                time.sleep(1)
            settings = {"verbose": False, "analytics_enabled": False, "download_files": folder}
            fitter, *clients = (Client(f"http://127.0.0.1:{port}", **settings) for _ in range(args.clients + 1))
            fit_cost = -cpu_seconds(server)
            if capture:
                fitter.predict(capture, args.quality, api_name="/fit")
            start, before = time.monotonic(), cpu_seconds(server)
            fit_cost += before
            with ThreadPoolExecutor(args.clients + 1) as pool:
                fit = pool.submit(lambda: capture and fitter.predict(capture, args.quality, api_name="/fit"))
                shares = [requests[i :: args.clients] for i in range(args.clients)]
                visits = [pool.submit(visit, *own, cameras, server) for own in zip(clients, shares, strict=True)]
                results = sorted(result for done in visits for result in done.result())
                fit.result()
            cost, status = cpu_seconds(server) - before - fit_cost, Path(f"/proc/{server.pid}/status")
            peak = int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024 if status.exists() else np.nan
        finally:
            server.terminate()
            server.wait()
        left = [path for path in scratch.rglob("*") if path.is_file()]
        references = {}
        for scene, name in sorted(set(requests)):
            path = model.orbit(scene, args.frames)[[0, args.frames // 2]]
            references[scene, name] = model.render(scene, model.style(**style_of(name)), path=path, size=args.size)
        wrong = sum(not is_right(result, args.frames, references) for result in results)
    quarters = [max(part) / 1e9 for part in np.array_split([result.memory for result in results], 4)]
    print(f"{args.requests} requests from {args.clients} clients, {cameras}, in {results[-1].end - start:.0f} s")
    print(f"Wrong videos: {wrong}. Median wait: {np.median([result.seconds for result in results]):.1f} s")
    print(f"CPU time: {cost / args.requests:.2f} s a video, beyond the fit's {fit_cost:.0f} s")
    print(f"Memory, by quarters of the run: {', '.join(f'{size:.2f}' for size in quarters)} GB; peak {peak / 1e9:.2f}")
    print(f"Files left after the stop: {len(left)}")
    sys.exit(bool(wrong or left))


if __name__ == "__main__":
    main()
