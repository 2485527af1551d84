"""DINOv2's patch features, which tell where one object ends and the next begins."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ...device import fast_math
from ...encoders import read_weights

REPO = "timm/vit_small_patch14_reg4_dinov2.lvd142m"
PATCH, HEADS, BLOCKS = 14, 6, 12
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Dino:
    def __init__(self, device: torch.device) -> None:
        self.weights = read_weights(REPO, "model.safetensors", ("",), device)

    def embed_patches(self, images: Tensor) -> Tensor:
        """Unit features [N, H/14, W/14, 384] of pictures [N, 3, H, W] in 0..1."""
        w = self.weights
        mean, deviation = images.new_tensor((MEAN, DEVIATION))[..., None, None]
        patches = F.conv2d((images - mean) / deviation, *self._layer("patch_embed.proj"), stride=PATCH)
        table = w["pos_embed"].mT.unflatten(2, (37, 37))
        patches = patches + F.interpolate(table, size=patches.shape[-2:], mode="bicubic", antialias=True)
        extra = torch.cat([w["cls_token"], w["reg_token"]], 1).expand(len(images), -1, -1)
        x = torch.cat([extra, patches.flatten(2).mT], 1)
        with fast_math(images.device):
            for block in (f"blocks.{i}" for i in range(BLOCKS)):
                packed = F.linear(self._norm(x, f"{block}.norm1"), *self._layer(f"{block}.attn.qkv"))
                q, k, v = packed.unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
                mixed = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
                x = x + w[f"{block}.ls1.gamma"] * F.linear(mixed, *self._layer(f"{block}.attn.proj"))
                hidden = F.gelu(F.linear(self._norm(x, f"{block}.norm2"), *self._layer(f"{block}.mlp.fc1")))
                x = x + w[f"{block}.ls2.gamma"] * F.linear(hidden, *self._layer(f"{block}.mlp.fc2"))
        return F.normalize(self._norm(x, "norm")[:, extra.shape[1] :], dim=-1).unflatten(1, patches.shape[-2:])

    def _layer(self, name: str) -> tuple[Tensor, Tensor]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def _norm(self, x: Tensor, name: str) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], *self._layer(name), eps=1e-6)
