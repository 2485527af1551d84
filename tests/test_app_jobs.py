"""The app's jobs, lanes and visitors, with work that needs no model."""

import time
import warnings
from threading import Barrier, Event
from types import SimpleNamespace

from servers import wait_for

from conrf import Notice
from conrf.app import store, visitors
from conrf.app.job import FAILED, MOST_WAITING, Job, Lane
from conrf.progress import track


def endless(*_):
    while True:
        time.sleep(*track([0.01], "Sleeping"))


def test_a_lane_keeps_order_tells_each_their_place_and_turns_away_the_rest():
    lane, opened, served, jobs = Lane("render"), Event(), [], []
    for number in range(MOST_WAITING + 2):
        jobs.append(Job(None).start(lambda job, n=number: lane.run(job, lambda: (opened.wait(), served.append(n)))))
        wait_for(lambda: jobs[-1] in lane.line or jobs[-1].done.is_set())
    assert "Too many others are waiting to render" in jobs[-1].error
    wait_for(lambda: "with 3 ahead of you" in jobs[3].progress[0])
    jobs[1].cancel()
    wait_for(lambda: "with 2 ahead of you" in jobs[3].progress[0])
    opened.set()
    wait_for(lambda: all(job.done.is_set() for job in jobs))
    assert served == [0, *range(2, MOST_WAITING + 1)] and not lane.line


def test_idle_work_gives_way():
    lane = Lane("refine")
    idle = Job(None, idle=True).start(lambda job: lane.run(job, endless))
    wait_for(lambda: idle.progress[0] == "Sleeping")
    assert lane.free and lane.run(Job(None), lambda: "served") == "served"


def test_each_job_gets_its_own_notices_and_errors(capsys):
    together = Barrier(2)

    def work(job):
        together.wait()
        Lane("render").run(job, warnings.warn, "For all.", Notice)
        warnings.warn(job.order, Notice, stacklevel=1)
        together.wait()
        job.show(length=1 / len(job.order))

    first, second = (Job(None, order).start(work) for order in ("Mine.", ""))
    assert first.done.wait(240) and second.done.wait(240)
    assert (first.notices, first.error) == (["For all.", "Mine."], None)
    assert (second.notices, second.error) == (["For all.", ""], FAILED) and "ZeroDivision" in capsys.readouterr().err


def test_a_page_that_has_gone_loses_its_render_soon_and_its_fit_later():
    def start(kind, order, idle=False):
        return Job(None, order, idle).start(lambda job: idle or endless())

    scenes = SimpleNamespace(names=["flower"])
    studio = SimpleNamespace(scenes=scenes, start=start, read=lambda kind, form, own=None: SimpleNamespace(**form))
    everyone = visitors.Visitors(studio)
    everyone.ask("secret", "capture", "fit", {})
    everyone.ask("secret", "local", "stylize", {"scene": "flower"})
    visitor = everyone.get("secret")
    fit, render = visitor.jobs["capture", "fit"], visitor.jobs["local", "stylize"]
    for silence, cancelled in (
        (visitors.PATIENCE - 60, []),
        (visitors.PATIENCE, [render]),
        (store.LIFETIME, [fit, render]),
    ):
        visitor.seen = time.monotonic() - silence - 1
        everyone.sweep()
        assert [job for job in (fit, render) if job.cancelled] == cancelled
    assert everyone.get("secret") is not visitor and not everyone.opening.cancelled
