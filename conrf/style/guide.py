"""The CLIP that guides drawing: ViT-B/32, arranged for what drawing spends its time on, gradients of small crops."""

from functools import cached_property
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..device import fast_dtype
from ..encoders import CLIP_DEVIATION, CLIP_FILE, CLIP_MEAN, VIT_B, Clip, read_weights

REPO = "timm/vit_base_patch32_clip_224.openai"
PATCH = 32
GELU = 1.702  # CLIP's activation is silu(GELU * x) / GELU; both factors are folded into the weights


def _to_bytes(x: Tensor) -> tuple[Tensor, Tensor]:
    """Rows [N, C] as int8, and the scale [N, 1] of each. 126 leaves room for bfloat16's rounding."""
    scale = x.abs().amax(dim=1, keepdim=True).clamp_(min=1e-20) / 126
    return (x * scale.reciprocal()).round_().to(torch.int8), scale


class _ByteProduct(torch.autograd.Function):
    """x @ (matrix * scale).T for an int8 matrix, with x and its gradient rounded to int8 too."""

    @staticmethod
    def forward(context: Any, x: Tensor, matrix: Tensor, scale: Tensor) -> Tensor:
        context.save_for_backward(matrix, scale)
        rounded, size = _to_bytes(x)
        return torch._int_mm(rounded, matrix.T).to(x.dtype).mul_(size).mul_(scale)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        matrix, scale = context.saved_tensors
        rounded, size = _to_bytes(gradient * scale)
        return torch._int_mm(rounded, matrix).to(gradient.dtype).mul_(size), None, None


class _Linear:
    """A frozen layer. A CPU with VNNI multiplies bytes twice as fast as bfloat16, and the pictures are as good."""

    def __init__(self, matrix: Tensor, bias: Tensor, exact: bool) -> None:
        dtype, self.scale = fast_dtype(matrix.device), None
        self.matrix, self.bias = matrix.to(dtype), bias.to(dtype)
        if not exact and matrix.device.type == "cpu" and torch.cpu._is_vnni_supported():
            self.matrix, scale = _to_bytes(self.matrix)
            self.scale = scale.T

    def __call__(self, x: Tensor) -> Tensor:
        if self.scale is None:
            return F.linear(x, self.matrix, self.bias)
        return _ByteProduct.apply(x.flatten(0, 1), self.matrix, self.scale).add_(self.bias).unflatten(0, x.shape[:2])


class _Block(NamedTuple):
    attend: _Linear
    merge: _Linear
    widen: _Linear
    narrow: _Linear


class Guide:
    """`Clip.embed_images` and its gradient, to rounding, in under half the time. Weights are read on first use."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.embed_texts = device, Clip(REPO, device).embed_texts

    def embed_crops(self, crops: Tensor) -> Tensor:
        """Unit embeddings [N, 512] of squares [N, 3, S, S] in 0..1, where S is a multiple of `PATCH`."""
        weights, blocks = self._tower
        x = self._tokens(crops)
        for number, block in enumerate(blocks):
            name = f"transformer.resblocks.{number}"
            packed = block.attend(self._norm(x, f"{name}.ln_1")).unflatten(-1, (3, VIT_B["heads"], -1))
            queries, keys, values = packed.permute(2, 0, 3, 1, 4).contiguous().unbind()
            if block is blocks[-1]:  # only the summary token is read from here on
                queries, x = queries[:, :, :1], x[:, :1]
            # Written out, because on so few tokens the fused attention's gradient takes longer than all the rest.
            attention = (queries @ keys.mT * queries.shape[-1] ** -0.5).softmax(dim=-1)
            x = x + block.merge((attention @ values).transpose(1, 2).flatten(2))
            x = x + block.narrow(F.silu(block.widen(self._norm(x, f"{name}.ln_2"))))
        return F.normalize((self._norm(x[:, 0], "ln_post") @ weights["proj"]).float(), dim=-1)

    def _tokens(self, crops: Tensor) -> Tensor:
        weights, side = self._tower[0], crops.shape[-1] // PATCH
        mean, deviation = crops.new_tensor((CLIP_MEAN, CLIP_DEVIATION))[..., None, None]
        pixels = ((crops - mean) / deviation).to(fast_dtype(self.device))
        patches = pixels.reshape(-1, 3, side, PATCH, side, PATCH).permute(0, 2, 4, 1, 3, 5).flatten(3).flatten(1, 2)
        first, table = weights["positional_embedding"].tensor_split([1])
        table = table.T.unflatten(1, (VIT_B["image_size"] // PATCH, -1))
        positions = F.interpolate(table[None], side, mode="bicubic")[0].flatten(1).T
        summary = (weights["class_embedding"] + first).expand(len(crops), 1, -1)
        tokens = F.linear(patches, weights["conv1.weight"].flatten(1)) + positions
        return self._norm(torch.cat([summary, tokens], dim=1), "ln_pre")

    def _norm(self, x: Tensor, name: str) -> Tensor:
        weights = self._tower[0]
        return F.layer_norm(x, x.shape[-1:], weights[f"{name}.weight"], weights[f"{name}.bias"])

    @cached_property
    def _tower(self) -> tuple[dict[str, Tensor], list[_Block]]:
        """The blocks' linear layers, after all the other weights by name."""
        read = read_weights(REPO, CLIP_FILE, ("visual.",), self.device)
        weights = {name.removeprefix("visual."): read.pop(name) for name in list(read)}

        def linear(number: int, name: str, before: float = 1, after: float = 1) -> _Linear:
            matrix, bias = (weights.pop(f"transformer.resblocks.{number}.{name}{part}") for part in ("weight", "bias"))
            return _Linear(matrix * (before * after), bias * after, exact=number == 0)  # the first has outliers

        blocks = [
            _Block(
                linear(number, "attn.in_proj_"),
                linear(number, "attn.out_proj."),
                linear(number, "mlp.c_fc.", after=GELU),
                linear(number, "mlp.c_proj.", before=1 / GELU),
            )
            for number in range(VIT_B["layers"])
        ]
        return {name: weight.to(fast_dtype(self.device)) for name, weight in weights.items()}, blocks
