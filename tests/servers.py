"""Servers on this computer for the tests to talk to, and a reader for the videos that come back."""

import base64
import hashlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import unquote, urlsplit

import huggingface_hub.constants
import huggingface_hub.hf_api
import imageio_ffmpeg
import numpy as np
import psutil
from gradio_client import Client

from conrf.io import hub

SMALL = {"frames": 3, "size": 160}
QUICK_APP = """
import os, runpy, sys, tempfile, time
import conrf, conrf.app.examples, conrf.style.refine
from conrf.progress import track

def holdable(work, function, folder=os.path.dirname(tempfile.gettempdir())):
    def held(*arguments, **options):
        with tempfile.NamedTemporaryFile(prefix=f"held {{work}} ", dir=folder):
            while os.path.exists(f"{{folder}}/hold {{work}}"):
                time.sleep(*track([0.05], "Holding"))
        return function(*arguments, **options)
    return held

conrf.ConRF.fit, conrf.Painting.save = holdable("fit", conrf.ConRF.fit), holdable("refinement", conrf.Painting.save)
conrf.app.examples.OPENING.update({small})
conrf.style.refine.EFFORT, conrf.style.refine.WATCH_EVERY = 0.002, 1
{before}
sys.argv = {argv}
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def read_video(path):
    reader = imageio_ffmpeg.read_frames(str(path))
    width, height = next(reader)["size"]
    return np.stack([np.frombuffer(frame, np.uint8).reshape(height, width, 3) for frame in reader])


def distance(a, b):
    assert a.shape == b.shape, (a.shape, b.shape)
    return np.abs(a.astype(np.float32) - b).mean()


def shows(video, frames, *others):
    """Whether a video file holds `frames`, as nearly as compression allows, rather than any of `others`."""
    found = read_video(video)
    return distance(found, frames) < min([12, *(distance(found, other) for other in others)])


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def app_process(arguments, folder, cwd=None, **env):
    """Python with `arguments`, once it serves. `folder` gets its output as log, and its temporary files in tmp/."""
    port, log = free_port(), folder / "log"
    (folder / "tmp").mkdir()
    env = os.environ | {"GRADIO_SERVER_PORT": str(port), "TMPDIR": str(folder / "tmp"), "PYTHONUNBUFFERED": "1"} | env
    with log.open("w") as stream:
        before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would pass on its deafness
        process = subprocess.Popen(
            [sys.executable, *arguments], cwd=cwd or folder, env=env, stdout=stream, stderr=stream
        )
        signal.signal(signal.SIGINT, before)
    try:
        wait_for(lambda: "Running on" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        process.url, process.folder = f"http://127.0.0.1:{port}", folder
        yield process
    finally:
        children = psutil.Process(process.pid).children() if process.poll() is None else []
        process.terminate()
        process.wait(240)
        for child in children:  # ZeroGPU's forks
            with suppress(psutil.NoSuchProcess):
                child.kill()


@contextmanager
def serving(answer):
    """The URL of a server that replies with `answer(method, url, body)`: a status, JSON or bytes, and headers."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body, headers = answer(
                self.command, self.path, self.rfile.read(int(self.headers["Content-Length"] or 0))
            )
            kind = "application/octet-stream" if isinstance(body, bytes) else "application/json"
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            for name, value in {"Content-Type": kind, "Content-Length": len(body), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        do_HEAD = do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class StandInHub:
    """As much of the Hub's HTTP API as creating, uploading, listing and downloading need, without LFS or history."""

    def __init__(self):
        self.repos, self.created, self.downloads, self.refusal, self.url = {}, [], [], None, None
        self.private = set()

    def answer(self, method, url, body):
        path = unquote(urlsplit(url).path)
        if self.refusal:
            return 403, {"error": self.refusal}, {}
        if path == "/api/validate-yaml":
            return 200, {}, {}
        if path == "/api/repos/create":
            self.created.append(asked := json.loads(body))
            kind, repo = asked.get("type") or "model", f"{asked['organization']}/{asked['name']}"
            if (kind, repo) not in self.repos and asked.get("visibility") == "private":
                self.private.add((kind, repo))
            self.repos.setdefault((kind, repo), {})
            return 200, {"url": f"{self.url}/{'spaces/' * (kind == 'space')}{repo}"}, {}
        api = re.match(r"/api/(model|space)s/([^/]+/[^/]+)/?(\w*)", path)
        resolve = re.fullmatch(r"/([^/]+/[^/]+)/resolve/\w+/(.+)", path)
        key = api.group(1, 2) if api else ("model", resolve and resolve[1])
        if key not in self.repos:
            return 404, {}, {"X-Error-Code": "RepoNotFound"}
        files = self.repos[key]
        commit = hashlib.sha1(b"".join(files.values())).hexdigest()
        if api:
            return 200, self._api(api[3], key, files, commit, body), {}
        if resolve[2] not in files:
            return 404, {}, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}
        self.downloads += [resolve[2]] * (method == "GET")
        return (
            200,
            files[resolve[2]],
            {"X-Repo-Commit": commit, "ETag": f'"{hashlib.sha1(files[resolve[2]]).hexdigest()}"'},
        )

    def _api(self, action, key, files, commit, body):
        repo = key[1]
        if action == "preupload":
            asked = json.loads(body)["files"]
            return {"files": [{"path": file["path"], "uploadMode": "regular", "shouldIgnore": False} for file in asked]}
        if action == "commit":
            for line in map(json.loads, body.splitlines()):
                if line["key"] == "file":
                    files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
                elif line["key"] == "deletedFile":
                    del files[line["value"]["path"]]
            return {"commitUrl": f"{self.url}/{repo}/commit/{commit}", "commitOid": commit}
        if action == "tree":
            return [
                {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
                for name, data in files.items()
            ]
        return {
            "id": repo,
            "sha": commit,
            "private": key in self.private,
            "siblings": [{"rfilename": name} for name in files],
        }


@contextmanager
def stand_in_hub(monkeypatch, cache):
    """Points this process's Hub client at a `StandInHub`, with an empty cache and a token of no worth."""
    stand_in, constants = StandInHub(), huggingface_hub.constants
    with serving(stand_in.answer) as stand_in.url:
        monkeypatch.setenv("HF_TOKEN", "stand-in")
        monkeypatch.setattr(constants, "ENDPOINT", stand_in.url)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", stand_in.url + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", stand_in.url)
        hub._fetch.cache_clear()
        yield stand_in


def quick_app(script, *arguments, before=""):
    """Arguments for Python that run the app's `script` with tiny videos on its page, and short refinements."""
    return ["-c", QUICK_APP.format(small=SMALL, before=before, argv=[str(script), *arguments])]


@contextmanager
def holding(server, work):
    """No "fit" or "refinement" of a `quick_app` ends within the block. Yields a test of whether one is being held."""
    (hold := server.folder / f"hold {work}").touch()
    try:
        yield lambda: any(server.folder.glob(f"held {work} *"))
    finally:
        hold.unlink()


def connect(server):
    return Client(server.url, verbose=False, analytics_enabled=False, download_files=server.folder / "downloads")
