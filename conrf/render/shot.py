"""Which cameras to render."""

import math
from dataclasses import dataclass, replace

from ..camera import Camera, even
from ..options import CameraOptions
from ..scene.file import Scene
from .paths import Stop, read_path
from .survey import framed_lens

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
        usual = framed_lens(scene, width, height) if not options.fov and not all(s.lens for s in stops) else None

        def lens_of(stop: Stop) -> Camera:
            if fov := options.fov or stop.fov:
                focal = height / 2 / math.tan(math.radians(fov) / 2)
                return Camera(stop.pose, width, height, focal, focal, width / 2, height / 2)
            return stop.lens.covering(width, height) if stop.lens else usual  # type: ignore[return-value]

        return cls([replace(lens_of(stop), pose=stop.pose) for stop in stops], exposure)

    @property
    def pixels(self) -> int:
        """In all the frames together."""
        return self.cameras[0].width * self.cameras[0].height * len(self.cameras)

    @property
    def nbytes(self) -> int:
        return 1000 * len(self.cameras)


def _shape(sides: tuple[int, ...], like: Camera) -> tuple[int, int]:
    return like.shape_at(sides[0]) if len(sides) == 1 else (even(sides[0]), even(sides[1]))
