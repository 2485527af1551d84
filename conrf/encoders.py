"""CLIP's two towers as plain functions of their tensors, which start seconds sooner than a model library."""

import html
import warnings
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors import SafetensorError, safe_open
from tokenizers import Tokenizer
from torch import Tensor

from .device import fast_dtype
from .errors import InputError, Notice

Weights = dict[str, Tensor]
CONTEXT = 77  # tokens, the start and end marks included
LONGEST_TEXT = 10_000  # characters that are read of a text; far more than CONTEXT tokens can hold
HEAD_WIDTH = 64
MEAN, DEVIATION = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)


def download(repo: str, filename: str) -> Path:
    """A file of a Hub model repo, or of a local folder. A cached file is used without asking the network."""
    if (Path(repo) / filename).is_file():
        return Path(repo) / filename
    try:
        cached = try_to_load_from_cache(repo, filename)
        return Path(cached if isinstance(cached, str) else hf_hub_download(repo, filename))
    except Exception as error:  # the Hub client's errors share no narrower base
        raise InputError(
            f"The model {repo} is needed, but {filename} is not cached and could not be downloaded "
            f"({type(error).__name__}). With a network connection, run `hf download {repo} {filename}` once."
        ) from error


def read_weights(repo: str, filename: str, prefixes: tuple[str, ...], device: torch.device) -> Weights:
    """Only those tensors of a Hub safetensors file whose names start with one of `prefixes`."""
    path = download(repo, filename)
    try:
        with safe_open(path, "pt") as file:
            return {name: file.get_tensor(name).to(device) for name in file.keys() if name.startswith(prefixes)}  # noqa: SIM118
    except SafetensorError as error:
        raise InputError(f"{path} is damaged. Run `hf download {repo} {filename} --force-download`.") from error


