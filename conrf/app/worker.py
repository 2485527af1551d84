"""Runs jobs on the model one at a time, streams what they send, and stops them when nobody is listening."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Event
from typing import Any

import torch

from ..errors import InputError, noticing
from ..model import ConRF
from ..progress import listening
from .uploads import EXAMPLE_STYLES

Message = dict[str, Any]  # new values of outputs by name, or a "progress", a "notice" or an "error"
Send = Callable[..., None]  # takes a message's entries as keywords
Job = Callable[[ConRF, Send, Any], None]
TICK = 0.25  # seconds between reports of progress. Gradio and ZeroGPU can cancel only between messages.


def on_zero_gpu() -> bool:
    return os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true")


class Worker:
    """On ZeroGPU, `stream` runs in a forked process. The parent then never loads the model or starts the thread."""

    def __init__(self, weights: Path, device: str | None) -> None:
        self.weights, self.device = weights, device
        self._thread, self._stopped = ThreadPoolExecutor(1), Event()
        self.stream: Callable[[Job, Any], Iterator[Message]] = self._stream
        if on_zero_gpu():
            import spaces

            self.stream = spaces.GPU(self._stream, duration=lambda job, order: order.gpu_seconds)
        self.has_gpu = device.startswith("cuda") if device else torch.cuda.is_available()

    @cached_property
    def model(self) -> ConRF:
        return ConRF.from_pretrained(self.weights, device=self.device)

    def warm_up(self, job: Job, scene: Path) -> None:
        """Spare the first visitor the downloads and the compiling of kernels. Bad weights are reported now."""
        if on_zero_gpu():  # by way of the caches on disk, and at no cost to anyone's quota
            with tempfile.TemporaryDirectory() as folder:
                command = [sys.executable, "-m", "conrf", "render", str(scene), f"--weights={self.weights.absolute()}"]
                command += ["--device=cpu", "--frames=1", "--size=64", f"--output={folder}/warm.png"]
                command += ["--text=ink", f"--mix-image={EXAMPLE_STYLES[0]}"]
                subprocess.run(command, cwd=Path(__file__).parents[2], check=True)
        else:
            self._thread.submit(self._work, self.model, job, scene, lambda **message: None, self._stopped)

    def stop(self) -> None:
        """Cancel the job in hand at its next report of progress."""
        self._stopped.set()

    def _stream(self, job: Job, order: Any) -> Iterator[Message]:
        self.stop()  # the warm-up, if it is still going
        self._stopped = stopped = Event()
        messages: SimpleQueue[Message | None] = SimpleQueue()
        latest = {"progress": ("Working", None)}

        def send(**message: Any) -> None:
            (latest.update if "progress" in message else messages.put)(message)

        running = self._thread.submit(lambda: self._work(self.model, job, order, send, stopped))
        running.add_done_callback(lambda _: messages.put(None))
        try:
            while True:
                try:
                    if (message := messages.get(timeout=TICK)) is None:
                        return running.result()
                    yield message
                except Empty:
                    yield latest.copy()
        finally:
            stopped.set()

    @staticmethod
    def _work(model: ConRF, job: Job, order: Any, send: Send, stopped: Event) -> None:
        def report(label: str, share: float) -> None:
            if stopped.is_set():
                raise CancelledError
            send(progress=(label, share))

        try:
            with listening(report), noticing(lambda sentence: send(notice=sentence)):
                job(model, send, order)
        except InputError as error:
            send(error=str(error))
