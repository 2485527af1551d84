"""A camera path of your own: from the orbit's first camera, step forward and back."""

import numpy as np

from conrf import ConRF
from conrf.video import write_frames

model = ConRF.from_pretrained()
orbit = model.orbit("flower")  # camera-to-world matrices; a camera looks along its -z
reach = np.ptp(orbit[:, :3, 3], axis=0).max()
path = np.repeat(orbit[:1], 24, axis=0)
path[:, :3, 3] -= np.outer(reach * np.sin(np.linspace(0, np.pi, 24, endpoint=False)) ** 2, orbit[0, :3, 2])

write_frames("closer.gif", model.stream("flower", model.style(text="a mosaic"), path=path, size=320), fps=20)