class Clip:
    """An OpenAI CLIP ViT. Each tower is read when it is first used."""

    def __init__(self, repo: str, device: torch.device | str = "cpu") -> None:
        self.repo, self.device = repo, torch.device(device)

    @torch.no_grad()
    def embed_texts(self, texts: Sequence[str]) -> Tensor:
        """Unit embeddings [N, 512]. A text past 77 tokens is cut, with a Notice."""
        rows = [self._tokenize(text) for text in texts]
        tokens = torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], batch_first=True).to(self.device)
        weights = self._text_weights
        x = weights["token_embedding.weight"][tokens] + weights["positional_embedding"][: tokens.shape[1]]
        for block in _blocks(weights, "transformer"):
            x = _transform(x, weights, block, causal=True)
        ends = x[range(len(rows)), [len(row) - 1 for row in rows]]
        return F.normalize(_norm(ends, weights, "ln_final") @ weights["text_projection"], dim=-1)

    def embed_images(self, images: Tensor, size: int = 224) -> Tensor:
        """Unit embeddings [N, 512] of pictures [N, 3, H, W] in 0..1: their centre squares, at `size` pixels."""
        height, width = images.shape[-2:]
        side = min(height, width)
        square = images.narrow(-2, (height - side) // 2, side).narrow(-1, (width - side) // 2, side)
        x, last = self._see(F.interpolate(square, size=size, mode="bicubic", antialias=True))
        return self._project(_transform(x, self._image_weights, last)[:, 0])

    def embed_patches(self, images: Tensor) -> Tensor:
        """Unit embeddings [N, H/16, W/16, 512] of every patch of pictures [N, 3, H, W] in 0..1.

        In the last block queries attend to queries, with no residual and no MLP, which keeps each token local.
        """
        weights = self._image_weights
        x, last = self._see(images)
        queries, _, values = _heads(x, weights, last)
        patch = weights["visual.conv1.weight"].shape[-1]
        tokens = self._project(_attend(queries, queries, values, weights, last)[:, 1:].float())
        return tokens.unflatten(1, (images.shape[-2] // patch, images.shape[-1] // patch))

    def _see(self, images: Tensor) -> tuple[Tensor, str]:
        """Tokens [N, 1 + patches, C] as they enter the last block, and that block's name."""
        weights = self._image_weights
        mean, deviation = images.new_tensor((MEAN, DEVIATION))[..., None, None]
        kernel, positions = weights["visual.conv1.weight"], weights["visual.positional_embedding"]
        patches = F.conv2d((images - mean) / deviation, kernel, stride=kernel.shape[-1])
        table = positions[1:].T.unflatten(1, (round((len(positions) - 1) ** 0.5), -1))[None]
        patches = patches + F.interpolate(table, size=patches.shape[-2:], mode="bicubic")
        summary = (weights["visual.class_embedding"] + positions[0]).expand(len(images), 1, -1)
        x = _norm(torch.cat([summary, patches.flatten(2).mT], dim=1), weights, "visual.ln_pre")
        *blocks, last = _blocks(weights, "visual.transformer")
        for block in blocks:
            x = _transform(x, weights, block)
        return x, last

    def _project(self, x: Tensor) -> Tensor:
        weights = self._image_weights
        return F.normalize(_norm(x, weights, "visual.ln_post") @ weights["visual.proj"], dim=-1)

    def _tokenize(self, text: str) -> list[int]:
        readable = html.unescape(text[:LONGEST_TEXT]).encode(errors="replace").decode()
        tokens = list(self._tokenizer.encode(readable).ids)
        if len(tokens) > CONTEXT:
            warnings.warn(
                f"The text was cut to CLIP's limit of {CONTEXT} tokens, about 60 words.", Notice, stacklevel=3
            )
            tokens = [*tokens[: CONTEXT - 1], tokens[-1]]
        return tokens

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return Tokenizer.from_file(str(download(self.repo, "tokenizer.json")))

    @cached_property
    def _text_weights(self) -> Weights:
        return self._read("token_embedding", "positional_embedding", "transformer", "ln_final", "text_projection")

    @cached_property
    def _image_weights(self) -> Weights:
        weights, dtype = self._read("visual"), fast_dtype(self.device)
        return {name: w.to(dtype) if ".attn." in name or ".mlp." in name else w for name, w in weights.items()}

    def _read(self, *prefixes: str) -> Weights:
        return read_weights(self.repo, "open_clip_model.safetensors", prefixes, self.device)


def _blocks(weights: Weights, tower: str) -> list[str]:
    return [f"{tower}.resblocks.{i}" for i in range(sum(name.endswith("ln_1.bias") for name in weights))]


def _norm(x: Tensor, weights: Weights, name: str) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], weights[f"{name}.weight"], weights[f"{name}.bias"])


def _linear(x: Tensor, weights: Weights, prefix: str) -> Tensor:
    matrix = weights[f"{prefix}weight"]
    return F.linear(x.to(matrix.dtype), matrix, weights[f"{prefix}bias"])


def _heads(x: Tensor, weights: Weights, block: str) -> tuple[Tensor, ...]:
    """Queries, keys and values, each [N, heads, tokens, 64]."""
    packed = _linear(_norm(x, weights, f"{block}.ln_1"), weights, f"{block}.attn.in_proj_")
    return packed.unflatten(-1, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4).unbind()


def _attend(q: Tensor, k: Tensor, v: Tensor, weights: Weights, block: str, causal: bool = False) -> Tensor:
    mixed = F.scaled_dot_product_attention(q, k, v, is_causal=causal)
    return _linear(mixed.transpose(1, 2).flatten(2), weights, f"{block}.attn.out_proj.")


def _transform(x: Tensor, weights: Weights, block: str, causal: bool = False) -> Tensor:
    """One residual block on tokens [N, tokens, C]."""
    q, k, v = _heads(x, weights, block)
    x = x + _attend(q, k, v, weights, block, causal)
    hidden = _linear(_norm(x, weights, f"{block}.ln_2"), weights, f"{block}.mlp.c_fc.")
    return x + _linear(hidden * torch.sigmoid(1.702 * hidden), weights, f"{block}.mlp.c_proj.")


CONVOLUTIONS = (0, 2, 5, 7, 10, 12, 14, 17)  # their numbers in torchvision's layout
LEVELS = (0, 5, 10, 17)  # those that give relu1_1, relu2_1, relu3_1 and relu4_1
VGG_MEAN, VGG_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Vgg:
    """A frozen VGG16, read when it is first used."""

    def __init__(self, repo: str, device: torch.device) -> None:
        self.repo, self.device = repo, device

    def __call__(self, images: Tensor, levels: int = 4) -> list[Tensor]:
        """The first `levels` of relu1_1 to relu4_1, in `fast_dtype`, for pictures [N, 3, H, W] in 0..1."""
        mean, deviation = images.new_tensor((VGG_MEAN, VGG_DEVIATION))[..., None, None]
        x = ((images - mean) / deviation).to(fast_dtype(self.device), memory_format=torch.channels_last)
        maps: list[Tensor] = []
        for number, (kernel, bias) in zip(CONVOLUTIONS, self._layers, strict=True):
            if number in LEVELS[1:]:
                x = F.max_pool2d(x, 2)
            x = F.conv2d(x, kernel, bias, padding=1).relu_()
            if number in LEVELS:
                maps.append(x)
            if len(maps) == levels:
                break
        return maps

    @cached_property
    def _layers(self) -> list[tuple[Tensor, Tensor]]:
        names, dtype = tuple(f"features.{number}." for number in CONVOLUTIONS), fast_dtype(self.device)
        weights = read_weights(self.repo, "model.safetensors", names, self.device)
        return [
            (weights[f"{name}weight"].to(dtype, memory_format=torch.channels_last), weights[f"{name}bias"].to(dtype))
            for name in names
        ]
