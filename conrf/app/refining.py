"""Refinement as a job, here or in the process that ZeroGPU forks. Nothing else ever spends a visitor's GPU quota."""

import os
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import gradio as gr

from ..model import ConRF
from ..render.paint import Watch
from ..render.painting import Painting
from ..video import write_frames
from .job import TICK, Job
from .order import Order, changed

STILL_EVERY = 2.0  # seconds
GPU_SECONDS = 35  # for each style. ZeroGPU adds half again, and one who is not signed in has 120 a day.


def on_zero_gpu() -> bool:
    return os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true")


def paint(model: ConRF, order: Order, watch: Watch | None = None, **brush: Any) -> Painting:
    style, rest, options = order.style.make(model), order.rest.make(model), changed(replace(order.brush, **brush))
    return model.paint(order.scene, style, watch, select=order.selection, rest=rest, **options)


def refine(model: ConRF, job: Job, target: Path) -> None:
    """Save the refined painting as `target`, and show its first frame as it improves."""
    shown = -STILL_EVERY

    def watch(painting: Painting) -> None:
        nonlocal shown
        if time.monotonic() > shown + STILL_EVERY:
            shown, progress = time.monotonic(), job.progress
            frames = model.stream(job.order.scene, painting, frames=1)
            job.show(refining=write_frames(job.folder / f"refining-{shown:.0f}.jpg", frames)[0])
            job.progress = progress

    if not target.exists():  # someone ahead may have asked for the same
        paint(model, job.order, watch).save(target)


class ZeroGpu:
    """What the fork learns is lost with it, so its results come back as files."""

    def __init__(self, on_cpu: ConRF, device: str | None) -> None:
        import spaces

        def seconds(order: Order, *_: Path) -> int:
            return GPU_SECONDS * (bool(order.style) + bool(order.rest))

        self._on_cpu, self._device, self._stream = on_cpu, device, spaces.GPU(self._in_fork, duration=seconds)

    def refine(self, job: Job, target: Path) -> None:
        """Raises gr.Error if no GPU is to be had."""
        if not target.exists():
            with closing(self._stream(job.order, job.folder, target)) as news:
                for progress, results in news:
                    job.report(*progress)
                    job.show(**results)

    @cached_property
    def _model(self) -> ConRF:
        model = ConRF.from_pretrained(self._on_cpu.repository.weights, device=self._device)
        model.cache = self._on_cpu.cache  # the scene is traced already, for the instant look
        return model

    def _in_fork(self, order: Order, folder: Path, target: Path) -> Iterator[tuple]:
        job = Job(folder, order).start(lambda job: refine(self._model, job, target))
        try:
            while not job.done.wait(TICK):
                yield job.progress, job.results
        finally:
            job.cancel()
            job.done.wait()
        if job.error:
            raise gr.Error(job.error, print_exception=False)
