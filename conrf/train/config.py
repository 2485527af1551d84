"""The settings of `conrf train`. The defaults are those of the shipped weights."""

from dataclasses import dataclass

from ..errors import InputError


@dataclass(frozen=True)
class TrainConfig:
    vgg: str = "timm/vgg16.tv_in1k"  # Hub repos of the frozen encoders
    clip: str = "timm/vit_base_patch16_clip_224.openai"
    seed: int = 0
    pictures: int = 3008  # at most this many of the folder's images are used, chosen at random
    learned_swatches: int = 96  # swatches in styles found in the folder, beside the procedural media
    swatch_steps: int = 12  # refinement steps for each of them
    tuning_steps: int = 27  # CLIP steps for each labelled swatch; a learned one takes a third as many
    mapper_steps: int = 2400  # on the style-feature loss alone, before the two branches are trained together
    decoder_steps: int = 2880
    clip_branch_every: int = 6  # the CLIP branch doubles the cost of a step, so it joins only some
    joint_mapper_rate: float = 5e-5  # the mapper's learning rate while both branches train
    style_weight: float = 1.0  # lambda in Eq. 11
    content_weight: float = 0.2  # near 1, the decoder paints the strokes out
    shape_weight: float = 2.0  # keeps the scene's coarse shapes
    shimmer_weight: float = 4.0  # trades fine grain for steadier orbits
    reconstruction_weight: float = 2.0  # a view in its own style must come back
    style_feature_weight: float = 1.0  # Eq. 10
    consistency_weight: float = 1.0  # L1 between the two branches' pictures

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            least = int(name == "clip_branch_every")
            if not isinstance(value, str) and not least <= value < float("inf"):
                raise InputError(f"The training setting {name} must be {least} or more, not {value}.")
