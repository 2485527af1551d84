"""Running sfm.py in a process of its own."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ...errors import InputError
from ...progress import track


def save_grey(pixels: np.ndarray, path: Path) -> None:
    """Store RGBA `pixels` [H, W, 4], over white, as the worker reads them."""
    picture = Image.fromarray(pixels)
    grey = Image.new("L", picture.size, 255)
    grey.paste(picture.convert("L"), mask=picture.getchannel("A"))
    np.save(path, np.asarray(grey))


def run_worker(task: str, folder: Path, job: list[dict[str, Any]]) -> None:
    """Do `task` on the pictures `0.npy`, `1.npy`, ... in `folder`, which `job` describes. An exception kills it."""
    (folder / "job.json").write_text(json.dumps(job))
    # Run as a script, since importing it through the package could load torch; -P keeps its neighbours off the path.
    command = [sys.executable, "-P", str(Path(__file__).with_name("sfm.py")), task, str(folder)]
    with tempfile.TemporaryFile() as log:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as process:
            assert process.stdout
            try:
                for line in process.stdout:
                    if line.startswith("stage\t"):
                        _, steps, label = line.rstrip().split("\t")
                        for _ in track(range(int(steps)), label):
                            process.stdout.readline()
            except BaseException:
                process.kill()
                raise
        if process.returncode:
            log.seek(0)
            last_line = log.read().decode(errors="replace").strip().rpartition("\n")[2]
            cause = last_line or "it may have run out of memory"
            raise InputError(f"pycolmap stopped with status {process.returncode}: {cause}")
