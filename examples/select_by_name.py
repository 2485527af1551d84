"""Name a thing, check what is selected, and give it one style and everything else another. Then select by a click."""

from conrf import ConRF, Selection
from conrf.highlight import highlight
from conrf.video import write_frames

model = ConRF.from_pretrained()
plain, mask = model.render("flower", frames=1)[0], model.mask("flower", "the flower", frames=1)[0]
write_frames("selection.png", [highlight(plain, mask)])

ice, pencil = model.style(text="blue ice"), model.style(text="a pencil drawing")
write_frames("ice.mp4", model.stream("flower", ice, select="the flower", rest=pencil))

leaf = Selection(clicks=[(0.47, 0.3, True)], view="IMG_2962.jpg")  # x and y across that photo, and keep
write_frames("leaf.png", model.render("flower", ice, select=leaf, view="IMG_2962.jpg"))
