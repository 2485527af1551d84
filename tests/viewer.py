"""Chromium, and the viewer library of an exported page served from its npm packages. `.ci/run` installs both."""

import os
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

PACKAGES = Path(__file__).with_name("node_modules")
PINNED = re.compile(r"https://cdn\.jsdelivr\.net/npm/(.+?)@[\d.]+/(.+)")
TURNED_OFF = "gpu quic background-networking component-update sync"


def require(present, what):
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{what} is not installed: see .ci/run")


@contextmanager
def chromium():
    require(program := shutil.which("chromium") or shutil.which("google-chrome"), "Chromium")
    flags = ["--no-first-run", "--enable-unsafe-swiftshader", *(f"--disable-{name}" for name in TURNED_OFF.split())]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=flags)


def serve_viewer(page, appended=b""):
    """Call it after any route that blocks the network, since the latest route wins."""
    require(PACKAGES.is_dir(), "The viewer library")

    def answer(route):
        body = PACKAGES.joinpath(*PINNED.match(route.request.url).groups()).read_bytes() + appended
        route.fulfill(body=body, content_type="text/javascript", headers={"Access-Control-Allow-Origin": "*"})

    page.route(PINNED, answer)
