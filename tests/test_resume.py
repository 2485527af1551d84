"""The one way to resume."""

import numpy as np
import pytest
import torch

from conrf.errors import InputError
from conrf.io.resume import resumable


def never(*_):
    pytest.fail("it was made again")


def test_results_outlive_an_interruption_and_go_when_the_work_ends(tmp_path):
    with pytest.raises(KeyboardInterrupt), resumable(tmp_path / "work") as work:
        work.each("squares", "Squaring", 3, lambda i: torch.tensor(i * i))
        work.files("notes", lambda folder: (folder / "a").write_text("whole"))
        raise KeyboardInterrupt
    with resumable(tmp_path / "work") as work:
        assert work.each("squares", "Squaring", 3, never) == [0, 1, 4]
        assert (work.files("notes", never) / "a").read_text() == "whole"
    assert not list(tmp_path.iterdir())


def test_a_result_is_made_again_when_any_input_changes(tmp_path):
    file, array, made = tmp_path / "photo", np.zeros(5000), []
    file.write_text("a")
    with resumable(tmp_path / "work") as work:
        for change in (list, list, lambda: file.write_text("bb"), lambda: array.put(2500, 1)):
            change()
            work.given(file).given(array, "draft").once("value", lambda: made.append(1) or 1)
    assert len(made) == 3


def test_nothing_half_made_is_kept(tmp_path):
    def fill(folder):
        (folder / "a").write_text("half")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), resumable(tmp_path / "work") as work:
        work.files("notes", fill)
    assert not list(tmp_path.iterdir())


def test_what_was_made_of_a_refused_input_goes_but_earlier_results_stay(tmp_path):
    with pytest.raises(InputError), resumable(tmp_path / "work") as work:
        earlier = work.files("earlier", str)
        with work.tentatively():
            refused = work.files("refused", str)
            raise InputError("no")
    assert earlier.exists() and not refused.exists()


def test_a_second_run_is_refused_and_harms_nothing(tmp_path):
    with resumable(tmp_path / "work") as work:
        work.write("value", 7)
        with pytest.raises(InputError, match="Another run"), resumable(tmp_path / "work"):
            never()
        assert work.read("value") == 7
