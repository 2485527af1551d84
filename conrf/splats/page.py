"""One HTML file that shows splats in Spark, a viewer library, and lets the camera go only where photos were taken."""

import base64
import html
import json
from pathlib import Path
from string import Template

import numpy as np
from scipy.spatial.transform import Rotation

from ..scene.orbit import WIDEST_GAP, Orbit
from .files import write_spz
from .value import Splats

NEAREST, FARTHEST = 0.6, 2  # times the first frame's distance. Behind a scene's cameras, nothing was photographed.


def write_page(path: Path, title: str, splats: Splats, orbit: Orbit, isolated: bool, world: tuple) -> None:
    """The page's `world` is an origin, a scale, and axes that point right, up and towards the first frame."""
    (centre, scale, axes), lens = world, orbit.lens
    write_spz(path, splats.moved(centre, scale))  # the page turns them, which turns their shine too
    eyes = (np.vstack([*(camera.position for camera in orbit.cameras(16)), orbit.stands]) - centre) * scale @ axes.T
    distances = np.linalg.norm(eyes, axis=1)
    azimuths, polar = np.sort(np.arctan2(eyes[:, 0], eyes[:, 2])), np.arccos(eyes[:, 1] / distances)
    gaps = np.diff(azimuths, append=azimuths[0] + 2 * np.pi)
    limits = {"minPolarAngle": polar.min(), "maxPolarAngle": polar.max(), "minDistance": NEAREST * distances[0]}
    limits["maxDistance"] = distances[0] * (FARTHEST if isolated else 1)
    if gaps.max() > WIDEST_GAP:
        limits |= {"minAzimuthAngle": np.roll(azimuths, -1)[gaps.argmax()], "maxAzimuthAngle": azimuths[gaps.argmax()]}
    view = {
        "eye": eyes[0].tolist(),
        "turn": Rotation.from_matrix(axes).as_quat().tolist(),
        "slopes": [lens.width / lens.fx / 2, lens.height / lens.fy / 2],
        "isolated": isolated,
        "limits": limits,
    }
    page = Template(Path(__file__).with_name("page.html").read_text("utf-8"))
    data = base64.b64encode(path.read_bytes()).decode()
    path.write_text(page.substitute(title=html.escape(title), view=json.dumps(view), splats=data), "utf-8", "replace")
