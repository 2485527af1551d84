"""One painting, saved once, and three shots of it that cut together."""

from conrf import ConRF, Painting
from conrf.video import write_frames

model = ConRF.from_pretrained()
model.paint("chair", model.style(text="blue glazed pottery")).save("pottery.safetensors")  # or with refine=True
pottery = Painting.load("pottery.safetensors")

write_frames("reveal.mp4", model.stream("chair", None, dissolve_to=pottery, frames=20, move="swing", size=320))
write_frames("push.mp4", model.stream("chair", pottery, frames=20, move="push-in", size=(640, 360), background="black"))
write_frames("still.png", model.stream("chair", pottery, frames=1, background="transparent"))
