import re
import runpy
from pathlib import Path

import pytest

from conrf import ConRF

EXAMPLES = sorted((Path(__file__).parent.parent / "examples").glob("*.py"))


@pytest.mark.filterwarnings("error::conrf.Notice")
@pytest.mark.parametrize("script", EXAMPLES, ids=lambda script: script.stem)
def test_an_example_writes_the_files_that_it_names(model, monkeypatch, tmp_path, script):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ConRF, "from_pretrained", lambda: model)
    runpy.run_path(str(script))
    named = set(re.findall(r'(?<!view=)"(\w+\.\w+)"', script.read_text()))
    assert named and named == {path.name for path in tmp_path.iterdir() if path.stat().st_size > 10_000}
