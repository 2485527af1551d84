"""Each open page's jobs. They belong to a secret that the browser keeps, so they outlast a reload."""

import time
from collections.abc import Mapping
from itertools import product
from threading import Lock
from typing import Any

from ..errors import InputError
from . import examples, store
from .job import Job
from .studio import DOWNLOADS, Studio

REQUESTS = [*product(("global", "local"), ("scene", "select", "stylize", *DOWNLOADS)), ("capture", "fit")]
PATIENCE = 120  # seconds without a word from a page, after which only its fit goes on. Hidden tabs ask each minute.


class Visitor:
    def __init__(self, opening: Job) -> None:
        self.jobs = {("global", "stylize"): opening}  # the latest, by tab and kind
        self.fitted: Job | None = None  # the last fit that ended well
        self.refusal = self.fit_refusal = ""  # why the last request, and the last for a fit, was not started
        self.told: list[Job] = []  # the jobs that the status bar speaks of
        self.seen = time.monotonic()

    @property
    def own(self) -> Job | None:
        if (fit := self.jobs.get(("capture", "fit"))) and "scene_file" in fit.results and not fit.cancelled:
            self.fitted = fit
        return self.fitted

    def cancel(self, fit: bool) -> None:
        for (_, kind), job in self.jobs.items():
            if (kind == "fit") == fit and not job.idle:
                job.cancel()


class Visitors:
    def __init__(self, studio: Studio) -> None:
        self.studio, self._all, self._lock = studio, dict[str, Visitor](), Lock()
        first = studio.read("stylize", {"scene": studio.scenes.names[0]} | examples.OPENING)
        self.opening = studio.start("stylize", first, idle=True)

    def get(self, secret: object) -> Visitor:
        with self._lock:
            visitor = self._all.setdefault(str(secret)[:64], Visitor(self.opening))
            visitor.seen = time.monotonic()
            return visitor

    def ask(self, secret: object, tab: str, kind: str, form: Mapping[str, Any]) -> None:
        """Start a job in place of those that it outdates. A request that is refused stops nothing."""
        visitor, order = self.get(secret), None
        try:
            if (tab, kind) not in REQUESTS:
                raise InputError("This page is out of date. Please reload it.")
            order, visitor.refusal = self.studio.read(kind, form, visitor.own), ""
        except InputError as error:
            visitor.refusal = str(error)
        visitor.fit_refusal = visitor.refusal if kind == "fit" else visitor.fit_refusal
        same = visitor.jobs.get((tab, kind))
        if not order or (same and same.order == order and not (same.idle or same.cancelled or same.done.is_set())):
            return  # the second half of a double click changes nothing
        jobs, told = visitor.jobs.copy(), [job for job in visitor.told if kind == "scene" or not job.done.is_set()]
        for (its_tab, its_kind), job in visitor.jobs.items():
            drop, stop = _outdates(kind, order, its_kind, job.order, tab == its_tab)
            if drop:
                del jobs[its_tab, its_kind]
            if stop and not job.idle:
                job.cancel()
                told = [each for each in told if each is not job]
        jobs[tab, kind] = self.studio.start(kind, order)
        visitor.jobs, visitor.told = jobs, [*told, jobs[tab, kind]]

    def sweep(self) -> None:
        with self._lock:
            for secret, visitor in list(self._all.items()):
                if (silence := time.monotonic() - visitor.seen) > PATIENCE:
                    visitor.cancel(fit=False)
                if silence > store.LIFETIME:
                    self._all.pop(secret).cancel(fit=True)


def _outdates(kind: str, order: Any, earlier_kind: str, earlier: Any, same_tab: bool) -> tuple[bool, bool]:
    """Whether a new request takes an earlier job's results off the page, and whether it stops that job."""
    repeats = same_tab and kind == earlier_kind
    if "fit" in (kind, earlier_kind):
        return repeats, repeats
    if repeats or order.scene != earlier.scene:
        return True, True
    if "scene" in (kind, earlier_kind):
        return False, False
    stale = same_tab and earlier_kind in DOWNLOADS and order != earlier
    return stale, order != earlier or kind not in DOWNLOADS  # a download waits for the refinement that it needs
