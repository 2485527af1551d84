"""Three steps from one style to another, side by side, and a style kept for later."""

import numpy as np

from conrf import ConRF, Style
from conrf.video import write_frames

model = ConRF.from_pretrained()
fire, ice = model.style(text="fire"), model.style(text="blue ice")
steps = [model.render("flower", fire.mix(ice, amount), frames=1)[0] for amount in (0, 0.5, 1)]
write_frames("steps.png", [np.hstack(steps)])

fire.mix(ice, 0.5).save("steam.safetensors")
model.export("flower", "steam.ply", Style.load("steam.safetensors"))
