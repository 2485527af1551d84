"""The paper's Table 1: how well frames agree after warping by optical flow."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import lpips
import numpy as np
import torch
from skimage.metrics import structural_similarity

from ..device import fast_math
from ..encoders import read_weights
from ..errors import InputError
from ..model import ConRF
from ..options import CameraOptions
from ..progress import track
from ..style import Style
from ..style.pixels import to_bytes

COLUMNS = ["Frames", "Styles", "Short SSIM", "Short LPIPS", "Long SSIM", "Long LPIPS"]
FRAMES, STARTS, GAPS = 60, (3, 23, 43), (1, 7)
VGG = "timm/vgg16.tv_in1k"


def consistency(model: ConRF, scenes: Sequence[str], images: Sequence[Path], texts: Sequence[str]) -> list[tuple]:
    """Styles are dealt out to the scenes in turn, until every scene and every style has been used."""
    if not images and not texts:
        raise InputError("Give at least one style, with --image or --text.")
    styles = {"image": [model.style(image=i) for i in images], "text": [model.style(text=t) for t in texts]}
    needed = sorted({start + gap for start in STARTS for gap in (0, *GAPS)})
    perceptual = _perceptual()
    scores: dict[tuple[str, str], list[list[float]]] = {}
    for turn in track(range(max(len(scenes), len(images), len(texts))), "Measuring"):
        scene = scenes[turn % len(scenes)]
        poses = model.orbit(scene, FRAMES)
        plain = dict(zip(needed, model.render(scene, path=poses[needed]), strict=True))
        routes = {("plain render", "none"): plain}
        for kind, style in ((kind, own[turn % len(own)]) for kind, own in styles.items() if own):
            decoded = _decoded(model, scene, style, poses[needed])
            routes["each frame decoded (the paper)", kind] = dict(zip(needed, decoded, strict=True))
            carried = model.render(scene, style, path=poses[needed])
            routes["key views carried (ours)", kind] = dict(zip(needed, carried, strict=True))
        warps = {(start, start + gap): _warp(plain[start], plain[start + gap]) for start in STARTS for gap in GAPS}
        for name, frames in routes.items():
            pairs = [_agreement(frames[a], frames[b], *warp, perceptual) for (a, b), warp in warps.items()]
            scores.setdefault(name, []).append(np.nanmean(np.reshape(pairs, (len(STARTS), -1)), 0).tolist())
    return [(*name, *np.mean(rows, 0).tolist()) for name, rows in scores.items()]


def _decoded(model: ConRF, scene: str, style: Style, poses: np.ndarray) -> np.ndarray:
    """The paper's frames: each one's features are rendered, restyled and decoded. No strokes, and nothing carried."""
    stage = model.stage(scene)
    cameras = stage.shot(CameraOptions(path=poses)).cameras
    width, height = cameras[0].size
    padded = [camera.cropped(0, 0, width + -width % 16, height + -height % 16) for camera in cameras]
    content = replace(stage, stored_keys=padded).content(None, None, 1)
    frames = to_bytes(model.painter.paint(content, replace(style, strokes=0)))
    return frames[..., :height, :width].permute(0, 2, 3, 1).contiguous().cpu().numpy()


def _perceptual() -> torch.nn.Module:
    """LPIPS on VGG16, with the backbone from the Hub."""
    with warnings.catch_warnings(action="ignore"):  # of the way in which it calls torchvision
        network = lpips.LPIPS(net="vgg", spatial=True, pretrained=False, pnet_rand=True, verbose=False)
    # The package's own file, in a pickle format so old that it can no longer load it itself.
    linear = torch.load(Path(lpips.__file__).parent / "weights/v0.1/vgg.pth", "cpu", weights_only=False)
    network.load_state_dict(network.state_dict() | {f"lins.{name[3:]}": w for name, w in linear.items()} | linear)
    weights = read_weights(VGG, "model.safetensors", ("features",), torch.device("cpu"))
    network.net.load_state_dict(
        {name: weights[f"features.{name.partition('.')[2]}"] for name in network.net.state_dict()}
    )
    return network.eval()


def _warp(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each pixel of `first` lies in `second`, and the pixels, background aside, whose flow leads back to them."""
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    flow.setFinestScale(0)
    a, b = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in (first, second))
    there, back = flow.calc(a, b, np.empty(0)), flow.calc(b, a, np.empty(0))
    targets = there + np.indices(a.shape, np.float32)[::-1].transpose(1, 2, 0)
    returned = cv2.remap(back, targets, np.empty(0), cv2.INTER_LINEAR, borderValue=(1e3, 1e3))
    return targets, (np.linalg.norm(there + returned, axis=-1) < 1) & (first.min(-1) < 250)


@torch.no_grad()
def _agreement(
    first: np.ndarray, second: np.ndarray, targets: np.ndarray, mask: np.ndarray, perceptual: torch.nn.Module
) -> tuple[float, float]:
    """Masked SSIM and LPIPS."""
    warped = cv2.remap(second, targets, np.empty(0), cv2.INTER_CUBIC)
    similarity = structural_similarity(first, warped, channel_axis=2, full=True)[1].mean(2)
    warped = np.where(mask[..., None], warped, first)  # LPIPS looks far around each pixel
    pair = (torch.from_numpy(frame).permute(2, 0, 1)[None] / 127.5 - 1 for frame in (first, warped))
    with fast_math("cpu"):
        distance = perceptual(*pair)[0, 0].float().numpy()
    return float(similarity[mask].mean()), float(distance[mask].mean())
