"""The Space of a dry run, under the real `spaces` package and its fork. Only the scheduler and CUDA are stand-ins."""

import os
from urllib.parse import parse_qsl, urlsplit

import psutil
import pytest
from gradio_client import handle_file
from gradio_client.exceptions import AppError
from servers import SMALL, app_process, connect, holding, quick_app, read_video, serving, shows, wait_for

from conrf.cli.publish import publish
from conrf.io.hub import shipped

WITHOUT_CUDA = """
import spaces.zero.torch as gpu
gpu.init = gpu.move = lambda *args, **options: None
assert conrf.__file__.startswith(os.getcwd())
conrf.app.examples.OPENING.update(refine=False)
conrf.app.server.SWEEP_EVERY = 1000
"""


class Scheduler:
    def __init__(self):
        self.calls, self.idle, self.quota = [], True, 120

    def answer(self, method, url, body):
        path, query = urlsplit(url).path, dict(parse_qsl(urlsplit(url).query))
        self.calls.append((path, query))
        if int(query.get("durationSeconds", 0)) > self.quota:
            return 429, {"left": self.quota, "wait": 60}, {}
        return 200, {"idle": self.idle, "nvidiaIndex": 0, "nvidiaUUID": "none", "allowToken": "none"}, {}

    def asked(self, path):
        return [query for called, query in self.calls if called == path]


@pytest.mark.skipif(not os.path.exists("/proc/self/cgroup"), reason="the spaces package needs Linux")
def test_only_refinement_spends_quota(model, tmp_path):
    _, space = publish("me/conrf", ["flower"], space="me/conrf", dry_run=tmp_path / "dry")
    scheduler, oil = Scheduler(), shipped("examples/styles/oil.jpg")
    instant = model.render("flower", model.style(image=oil), **SMALL)
    with serving(scheduler.answer) as url:
        env = {"SPACES_ZERO_GPU": "true", "SPACES_ZERO_DEVICE_API_URL": url, "CONRF_FIT": "0", "HF_HUB_OFFLINE": "1"}
        with app_process(quick_app("app.py", before=WITHOUT_CUDA), tmp_path, cwd=space, **env) as server:
            client = connect(server)
            endpoints = client.view_api(print_info=False, return_format="dict")["named_endpoints"]
            defaults = {
                each["parameter_name"]: each["parameter_default"] for each in endpoints["/stylize"]["parameters"]
            }
            assert "/fit" not in endpoints and defaults["refine"] and scheduler.asked("/startup-report")

            def stylize(**form):
                return client.submit(api_name="/stylize", **{"image": handle_file(oil)} | SMALL | form)

            with pytest.raises(AppError, match="not a picture"):
                stylize(image=handle_file(__file__)).result()
            assert shows(stylize(refine=False).result()[0], instant)
            client.predict(text="fire", api_name="/save_style")
            client.predict(select="the flower", api_name="/select")
            example = stylize(image=None, text="a pencil sketch").result()[0]
            with holding(server, "refinement"):  # it would never end, if it were refined again
                assert stylize(image=None, text="a pencil sketch").result()[0] == example
            assert not scheduler.asked("/schedule")

            refined = read_video(stylize().result()[0])
            assert shows(stylize(refine=False).result()[0], instant, refined)
            stylize(strength=0.5, frames=4).result()  # from the same painting
            [asked], [allowed] = scheduler.asked("/schedule"), scheduler.asked("/allow")
            assert int(asked["durationSeconds"]) <= 60 and psutil.Process(int(allowed["pid"])).ppid() == server.pid

            scheduler.idle = False  # the next call gets a new fork
            with holding(server, "refinement") as refining:
                cancelled = stylize(stroke_size=3)
                wait_for(lambda: refining() and cancelled.outputs())
                cancelled.cancel()
                wait_for(lambda: len(scheduler.asked("/release")) == len(scheduler.asked("/allow")) == 2)

            scheduler.quota = 10
            with holding(server, "refinement") as refining:
                on_cpu = stylize(stroke_size=3)
                wait_for(refining)
                video, *_, notices = stylize(keep_colours=True).result()
                assert "This is the instant look" in notices and "GPU limit" in notices
                assert shows(video, model.render("flower", model.style(image=oil), keep_colours=True, **SMALL), instant)
            assert "The CPU refines it instead" in on_cpu.result()[-1]
            client.close()
    assert "Traceback" not in (tmp_path / "log").read_text()
