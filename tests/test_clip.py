import pytest
import torch
import torch.nn.functional as F

from conrf import encoders as module
from conrf.encoders import DEVIATION, MEAN, Clip, download
from conrf.errors import InputError, Notice

REPO = "timm/vit_base_patch16_clip_224.openai"


@pytest.fixture(scope="module")
def clip():
    return Clip(REPO)


def test_towers_agree_with_open_clip(clip):
    open_clip = pytest.importorskip("open_clip")
    from safetensors.torch import load_file

    reference = open_clip.create_model("ViT-B-16-quickgelu", device="meta")
    reference.load_state_dict(load_file(download(REPO, "open_clip_model.safetensors")), assign=True)
    reference.attn_mask = torch.full((77, 77), -torch.inf).triu(1)
    texts = ["fire", "An <b>OIL</b>  painting,\ncafé 🔥 &amp; 水墨画"]
    image = F.interpolate(torch.rand(1, 3, 9, 9, generator=torch.Generator().manual_seed(0)), size=224, mode="bilinear")
    with torch.no_grad():
        wanted_texts = reference.eval().encode_text(open_clip.tokenize(texts), normalize=True)
        mean, deviation = torch.tensor((MEAN, DEVIATION))[..., None, None]
        wanted_image = reference.encode_image((image - mean) / deviation, normalize=True)
    torch.testing.assert_close(clip.embed_texts(texts), wanted_texts, atol=1e-4, rtol=0)
    assert (clip.embed_images(image) * wanted_image).sum() > 0.999


def test_patch_tokens_are_local(clip):
    image = torch.zeros(1, 3, 96, 160)
    image[:, 0, :, :80] = image[:, 2, :, 80:] = 0.9
    tokens = clip.embed_patches(image)
    assert tokens.shape == (1, 6, 10, 512) and tokens.dtype == torch.float32
    red, blue = clip.embed_texts(["red", "blue"])
    redness = tokens[0] @ (red - blue)
    assert redness[:, :4].min() > redness[:, 6:].max()


def test_a_long_text_is_cut_with_a_notice(clip):
    with pytest.warns(Notice, match="77 tokens"):
        cut = clip.embed_texts(["red " * 100_000])
    torch.testing.assert_close(cut, clip.embed_texts(["red " * 75]))


def test_offline_uses_the_cache_or_says_what_to_fetch(monkeypatch):
    cached = download(REPO, "tokenizer.json")

    def offline(*_):
        raise ConnectionError

    monkeypatch.setattr(module, "hf_hub_download", offline)
    assert download(REPO, "tokenizer.json") == cached
    with pytest.raises(InputError, match=f"hf download {REPO} absent.bin"):
        download(REPO, "absent.bin")
