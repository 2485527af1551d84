"""Which cameras to render."""

import math
from dataclasses import dataclass, replace
from functools import cache

from ..camera import Camera, even
from ..options import CameraOptions
from ..scene.file import Scene
from .framing import framing
from .paths import Stop, read_path

NEUTRAL = (1.0, 1.0, 1.0)


@dataclass(frozen=True, eq=False)
class Shot:
    cameras: list[Camera]
    exposure: tuple[float, ...] = NEUTRAL

    @classmethod
    def plan(cls, scene: Scene, options: CameraOptions) -> "Shot":
        exposure: tuple[float, ...] = NEUTRAL
        if options.view is not None:
            viewpoint = scene.viewpoint(options.view)
            stops, exposure = [Stop(viewpoint.camera.pose, viewpoint.camera)], viewpoint.exposure
        elif options.path is not None:
            stops = read_path(options.path, scene)
        else:
            stops = [Stop(camera.pose) for camera in scene.orbit.cameras(options.frames, options.move, options.amount)]
        width, height = _shape(options.sides, stops[0].lens or scene.orbit.lens)
        framed = cache(lambda: framing(scene, width, height))

        def camera(stop: Stop) -> Camera:
            if fov := options.fov or stop.fov:
                focal = height / 2 / math.tan(math.radians(fov) / 2)
                return Camera(stop.pose, width, height, focal, focal, width / 2, height / 2)
            return replace(stop.lens.covering(width, height), pose=stop.pose) if stop.lens else framed()(stop.pose)

        return cls([camera(stop) for stop in stops], exposure)

    @property
    def pixels(self) -> int:
        """In all the frames together."""
        return self.cameras[0].width * self.cameras[0].height * len(self.cameras)

    @property
    def nbytes(self) -> int:
        return 1000 * len(self.cameras)


def _shape(sides: tuple[int, ...], like: Camera) -> tuple[int, int]:
    return like.shape_at(sides[0]) if len(sides) == 1 else (even(sides[0]), even(sides[1]))
