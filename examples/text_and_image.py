"""One orbit in a style from a sentence, and one in a style from a picture."""

from pathlib import Path

from conrf import ConRF
from conrf.video import write_frames

model = ConRF.from_pretrained()
ink = model.style(text="an ink wash painting")
oil = model.style(image=Path(__file__).parent / "styles/oil.jpg")

write_frames("ink.mp4", model.stream("flower", ink))
write_frames("oil.mp4", model.stream("flower", oil))
