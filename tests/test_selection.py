"""Selecting by a phrase, clicks or a mask. The shipped scenes hold their regions; only a tiny scene has them built."""

import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from pretend import GPU, PretendGpu
from scipy import ndimage

from conrf import InputError, Notice, Selection
from conrf.camera import Camera
from conrf.encoders import Clip
from conrf.field.radiance import View
from conrf.io.tensors import read_tensors, write_tensors
from conrf.progress import listening
from conrf.scene.file import FORMAT_VERSION, Scene
from conrf.scene.selection import build, clicks, naming, proposals, sam, vocabulary, windows
from conrf.scene.selection.edges import snapped
from conrf.scene.selection.join import join
from conrf.scene.selection.regions import Regions
from conrf.scene.selection.sight import Sight

OLD_SCENE = Path(__file__).with_name("formats") / "scene-1.safetensors"
PHOTO = "IMG_3626.jpg"  # of fruit
APPLE, BANANA = (0.62, 0.42), (0.17, 0.58)  # in it
TURN = {"frames": 4, "size": 128}
ABSENT = "giraffe, car, dog, laptop, bicycle, pizza, guitar, teddy bear, umbrella, boat"


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


def regions(model, name):
    return build.regions_of(model.open(name), model.painter.clip)


def pieces(model, name, text, exclude=None, threshold=0):
    return naming.choose(regions(model, name), model.painter.clip, text, exclude, threshold).pieces


@pytest.fixture(scope="module")
def fruit(model):
    """What a selection covers, all the way round."""
    return lambda selection: model.mask("fruit", selection, **TURN) > 0.5


def test_selections_are_values(tmp_path):
    Image.new("L", (4, 3), 255).save(tmp_path / "mask.png")
    one = Selection(" a vase", "", clicks=[[0, 1, 1]], mask=tmp_path / "mask.png")
    other = Selection("a vase", clicks=((0.0, 1.0, True),), mask=Image.new("1", (4, 3), 1))
    assert len({one, other, pickle.loads(pickle.dumps(other))}) == 1
    assert one != replace(one, mask=Image.new("1", (8, 6), 1))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"text": " "}, "empty"),
        ({"text": 3}, "string"),
        ({"text": "a", "threshold": 2}, "Threshold"),
        ({"clicks": (0.5, 0.5, True)}, "list of"),
        ({"clicks": [(250, 100, True)]}, "share of the width"),
        ({"clicks": [(0.5, float("nan"), True)]}, "share of the height"),
        ({"clicks": [(0.5, 0.5, "no")]}, "True or False"),
        ({"clicks": [(0.5, 0.5, False)]}, "only take away"),
        ({"clicks": [(0.5, 0.5, True)] * 65}, "number of clicks"),
        ({"clicks": [(0.5, 0.5, True)], "exclude": "a"}, "adjust a phrase"),
        ({"mask": "missing.png"}, "missing.png"),
        ({"mask": np.ones((3, 4))}, "path or a PIL image"),
        ({"mask": Image.new("L", (4, 3))}, "mask is empty"),
    ],
)
def test_a_bad_selection_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        Selection(**arguments)


def test_a_mask_may_be_white_on_black_a_label_picture_or_a_cut_out():
    wanted, camera = np.zeros((378, 504), np.uint8), Camera(np.eye(3, 4), 8, 6, 9, 9, 4, 3)
    wanted[100:200, 50:300] = 1
    for levels in (wanted, wanted * 255, np.dstack([wanted * 0] * 3 + [wanted * 255])):
        assert (Selection(mask=Image.fromarray(levels)).mask_on(camera) == wanted).all()
    with pytest.raises(InputError, match="504x378"):
        Selection(mask=Image.fromarray(wanted.T)).mask_on(camera)


@pytest.mark.parametrize("seed", range(5))
def test_pieces_give_back_the_masks_that_cut_them(seed):
    blocks = np.random.default_rng(seed).random((9, 5, 6)) < 0.4
    masks = blocks.repeat(6, 1).repeat(6, 2)
    labels, members = proposals.cut(masks, np.ones(masks.shape[1:], bool))
    assert (members[:, labels] == masks).all()


@pytest.mark.parametrize(
    ("text", "plural"),
    [
        ("The  Plants.", True),
        ("fruit", True),
        ("every chair", True),
        ("the cups on the table", True),
        ("the vase of flowers", False),
        ("the glass", False),
        ("a cactus", False),
        ("the dinosaur's skull", False),
    ],
)
def test_plurals_are_told_from_single_things(text, plural):
    assert vocabulary.is_plural(vocabulary.bare(text)) == plural


def test_an_edge_moves_onto_the_outline_and_specks_go():
    thing = np.zeros((40, 40), bool)
    thing[10:30, 10:30] = True
    view = View(np.dstack([thing * np.float32(0.5)] * 3), np.ones((40, 40), "f"), *np.zeros((2, 40, 40, 3), "f"))
    rough = np.roll(thing, 1, 1)
    rough[3, 3], rough[20, 20] = True, False
    assert ((snapped(rough, view) > 127) == thing).mean() > 0.997 > (rough == thing).mean()


