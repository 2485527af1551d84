"""How much work a fit does. The command line reads this without importing torch."""

from dataclasses import dataclass
from typing import Literal

Quality = Literal["draft", "standard", "best"]


@dataclass(frozen=True)
class Effort:
    side: int  # photos are reduced to this longer side
    rays: float  # for a forward-facing scene
    detail: float  # texels for each pixel of a 504-pixel view
    megabytes: float  # of the scene file, at most


EFFORTS: dict[Quality, Effort] = {
    "draft": Effort(336, 6e6, 0.5, 6),
    "standard": Effort(504, 44e6, 1.0, 12),
    "best": Effort(1008, 160e6, 1.35, 40),
}
