"""The frozen encoders: CLIP from open_clip and VGG from torchvision.

Each network, and its library, is loaded when it is first used. It is built with no weights, and then given its own.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from .device import fast_dtype, fast_math
from .errors import InputError, Notice
from .io.hub import download

CLIP_FILE, VGG_FILE = "open_clip_model.safetensors", "model.safetensors"
CLIP_MEAN, CLIP_DEVIATION = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
VGG_MEAN, VGG_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
VIT_B = {"image_size": 224, "width": 768, "layers": 12, "heads": 12, "mlp_ratio": 4}
CONTEXT = 77  # tokens, the start and end marks included
LONGEST_TEXT = 2000  # characters that are read of a text; far more than CONTEXT tokens can hold
LEVEL_ENDS = (2, 7, 12, 19)  # how many of VGG16's layers give relu1_1, relu2_1, relu3_1 and relu4_1


class Clip:
    """OpenAI's CLIP ViT-B/16 or ViT-B/32."""

    def __init__(self, repo: str, device: torch.device | str = "cpu") -> None:
        self.repo, self.device = repo, torch.device(device)

    @torch.no_grad()
    def embed_texts(self, texts: Sequence[str]) -> Tensor:
        """Unit embeddings [N, 512]. A text past 77 tokens is cut, with a Notice."""
        return F.normalize(self._text_tower(_tokenize(texts).to(self.device)), dim=-1)

    def embed_images(self, images: Tensor, size: int = 224) -> Tensor:
        """Unit embeddings [N, 512] of pictures [N, 3, H, W] in 0..1: their centre squares, at `size` pixels."""
        height, width = images.shape[-2:]
        side = min(height, width)
        square = images.narrow(-2, (height - side) // 2, side).narrow(-1, (width - side) // 2, side)
        x = self._tokens(square if side == size else F.interpolate(square, size, mode="bicubic", antialias=True))
        with fast_math(self.device):
            x = self._image_tower.transformer(x)
        return self._project(x[:, 0])

    def embed_parts(self, image: Tensor, cover: Tensor) -> tuple[Tensor, Tensor]:
        """Unit embeddings of the patches [patches, 512] of one picture [1, 3, H, W], and of parts of it [N, 512].

        A part has a class token of its own, which attends to each patch by the part's `cover` [N, patches] of it.
        For the patches, the last block's queries attend to queries, with no residual or MLP, which keeps them local.
        """
        x = self._tokens(image)
        own = x.shape[1]
        x = torch.cat([x, x[:, :1].expand(-1, len(cover), -1)], 1)
        allowed = torch.eye(x.shape[1], device=x.device)
        allowed[:own, :own], allowed[own:, 1:own] = 1, cover / cover.amax(1, keepdim=True)
        bias = allowed.log().to(fast_dtype(self.device))
        *blocks, last = self._image_tower.transformer.resblocks
        with fast_math(self.device):
            for block in blocks:
                x = block(x, attn_mask=bias)
            packed = F.linear(last.ln_1(x[:, :own]), last.attn.in_proj_weight, last.attn.in_proj_bias)
            queries, _, values = packed.unflatten(-1, (3, VIT_B["heads"], -1)).permute(2, 0, 3, 1, 4)
            local = F.scaled_dot_product_attention(queries, queries, values).transpose(1, 2).flatten(2)
            local, x = last.attn.out_proj(local), last(x, attn_mask=bias)
        return self._project(local[0, 1:].float()), self._project(x[0, own:].float())

    def _tokens(self, images: Tensor) -> Tensor:
        """[N, 1 + patches, C]. The tower's own code takes one size of picture; here its positions stretch to any."""
        tower = self._image_tower
        patches = tower.conv1(_standardized(images, CLIP_MEAN, CLIP_DEVIATION))
        positions = tower.positional_embedding[1:].T.unflatten(1, tower.grid_size)[None]
        patches = patches + F.interpolate(positions, patches.shape[-2:], mode="bicubic")
        summary = (tower.class_embedding + tower.positional_embedding[0]).expand(len(images), 1, -1)
        return tower.ln_pre(torch.cat([summary, patches.flatten(2).mT], dim=1))

    def _project(self, x: Tensor) -> Tensor:
        return F.normalize(self._image_tower.ln_post(x) @ self._image_tower.proj, dim=-1)

    @cached_property
    def _text_tower(self) -> Any:
        parts = "token_embedding", "positional_embedding", "transformer", "ln_final", "text_projection"
        weights = read_weights(self.repo, CLIP_FILE, parts, self.device)
        from open_clip.transformer import QuickGELU, TextTransformer

        tower = _assembled(lambda: TextTransformer(act_layer=QuickGELU), weights)
        tower.attn_mask = torch.ones(CONTEXT, CONTEXT, dtype=torch.bool, device=self.device).tril()  # not in the file
        return tower

    @cached_property
    def _image_tower(self) -> Any:
        weights = {
            name.removeprefix("visual."): w.to(fast_dtype(self.device)) if ".attn." in name or ".mlp." in name else w
            for name, w in read_weights(self.repo, CLIP_FILE, ("visual.",), self.device).items()
        }
        from open_clip.transformer import QuickGELU, VisionTransformer

        patch = weights["conv1.weight"].shape[-1]
        return _assembled(lambda: VisionTransformer(patch_size=patch, act_layer=QuickGELU, **VIT_B), weights)


class Vgg:
    """VGG16, as far as relu4_1."""

    def __init__(self, repo: str, device: torch.device) -> None:
        self.repo, self.device = repo, device

    def __call__(self, images: Tensor, levels: int = 4) -> list[Tensor]:
        """The first `levels` of relu1_1 to relu4_1, in `fast_dtype`, for pictures [N, 3, H, W] in 0..1."""
        x = _standardized(images, VGG_MEAN, VGG_DEVIATION).to(
            fast_dtype(self.device), memory_format=torch.channels_last
        )
        maps = []
        for number, layer in enumerate(self._layers[: LEVEL_ENDS[levels - 1]], 1):
            x = layer(x)
            if number in LEVEL_ENDS:
                maps.append(x)
        return maps

    @cached_property
    def _layers(self) -> Any:
        names = tuple(f"features.{number}." for number in range(LEVEL_ENDS[-1]))
        weights = read_weights(self.repo, VGG_FILE, names, self.device)
        from torchvision.models import vgg16

        own = {name.removeprefix("features."): w for name, w in weights.items()}
        layers = _assembled(lambda: vgg16(init_weights=False).features[: LEVEL_ENDS[-1]], own)
        return layers.to(fast_dtype(self.device), memory_format=torch.channels_last)


def read_weights(repo: str, filename: str, prefixes: tuple[str, ...], device: torch.device) -> dict[str, Tensor]:
    """Only those tensors of a Hub safetensors file whose names start with one of `prefixes`."""
    path = download(repo, filename)
    try:
        with safe_open(path, "pt") as file:
            return {name: file.get_tensor(name).to(device) for name in file.keys() if name.startswith(prefixes)}  # noqa: SIM118
    except SafetensorError as error:
        raise InputError(f"{path} is damaged. Run `hf download {repo} {filename} --force-download`.") from error


def _assembled(build: Callable[[], nn.Module], weights: dict[str, Tensor]) -> Any:
    with torch.device("meta"):
        network = build()
    network.load_state_dict(weights, assign=True)
    return network.eval().requires_grad_(False)


def _standardized(images: Tensor, mean: tuple[float, ...], deviation: tuple[float, ...]) -> Tensor:
    return (images - images.new_tensor(mean)[:, None, None]) / images.new_tensor(deviation)[:, None, None]


def _tokenize(texts: Sequence[str]) -> Tensor:
    """[N, tokens], only as wide as the longest text needs. The end mark is the highest token."""
    from open_clip import tokenize

    readable = [" ".join(text.split())[:LONGEST_TEXT].encode(errors="replace").decode() for text in texts]
    width = int(tokenize(readable, CONTEXT + 1).argmax(dim=1).max()) + 1
    if width > CONTEXT:
        warnings.warn(f"The text was cut to CLIP's limit of {CONTEXT} tokens, about 60 words.", Notice, stacklevel=3)
    return tokenize(readable, min(width, CONTEXT))
