"""SAM 2.1, which outlines the thing at a point of a picture."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...device import fast_dtype
from ...encoders import read_weights
from ...io.hub import download
from .value import Click

REPO = "facebook/sam2.1-hiera-tiny"
SIDE = 768  # half the work of the 1024 that SAM was trained at, and as good on our views; 512 loses whole things
STRIDES = (4, 8, 16)  # of its feature maps; its logits have the first
LOGITS_SIDE = SIDE // STRIDES[0]
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True, eq=False)
class Outliner:
    """One picture as SAM has seen it. Seeing is slow, and outlining quick."""

    maps: list[Tensor]
    shape: tuple[int, int]  # height and width

    @classmethod
    @torch.no_grad()
    def see(cls, picture: np.ndarray, device: torch.device) -> "Outliner":
        """`picture` is [H, W, 3] in 0..1."""
        pixels = torch.from_numpy((picture - MEAN) / DEVIATION).float().permute(2, 0, 1)[None]
        pixels = F.interpolate(pixels, (SIDE, SIDE), mode="bicubic").to(device, fast_dtype(device))
        return cls(_network(device).get_image_embeddings(pixels), (picture.shape[0], picture.shape[1]))

    @torch.no_grad()
    def outline(self, clicks: Sequence[Click], hint: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Logits [N, LOGITS_SIDE, LOGITS_SIDE] of what `clicks` may mean, and the IoU [N] that SAM expects of each.

        There are three readings, or one that corrects the logits `hint` [h, w].
        """
        like = self.maps[0]
        answer = _network(like.device)(
            image_embeddings=self.maps,
            input_points=torch.tensor([[[(x * SIDE, y * SIDE) for x, y, _ in clicks]]], device=like.device),
            input_labels=torch.tensor([[[int(keep) for *_, keep in clicks]]], device=like.device),
            input_masks=None if hint is None else hint[None, None].to(like),
            multimask_output=hint is None,
        )
        return answer.pred_masks[0, 0].float().cpu(), answer.iou_scores[0, 0].float().cpu()

    def masks(self, logits: Tensor) -> np.ndarray:
        """bool [N, H, W]: `logits` [N, h, w] on the picture's own pixels."""
        return (F.interpolate(_without_lattice(logits)[None], self.shape, mode="bilinear")[0] > 0).numpy()

    @property
    def nbytes(self) -> int:
        return sum(level.nbytes for level in self.maps)


def _without_lattice(logits: Tensor) -> Tensor:
    """Where SAM is in doubt, the 4x4 pattern of its upsampling decides. There its logits are averaged."""
    smooth = F.pad(logits.clamp(-2, 2), [2] * 4, "replicate")
    for axis, step in product((1, 2), (1, 1, 2)):  # the taps are 1, 2, 2, 2, 1
        length = smooth.shape[axis] - step
        smooth = (smooth.narrow(axis, 0, length) + smooth.narrow(axis, step, length)) / 2
    return torch.where(logits.abs() < 1, smooth, logits)


@cache
def _network(device: torch.device) -> Any:
    from transformers import Sam2Config, Sam2Model  # takes seconds, and most selections do without it

    config: Any = Sam2Config.from_dict(json.loads(download(REPO, "config.json").read_text()))
    config.prompt_encoder_config.image_size = SIDE
    config.vision_config.backbone_feature_sizes = [[SIDE // stride] * 2 for stride in STRIDES]
    with torch.device("meta"):
        network = Sam2Model(config)
    weights = read_weights(REPO, "model.safetensors", tuple(network.state_dict()), device)  # not those for video
    network.load_state_dict(weights, assign=True)
    return network.to(fast_dtype(device)).eval()