def test_a_click_on_the_very_edge_only_touches_up():
    thing, everything = np.zeros((100, 100), bool), np.ones((100, 100), bool)
    thing[40:60, 40:60] = True
    touched = clicks._in_proportion(thing, everything, 50, 62)
    assert touched[50, 62] and thing.sum() < touched.sum() < 2 * thing.sum()
    assert clicks._in_proportion(thing, everything, 50, 80).all()


def test_the_lens_model_is_the_fields_own(model):
    space, camera = model.open("fruit").field.space, Camera(np.eye(3, 4), 40, 30, 35, 36, 21, 14)
    bent = replace(camera, distortion=(0.1, -0.05, 0.01, -0.02, 0.01))
    pixels = np.ascontiguousarray(clicks._distorted(bent)[::-1].reshape(2, -1).T) + np.float32(0.5)
    rays = space.rays(space.pack([bent]), np.zeros(len(pixels), np.int32), pixels)
    np.testing.assert_allclose(rays, space.camera_rays(camera), atol=1e-3)


@pytest.mark.parametrize("in_paper", [False, True])
def test_clip_tells_two_regions_apart(model, in_paper):
    labels = np.arange(128)[None].repeat(64, 0) // 64
    seen = model.painter.clip, np.float32([(1, 0, 0), (0, 0, 1)])[labels], labels, np.eye(2, dtype=bool)
    sums = windows.look_as_in_paper(*seen, 64) if in_paper else windows.look(*seen, np.ones(2, bool))
    red, blue = model.painter.clip.embed_texts(["red", "blue"])
    redness = torch.nn.functional.normalize(sums, dim=2) @ (red - blue)
    assert (redness[:, 0] > redness[:, 1] + 0.01).all()


def test_a_phrase_takes_one_thing_and_a_group_word_all(model, fruit):
    colours = model.render("fruit", **TURN).astype(int)
    apple, banana = fruit("the apple"), fruit("a banana")
    assert iou(apple, colours[..., 0] > 1.45 * colours[..., 1] + 5) > 0.75
    assert iou(apple, banana) < 0.01 < banana.mean()
    assert iou(fruit("fruit"), apple | banana) > 0.9
    assert iou(fruit("the background"), ~(apple | banana)) > 0.95
    assert iou(fruit(Selection("fruit", "the apple")), banana) > 0.8


@pytest.mark.parametrize(("scene", "text"), [("horns", "the skulls"), ("fern", "the plants"), ("chair", "the cushion")])
def test_exclude_never_adds_and_the_threshold_only_nests(model, scene, text):
    more, usual, less = (pieces(model, scene, text, threshold=threshold) for threshold in (-1, 0, 1))
    assert (more >= usual).all() and (usual >= less).all() and more.sum() > usual.sum() > less.sum() > 0
    for exclude in (text, "the floor", "the background", "a giraffe"):
        assert (pieces(model, scene, text, exclude) <= usual).all()


def test_ten_absent_things_select_nothing_in_any_shipped_scene(model):
    for name in model.scenes:
        own = regions(model, name)
        found = [t for t in ABSENT.split(", ") if naming.choose(own, model.painter.clip, t, None, 0).pieces.any()]
        assert not found, name


def test_a_click_takes_the_whole_thing_and_more_clicks_correct_it(fruit):
    def clicked(*clicks, text=None):
        return fruit(Selection(text, clicks=clicks, view=PHOTO))

    apple, banana = fruit("the apple"), fruit("the banana")
    assert min(map(iou, clicked((*APPLE, True)), apple)) > 0.85
    assert iou(clicked((*APPLE, True), (*BANANA, True)), apple | banana) > 0.85
    assert iou(clicked((*APPLE, True), (*BANANA, True), (*APPLE, False)), banana) > 0.75
    assert iou(clicked((*BANANA, True), text="the apple"), apple | banana) > 0.85
    assert iou(clicked((*BANANA, False), text="fruit"), apple) > 0.85


def test_a_mask_on_the_first_frame_takes_the_far_side_too(fruit):
    apple = fruit("the apple")
    assert min(map(iou, fruit(Selection(mask=Image.fromarray(apple[0]))), apple)) > 0.85


def test_an_isolated_object_is_whole_and_has_nothing_beside_it(model):
    solid = model.render("chair", frames=1, size=64).min(3) < 200
    assert (model.mask("chair", "the chair", frames=1, size=64)[solid] > 0.3).mean() > 0.98
    with pytest.warns(Notice, match="the background"):
        assert not model.mask("chair", "the background", frames=1, size=64).any()
    with pytest.warns(Notice, match="Nothing is selected"):
        assert not model.mask("chair", Selection(clicks=[(0.02, 0.02, True)]), frames=1, size=64).any()


class FlatOutliner(sam.Outliner):
    """In place of SAM: the connected patch of the clicked colour."""

    @classmethod
    def see(cls, picture, device):
        return cls([torch.from_numpy(picture)], picture.shape[:2])

    def outline(self, clicks, hint=None):
        small = ndimage.zoom(self.maps[0].numpy(), (*np.divide(sam.LOGITS_SIDE, self.shape), 1), order=0)
        at = tuple(int(share * sam.LOGITS_SIDE) for share in clicks[0][1::-1])
        patches = ndimage.label(np.abs(small - small[at]).max(2) < 0.25)[0]
        return torch.from_numpy(np.where(patches == patches[at], 5, -5)).float()[None], torch.ones(1)


