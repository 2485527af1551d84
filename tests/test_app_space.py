"""The Space of a dry run, under the real `spaces` package and its fork. Only the scheduler and CUDA are stand-ins."""

import os
from urllib.parse import parse_qsl, urlsplit

import psutil
import pytest
from gradio_client import Client
from gradio_client.exceptions import AppError
from servers import app_process, serving, shows, wait_for

from conrf.cli.publish import publish

SMALL = {"frames": 3, "size": 160}
WITHOUT_CUDA = """
import os, runpy, spaces.zero.torch as gpu
gpu.init = gpu.move = lambda *args, **options: None
import conrf
assert conrf.__file__.startswith(os.getcwd())
runpy.run_path("app.py")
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
def test_the_space_works_on_zero_gpu(model, tmp_path):
    _, space = publish("me/conrf", ["flower"], space="me/conrf", dry_run=tmp_path / "dry")
    scheduler, fire = Scheduler(), model.style(text="fire")
    with serving(scheduler.answer) as url:
        env = {"SPACES_ZERO_GPU": "true", "SPACES_ZERO_DEVICE_API_URL": url, "CONRF_FIT": "0", "HF_HUB_OFFLINE": "1"}
        with app_process(["-c", WITHOUT_CUDA], tmp_path, cwd=space, **env) as server:
            client = Client(server.url, verbose=False, analytics_enabled=False, download_files=tmp_path)
            endpoints = client.view_api(print_info=False, return_format="dict")["named_endpoints"]
            defaults = {
                each["parameter_name"]: each["parameter_default"] for each in endpoints["/stylize"]["parameters"]
            }
            assert "/fit" not in endpoints and defaults["refine"] and scheduler.asked("/startup-report")

            def stylize(**form):
                return client.submit(api_name="/stylize_local", **{"select": "flower", "refine": False} | SMALL | form)

            with pytest.raises(AppError, match="Describe a style"):
                stylize().result()
            assert not scheduler.asked("/schedule")  # bad input costs no quota

            wanted = model.render("flower", fire, select="flower", **SMALL)
            assert shows(stylize(text="fire").result()[0], wanted, model.render("flower", **SMALL))
            assert "a bicycle" in stylize(text="fire", select="a bicycle").result()[-1]
            [worker] = [int(query["pid"]) for query in scheduler.asked("/allow")]
            assert psutil.Process(worker).ppid() == server.pid

            long = stylize(text="fire", refine=True, frames=120, size=1008)
            wait_for(lambda: long.outputs())
            long.cancel()
            wait_for(lambda: len(scheduler.asked("/release")) == 3)

            scheduler.idle = False  # the next call gets a new fork
            assert shows(stylize(text="fire").result()[0], wanted) and len(scheduler.asked("/allow")) == 2
            scheduler.quota = 10
            with pytest.raises(AppError, match="GPU limit"):
                stylize(text="fire").result()
            client.close()
    assert "Traceback" not in (tmp_path / "log").read_text()
