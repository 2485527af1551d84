"""The settings of `conrf train`. The defaults are those of the shipped weights."""

from dataclasses import dataclass

from ..errors import InputError

LEAST = {"views": 1, "side": 64, "batch": 1}


@dataclass(frozen=True)
class TrainConfig:
    vgg: str = "timm/vgg16.tv_in1k"  # Hub repos of the frozen encoders
    clip: str = "timm/vit_base_patch16_clip_224.openai"
    seed: int = 0
    pictures: int = 1200  # at most this many of the folder's images are used, chosen at random
    learned_swatches: int = 96  # swatches in styles found in the folder, beside the procedural media
    tuning_steps: int = 27  # CLIP steps for each labelled swatch; a learned one takes a third as many
    views: int = 800  # stand-ins for key views, made from the photos among the images
    side: int = 112  # of a view, in pixels; a multiple of 16
    steps: int = 2200  # of the decoder and the mapper together
    batch: int = 6  # styles in each; one in six also goes through the CLIP branch, and one in three is made smooth
    rate: float = 2e-3
    mapper_steps: int = 2400  # afterwards, on the style-feature loss alone, for images and prompts
    style_weight: float = 2.0  # lambda in Eq. 11
    content_weight: float = 0.2
    style_feature_weight: float = 1.0  # Eq. 10
    consistency_weight: float = 1.0  # L1 between the two branches' pictures
    shape_weight: float = 10.0  # keeps the scene's shapes and broad tones
    noise_weight: float = 0.5  # trades grain and colour noise for clean, steady pictures

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, str) and not LEAST.get(name, 0) <= value < float("inf"):
                raise InputError(f"The training setting {name} must be {LEAST.get(name, 0)} or more, not {value}.")
        if self.side % 16 or self.side > 432:
            raise InputError(f"The training setting side must be a multiple of 16, up to 432, not {self.side}.")
