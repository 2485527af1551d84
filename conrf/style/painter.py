"""From a text or an image to a style, and from key views and a style to painted key views."""

from dataclasses import replace
from functools import cached_property
from typing import Literal

import torch
from PIL import Image
from torch import Tensor

from ..encoders import Clip, Vgg
from ..errors import InputError
from ..io.files import PathLike
from ..io.pictures import Picture, load_picture
from .content import Content
from .detail import original_of
from .finish import finish
from .gaussian import Gaussian, restyle
from .guide import Guide
from .hues import in_own_colours
from .mapper import amount_of
from .palette import recolour, tidy
from .pixels import enlarge, pick, rows, to_tensor
from .strokes import lay_strokes
from .value import AMOUNTS, LARGEST_SWATCH, SMALLEST_SWATCH, Style
from .weights import Weights, read_encoders

SWATCH_SIDE = 256  # a style image's shorter side, against a 504-pixel frame
SWATCH_AREA = 2 * SWATCH_SIDE**2  # a panorama is made smaller
EDGE_GAIN, FAINT_EDGE, MOST_BARE = 0.42, 0.4, 0.8  # how far strokes leave the decoded picture bare along edges
IMAGE_LIKENESS, TEXT_LIKENESS = 0.9, 0.78  # of the shapes under full strokes to the scene's, at least
UNDER_STROKES = 0.45  # how smooth the decoded picture is made where strokes will supply the texture


class Painter:
    """All tensors are float32 on the painter's device, with pictures in 0..1."""

    def __init__(self, weights: Weights, vgg: Vgg, clip: Clip) -> None:
        self.weights, self.vgg, self.clip, self.device = weights.to(vgg.device), vgg, clip, vgg.device
        self.guide = Guide(self.device)

    @classmethod
    def load(cls, folder: PathLike, device: torch.device | str = "cpu") -> "Painter":
        """Read config.json and style.safetensors. VGG and each of CLIP's towers are read when first needed."""
        vgg, clip = read_encoders(folder)
        return cls(Weights.load(folder), Vgg(vgg, torch.device(device)), Clip(clip, device))

    @cached_property
    def basis_id(self) -> str:
        return self.weights.basis.id

    @torch.no_grad()
    def encode(self, images: Tensor) -> Tensor:
        """Projected relu3_1 features [N, 64, H/4, W/4] of pictures [N, 3, H, W]."""
        return self.weights.basis(self.vgg(images, levels=3)[-1])

    def style_from_text(self, text: str) -> Style:
        """Eq. 17."""
        if not text.strip():
            raise InputError('The style\'s text is empty. Describe a style, such as "thick oil paint".')
        return replace(self.style_from_embedding(self.clip.embed_texts([text]), is_text=True), prompts=((text, 1.0),))

    def style_from_image(self, source: Picture, via: Literal["vgg", "clip"] = "vgg") -> Style:
        """Through VGG the style has the image's own strokes; through CLIP (Eq. 5, 6), those of images like it."""
        if via not in ("vgg", "clip"):
            raise InputError(f'An image becomes a style via "vgg" or "clip", not {via!r}.')
        picture = load_picture(source)
        swatch = _swatch_of(picture)
        if via == "clip":
            return self.style_from_embedding(self.clip.embed_images(swatch.to(self.device)), is_text=False)
        return replace(self.style_from_swatch(swatch), originals=(original_of(picture, swatch),))

    def style_from_swatch(self, swatch: Tensor) -> Style:
        """The VGG branch, for a picture [1, 3, h, w] on the CPU that is already at the scale of the strokes."""
        return Style(self.basis_id, Gaussian.of(rows(self.encode(swatch.to(self.device)))).to("cpu"), (swatch,))

    @torch.no_grad()
    def style_from_embedding(self, embedding: Tensor, is_text: bool) -> Style:
        """The CLIP branch, for an embedding [1, 512]."""
        mapper = self.weights.mapper
        mean, root, palette, scores, logits = (part[0].cpu() for part in mapper(mapper.centre(embedding, is_text)))
        sureness, best = scores.softmax(dim=0).max(dim=0)
        if not is_text:  # CLIP tells an image's medium better than its colours
            palette = palette.lerp(mapper.palettes[int(best)].cpu(), sureness**2)
        swatch, palette = self.weights.bank[int(best)], tidy(palette)
        swatch = recolour(recolour(swatch, palette), palette)  # once leaves some of a vivid swatch's own hues
        amounts = dict(zip(AMOUNTS, amount_of(logits).tolist(), strict=True))
        return Style(self.basis_id, Gaussian(mean, root), (swatch,), **amounts)

    @torch.no_grad()
    def paint(self, content: Content, style: Style) -> Tensor:
        """The key views [K, 3, H, W] in `style`. The same input always gives the same pictures."""
        style.check_basis(self.basis_id)
        colours = style.colours().to(self.device)
        painted = self._decode(content, style, colours)
        painted = restyle(painted, Gaussian.of(pick(painted, content.sample)), colours, floor=0.015)
        least = IMAGE_LIKENESS + (TEXT_LIKENESS - IMAGE_LIKENESS) * style.text_share
        if style.strokes:  # a text is known by its strokes, so they cover everything
            bare = (EDGE_GAIN * (content.edges - FAINT_EDGE)).clamp(0, MOST_BARE)  # the decoder draws edges better
            cover = enlarge(style.strokes * (1 - bare * (1 - style.text_share)), painted)
            painted = painted.lerp(lay_strokes(painted, content.weight, style), cover)
        painted = finish(painted, content, colours, least * style.strokes)
        return in_own_colours(painted, content, style)

    def _decode(self, content: Content, style: Style, colours: Gaussian) -> Tensor:
        """The paper's picture: the rendered features, restyled (Eq. 3, 18) and decoded. One view fits the cache."""
        decoder, statistics = self.weights.decoder, style.features.to(self.device).batch()
        if decoder is None:
            return content.plain
        smooth = colours.mean.new_tensor([max(style.smooth, UNDER_STROKES * style.strokes)])
        draw, statistics = decoder(decoder.code(statistics, colours.batch(), smooth)), statistics.eased(smooth)
        views = zip(*(maps.split(1) for maps in (content.features, content.detail, content.grain)), strict=True)
        return torch.cat([draw(statistics.impose(features), *rest).clamp_(0, 1) for features, *rest in views])


def _swatch_of(picture: Image.Image) -> Tensor:
    scale = min(SWATCH_SIDE / min(picture.size), (SWATCH_AREA / (picture.width * picture.height)) ** 0.5)
    width, height = (min(max(round(side * scale), SMALLEST_SWATCH), LARGEST_SWATCH) for side in picture.size)
    return to_tensor(picture.resize((width, height), Image.Resampling.LANCZOS, reducing_gap=3))
