import huggingface_hub
import open_clip
import pytest
import torch
import torch.nn.functional as F
import torchvision
from safetensors.torch import load_file

from conrf.encoders import CLIP_FILE, Clip, Vgg
from conrf.errors import InputError, Notice
from conrf.io.hub import download

REPO = "timm/vit_base_patch16_clip_224.openai"


@pytest.fixture(scope="module")
def clip():
    return Clip(REPO)


def test_towers_agree_with_open_clip(clip):
    reference = open_clip.create_model("ViT-B-16-quickgelu", device="meta")
    reference.load_state_dict(load_file(download(REPO, "open_clip_model.safetensors")), assign=True)
    reference.attn_mask = torch.full((77, 77), -torch.inf).triu(1)
    texts = ["fire", "An <b>OIL</b>  painting,\ncafé 🔥 &amp; 水墨画"]
    image = F.interpolate(torch.rand(1, 3, 9, 9, generator=torch.Generator().manual_seed(0)), size=224, mode="bilinear")
    with torch.no_grad():
        wanted_texts = reference.eval().encode_text(open_clip.tokenize(texts), normalize=True)
        mean, deviation = torch.tensor((open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD))[..., None, None]
        wanted_image = reference.encode_image((image - mean) / deviation, normalize=True)
    torch.testing.assert_close(clip.embed_texts(texts), wanted_texts, atol=1e-4, rtol=0)
    assert (clip.embed_images(image) * wanted_image).sum() > 0.999


def test_patch_tokens_and_parts_are_local(clip):
    image = torch.zeros(1, 3, 96, 160)
    image[:, 0, :, :80] = image[:, 2, :, 80:] = 0.9
    left = (torch.arange(60) % 10 < 5).float()
    tokens, halves = clip.embed_parts(image, torch.stack([left, 1 - left]))
    assert tokens.shape == (60, 512) and tokens.dtype == torch.float32
    red, blue = clip.embed_texts(["red", "blue"])
    redness = tokens.view(6, 10, 512) @ (red - blue)
    assert halves[0] @ (red - blue) > 0 > halves[1] @ (red - blue)
    assert redness[:, :4].min() > redness[:, 6:].max()


def test_a_long_text_is_cut_with_a_notice(clip):
    with pytest.warns(Notice, match="77 tokens"):
        cut = clip.embed_texts(["red " * 100_000])
    torch.testing.assert_close(cut, clip.embed_texts(["red " * 75]))


def test_offline_uses_the_cache_or_says_what_to_fetch(monkeypatch):
    cached = download(REPO, CLIP_FILE)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert download(REPO, CLIP_FILE) == cached
    with pytest.raises(InputError, match=f"hf download {REPO} absent.bin"):
        download(REPO, "absent.bin")


def test_gradients_reach_the_picture_and_only_its_tower_is_loaded():
    torch.manual_seed(0)
    clip, image = Clip(REPO.replace("16", "32")), torch.rand(1, 3, 64, 64, requires_grad=True)
    state = torch.random.get_rng_state()
    before = clip.embed_images(image, 64)[0, 0]
    before.backward()
    assert clip.embed_images(image + 0.003 * image.grad.sign(), 64)[0, 0] > before
    assert "_text_tower" not in vars(clip) and torch.equal(state, torch.random.get_rng_state())


def test_vgg_gives_torchvisions_maps():
    repo, image = "timm/vgg16.tv_in1k", torch.rand(1, 3, 32, 48, generator=torch.Generator().manual_seed(0))
    reference = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["D"])
    weights = load_file(download(repo, "model.safetensors"))
    reference.load_state_dict({name: weights[f"features.{name}"] for name in reference.state_dict()})
    x = torchvision.transforms.functional.normalize(image, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    maps = Vgg(repo, torch.device("cpu"))(image)
    for found, relu in zip(maps, (1, 6, 11, 18), strict=True):
        wanted = reference[: relu + 1](x)
        assert (found - wanted).norm() < 0.02 * wanted.norm()
