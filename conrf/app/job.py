"""Work in the background, and the lanes in which it takes turns."""

import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context
from pathlib import Path
from threading import Event, Thread
from typing import Any, Self, TypeVar

from ..errors import InputError, noticing
from ..progress import listening

Result = TypeVar("Result")
TICK = 0.25  # seconds between looks at work in another thread
MOST_WAITING = 12  # in one lane
FAILED = "Something went wrong on the server, and its log has the details. Please try again."


class Cancelled(Exception):
    """Raised in a job at its next report of progress."""


class Busy(InputError):
    """A lane is full."""


class Job:
    """Other threads read how it stands. The store keeps its `files` for as long as it is referred to."""

    def __init__(self, folder: Path, order: Any = None, idle: bool = False) -> None:
        self.folder, self.order, self.files = folder, order, {folder}
        self.idle = idle  # nobody asked for it, so it gives up its lane to anyone
        self.results: dict[str, Any] = {}  # by the names of the endpoints' outputs
        self.notices: list[str] = []
        self.error: str | None = None
        self.progress: tuple[str, float | None] = ("Starting", None)
        self.line: list[Job] = []  # of the lane that it is in
        self.cancelled, self.done = False, Event()

    def start(self, work: Callable[[Self], object]) -> Self:
        def run() -> None:
            try:
                with listening(self.report), noticing(self.notices.append):
                    work(self)
            except Cancelled:
                pass
            except InputError as error:
                self.error = str(error)
            except Exception:
                traceback.print_exc()
                self.error = FAILED
            self.done.set()

        Thread(target=copy_context().run, args=[run], daemon=True).start()  # ZeroGPU reads the request's context
        return self

    def show(self, **results: Any) -> None:
        self.results = self.results | results

    def report(self, label: str, share: float | None) -> None:
        if self.cancelled or (self.idle and len(self.line) > 1):
            raise Cancelled
        self.progress = label, share

    def cancel(self) -> None:
        self.cancelled = self.cancelled or not self.done.is_set()


class Lane:
    """Runs one piece of work at a time, first come first served."""

    def __init__(self, purpose: str) -> None:
        self.purpose, self.line, self._thread = purpose, list[Job](), ThreadPoolExecutor(1)

    @property
    def free(self) -> bool:
        return all(job.idle or job.cancelled for job in self.line.copy())

    def run(self, job: Job, work: Callable[..., Result], *arguments: Any) -> Result:
        if len(self.line) > MOST_WAITING:
            raise Busy(f"Too many others are waiting to {self.purpose}. Please try again in a few minutes.")
        self.line.append(job)
        job.line = self.line
        context, started = copy_context(), Event()

        def begin() -> Result:
            started.set()
            job.report("Working", None)
            return context.run(work, *arguments)

        try:
            turn = self._thread.submit(begin)
            while not wait([turn], TICK).done:
                if job.cancelled and turn.cancel():
                    raise Cancelled
                if (ahead := self.line.index(job)) and not started.is_set():
                    job.progress = f"Waiting to {self.purpose}, with {ahead} ahead of you", None
            return turn.result()
        finally:
            self.line.remove(job)
            job.line = []
