"""A kernel's cache follows what it is made of, and nothing else."""

import importlib
import sys

import pytest
from numba.core.caching import _CacheLocator

from conrf.field import jit

SOURCES = {
    "constants": "GAIN = 2\nUNUSED = 0",
    "helper": "from conrf.field.jit import inline\n@inline\ndef shift(x):\n    return x + 1",
    "main": (
        "from conrf.field.jit import inline, kernel\nfrom toy_constants import GAIN\nfrom toy_helper import shift\n"
        "@kernel\ndef run(x):\n    return later(x)\n@inline\ndef later(x):\n    return shift(x) * GAIN"
    ),
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Edit the toy modules and import them afresh. Gives the kernel's result for 1, and whether it was cached."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def edited(**sources):
        for name, source in (SOURCES | sources).items():
            (tmp_path / f"toy_{name}.py").write_text(source)
            sys.modules.pop(f"toy_{name}", None)
        importlib.invalidate_caches()
        jit._digest.cache_clear()
        kernel = importlib.import_module("toy_main").run
        return kernel(1), bool(kernel.stats.cache_hits)

    return edited


def test_a_kernel_is_compiled_again_only_when_an_ingredient_changes(run):
    assert run() == (4, False)
    assert run() == run(constants="GAIN = 2\nUNUSED = 1") == (4, True)
    assert run(constants="GAIN = 3") == (6, False)
    assert run(helper=SOURCES["helper"].replace("+ 1", "+ 2")) == (6, False)


def test_kernels_run_where_no_folder_is_writable(run, monkeypatch):
    def refuse(_):
        raise PermissionError

    monkeypatch.setattr(_CacheLocator, "ensure_cache_path", refuse)
    assert run() == run() == (4, False)