@pytest.fixture
def quick_build(monkeypatch, tmp_path):
    monkeypatch.setattr(build, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setattr(build, "VIEWS", dict.fromkeys(build.VIEWS, 2))
    monkeypatch.setattr(build, "STANDARD_SIDE", 96)
    monkeypatch.setattr(proposals, "Outliner", FlatOutliner)
    monkeypatch.setattr(windows, "WINDOWS", ((1.0, 64),))
    monkeypatch.setattr(naming, "WORDS", ["wall", "ball"])


def labels_of_work(work):
    labels = set()
    with listening(lambda label, _: labels.add(label)):
        return work(), labels


def test_an_old_scene_gets_regions_once_and_its_file_is_left_alone(model, quick_build, tmp_path):
    path, clip = Path(shutil.copy(OLD_SCENE, tmp_path)), model.painter.clip
    scene = Scene.load(path)
    first, work = labels_of_work(lambda: build.regions_of(scene, clip))
    assert work and first.outlined.all(1).any() and first.support.max() > 0.5
    again, work = labels_of_work(lambda: build.regions_of(Scene.load(path), clip))
    assert not work and (again.features == first.features).all()
    assert model.mask(path, "everything", frames=1, size=32).mean() > 0.9
    assert path.read_bytes() == OLD_SCENE.read_bytes()

    build.store_regions(path, tmp_path / "ready.safetensors", clip)
    ready = Scene.load(tmp_path / "ready.safetensors")
    assert ready.id == scene.id and (ready.regions.labels == first.labels).all()
    assert (ready.regions.sights[1].depths == first.sights[1].depths).all()
    np.testing.assert_allclose(ready.regions.features, first.features, atol=2e-3)


def test_a_damaged_or_unwritable_cache_only_costs_time(model, quick_build, tmp_path):
    scene, clip = Scene.load(OLD_SCENE), model.painter.clip
    (tmp_path / "cache").write_text("a file, where the folder should be")
    wanted = build.regions_of(scene, clip).members
    (tmp_path / "cache").unlink()
    build.regions_of(scene, clip)
    next((tmp_path / "cache").iterdir()).write_bytes(b"cut")
    assert (build.regions_of(scene, clip).members == wanted).all()
    assert not labels_of_work(lambda: build.regions_of(scene, clip))[1]


def test_a_scene_with_nothing_to_outline_has_no_regions(model):
    field, camera = model.open("chair").field, model.open("chair").orbit.cameras(1)[0].resized(32, 32)
    views = [replace(field.view(camera), opacity=np.zeros((32, 32), "f"))] * 2
    nothing = proposals.Proposals(np.zeros((32, 32), int), np.zeros((0, 1), bool), np.zeros(0))
    sights = [Sight.of(field, camera, views[0])] * 2
    labels, *joined = join(views, sights, [nothing] * 2)
    empty = Regions(sights, labels.astype(np.uint16), *joined, np.zeros((2, 0, 512), "f"), np.zeros((3, 0), "f"))
    assert not naming.choose(Regions.decode(*empty.encode()), model.painter.clip, "a chair", None, 0).pieces.any()


def test_building_keeps_to_its_device(model, quick_build, monkeypatch):
    monkeypatch.setattr(proposals, "Outliner", sam.Outliner)
    monkeypatch.setattr(proposals, "POINTS", 2)
    monkeypatch.setattr(build, "VIEWS", dict.fromkeys(build.VIEWS, 1))
    with PretendGpu():
        built = build.build_regions(Scene.load(OLD_SCENE), Clip(model.painter.clip.repo, GPU))
    np.testing.assert_allclose(np.linalg.norm(built.features, axis=2), 1, atol=1e-3)
    assert len(built.members)


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        ("orbit lens width", 10**9),
        ("orbit lens fx", 0),
        ("orbit up", [float("nan")] * 3),
        ("viewpoints", {}),
        ("pixels", [1e30] * 3),
        ("space kind", "round"),
        ("space to_unit", [[0] * 4] * 4),
        ("features voxel", 0),
        ("regions labels", [10**6] * 3),
        ("regions members", [1, 1]),
    ],
)
def test_an_absurd_header_is_refused(model, tmp_path, keys, value):
    with read_tensors(OLD_SCENE, "scene", FORMAT_VERSION) as (arrays, details):
        own, details["regions"] = regions(model, "flower").encode()
        arrays |= {f"regions.{name}": array for name, array in own.items()}
    *outer, last = keys.split()
    inner = details
    for key in outer:
        inner = inner[key]
    inner[last] = value
    write_tensors(tmp_path / "scene.safetensors", "scene", FORMAT_VERSION, arrays, details)
    with pytest.raises(InputError, match="damaged"):
        Scene.load(tmp_path / "scene.safetensors")
