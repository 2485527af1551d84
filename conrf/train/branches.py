"""One step of the paper's training (3.2): a VGG branch and a CLIP branch on one shared decoder."""

import torch
from torch import Tensor

from ..style.decoder import Decoder
from ..style.gaussian import Gaussian, restyle
from ..style.losses import style_loss
from ..style.mapper import Mapper
from ..style.pixels import rows
from . import losses
from .config import TrainConfig
from .material import Material

MARGIN = 8  # pixels of a view that VGG is not shown
GRADING_WEIGHT, COLOUR_WEIGHT = 12, 4


def branch_loss(mapper: Mapper, decoder: Decoder, material: Material, config: TrainConfig) -> Tensor:
    """One batch holds styles through VGG, the first of them again through CLIP, and then smooth looks."""
    measured, twice, graded = config.batch, -(-config.batch // 6), -(-config.batch // 3)
    styles, views = (torch.randint(len(x), (measured + graded,)) for x in (material.embeddings, material.views[0]))
    order, styled = [*range(measured), *range(twice), *range(measured, measured + graded)], measured + twice
    styles, views = styles[order], views[order]
    standard, detail, grain, plain = (x[views].contiguous(memory_format=torch.channels_last) for x in material.views)
    features, colours = (x.take(styles).to(material.device) for x in (material.features, material.colours))
    mapped = mapper(material.image_lessons.inputs[styles[:twice]].to(material.device))
    features.mean[measured:styled], features.root[measured:styled] = mapped.mean, mapped.root
    smooth = (torch.arange(len(order), device=material.device) >= styled).float()
    restyled = features.eased(smooth).impose(standard)
    raw = decoder(decoder.code(features, colours, smooth))(restyled, detail, grain)
    pictures = raw + (raw.clamp(0, 1) - raw).detach()

    # A random shift keeps the decoder from fitting a pattern to the lattice of VGG's pooling.
    (top, left), side = torch.randint(MARGIN, (2,)).tolist(), config.side - MARGIN
    maps = material.vgg(pictures[:styled, :, top : top + side, left : left + side])
    wanted = restyled[:styled, :, top // 4 : (top + side) // 4, left // 4 : (left + side) // 4].detach().float()
    targets = [level[styles[:styled]].to(material.device).float() for level in material.grams]
    stylized = (
        config.style_weight * style_loss([gram.float() for gram in losses.grams(maps)], targets)  # Eq. 11
        + config.content_weight * losses.content_loss(material.basis(maps[2]), wanted)
        + config.shape_weight * losses.shape_loss(pictures, plain)[:styled]
        + config.noise_weight * losses.noise_loss(pictures)[:styled]
        + COLOUR_WEIGHT * losses.colour_loss(pictures, colours)[:styled]
    )
    consistency = config.consistency_weight * losses.mean((pictures[:twice] - pictures[measured:styled]).abs())
    recoloured = [
        restyle(plain[i, None], Gaussian.of(rows(plain[i, None])), colours.take(i), floor=0.015).clamp(0, 1)
        for i in range(styled, len(order))
    ]
    grading = GRADING_WEIGHT * losses.grading_loss(pictures[styled:], torch.cat(recoloured))
    return torch.cat([stylized, consistency, grading, losses.flaw_loss(raw)]).sum() / len(order)
