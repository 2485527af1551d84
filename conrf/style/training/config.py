"""The settings of `conrf train`. The defaults are those of the shipped weights."""

from dataclasses import dataclass

from ...errors import InputError


@dataclass(frozen=True)
class TrainConfig:
    vgg: str = "timm/vgg16.tv_in1k"  # Hub repos of the frozen encoders
    clip: str = "timm/vit_base_patch16_clip_224.openai"
    seed: int = 0
    pictures: int = 3008  # at most this many of the folder's images are used, chosen at random
    learned_swatches: int = 128  # swatches in styles found in the folder, beside the procedural media
    swatch_steps: int = 16  # refinement steps for each of them
    mapper_steps: int = 3000  # on the style-feature loss alone, before the two branches are trained together
    decoder_steps: int = 9600
    style_weight: float = 1.0  # lambda in Eq. 11
    content_weight: float = 0.15
    shape_weight: float = 2.0
    reconstruction_weight: float = 2.0
    style_feature_weight: float = 1.0  # Eq. 10
    consistency_weight: float = 1.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, str) and not 0 <= value < float("inf"):
                raise InputError(f"The training setting {name} must be 0 or more, not {value}.")
