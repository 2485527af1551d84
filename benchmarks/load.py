"""Many clients at once against the app, on this computer: is each video the right one, and does memory level off?"""

import argparse
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import psutil
from gradio_client import Client, handle_file
from gradio_client.utils import QueueError

from conrf import ConRF
from conrf.io.hub import shipped

TEXTS = ("fire", "blue ice", "a pencil drawing")
IMAGES = ("glass", "watercolor")
Request = tuple[str, str]  # a scene, and one of TEXTS or IMAGES


def style_of(name: str) -> dict[str, str]:
    return {"text": name} if name in TEXTS else {"image": str(shipped(f"examples/styles/{name}.jpg"))}


def visit(url: str, requests: list[Request], cameras: dict[str, int], folder: str, server: psutil.Process) -> list:
    """For each request: when it ended, the server's memory then, the request, and its video or None for "busy"."""
    client, results = Client(url, verbose=False, analytics_enabled=False, download_files=folder), []
    for scene, name in requests:
        style = {key: handle_file(value) if key == "image" else value for key, value in style_of(name).items()}
        try:
            video = client.predict(scene=scene, refine=False, **style, **cameras, api_name="/stylize")[0]
        except QueueError:
            video = None
        results.append((time.monotonic(), server.memory_info().rss, (scene, name), video))
    client.close()
    return results


def nearest(video: str, references: dict[Request, np.ndarray]) -> Request | None:
    _, *frames = imageio_ffmpeg.read_frames(video)
    found = np.frombuffer(b"".join(frames), np.uint8).astype(np.int16)
    gaps = {key: np.abs(found - ours.ravel()).mean() for key, ours in references.items() if ours.size == found.size}
    return min(gaps, key=gaps.__getitem__, default=None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"clients": 8, "requests": 200, "frames": 60, "size": 504}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    model, cameras = ConRF.from_pretrained(), {"frames": args.frames, "size": args.size}
    kinds = [(scene, name) for scene in model.scenes for name in TEXTS + IMAGES]
    requests = random.Random(0).choices(kinds, k=args.requests)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-u", "-m", "conrf", "app", "--port", str(port)]
        server = psutil.Popen(command, env=os.environ | {"GRADIO_TEMP_DIR": f"{folder}/app"}, stdout=subprocess.PIPE)
        try:
            next(line for line in server.stdout if b"Running on" in line)
            start, url = time.monotonic(), f"http://127.0.0.1:{port}"
            with ThreadPoolExecutor(args.clients) as pool:
                shares = [requests[i :: args.clients] for i in range(args.clients)]
                visits = [pool.submit(visit, url, share, cameras, folder, server) for share in shares]
                results = sorted(result for done in visits for result in done.result())
            status = Path(f"/proc/{server.pid}/status")
            peak = status.read_text().partition("VmHWM:")[2].split()[0] if status.exists() else None
        finally:
            server.terminate()
            server.wait()
        references = {key: model.render(key[0], model.style(**style_of(key[1])), **cameras) for key in set(requests)}
        right = {(key, video): nearest(video, references) == key for *_, key, video in results if video}
    counts = Counter("busy" if not video else "right" if right[key, video] else "wrong" for *_, key, video in results)
    quarters = [max(part) / 1e9 for part in np.array_split([memory for _, memory, *_ in results], 4)]
    print(f"{args.requests} requests from {args.clients} clients, {cameras}, in {results[-1][0] - start:.0f} s")
    print(", ".join(f"{counts[kind]} {kind}" for kind in ("right", "busy", "wrong")))
    print("Server memory, in each quarter of the run:", ", ".join(f"{size:.2f}" for size in quarters), "GB")
    if peak:
        print(f"Peak: {int(peak) * 1024 / 1e9:.2f} GB")
    sys.exit(counts["wrong"] > 0)


if __name__ == "__main__":
    main()
