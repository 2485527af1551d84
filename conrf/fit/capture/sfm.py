"""Structure from motion with pycolmap: a script that poses.py runs, which imports nothing from ConRF.

pycolmap brings its own OpenMP runtime, which crashes beside torch's on macOS. The script runs in a folder that holds
`job.json` and the pictures `1.png`, `2.png`, ... in shooting order. It leaves `pairs.json` there, and a COLMAP model
if it finds one. Progress goes to standard output, several times a second, as lines "label<TAB>share".
"""

import json
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from copy import deepcopy
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pycolmap
from pycolmap import Reconstruction

Pair = tuple[int, int]  # of image ids, which count from 1

DATABASE, HERE = "database.db", "."
CONTRAST = 0.003  # of the faintest feature: lower than COLMAP's default, for plain floors and walls
ALL_PAIRS_UP_TO = 36  # photos
STEPS = (1, 2, 3, 5)  # with more photos, each is matched with those this much later,
NEAREST, SIMILAR = 6, 12  # then with those that stand nearest, or else with those that look most alike
MOST = 0.9  # of the photos: a model with these is complete enough
LEAST_MATCHES = 30  # a pair with fewer says nothing about its poses
TOLERANCE = 0.005  # of the longer side: how far a match may lie from where the poses put it


class Solver:
    def __init__(self, job: dict[str, Any]) -> None:
        self.threads, self.database = job["threads"], pycolmap.Database.open(DATABASE)
        self.given, self.count = Reconstruction(), len(job["photos"])
        for number, lens in enumerate(job["lenses"], 1):
            del lens["make"]
            camera = pycolmap.Camera(camera_id=number, **lens)
            self.given.add_camera_with_trivial_rig(camera)
            self.database.write_camera(camera, use_camera_id=True)
            self.database.write_rig(self.given.rigs[number], use_rig_id=True)
        for number, photo in enumerate(job["photos"], 1):
            image = pycolmap.Image(name=f"{number}.png", camera_id=photo["lens"], image_id=number)
            self.given.add_image_with_trivial_frame(image, pycolmap.Rigid3d(np.array(photo["pose"])).inverse())
            self.database.write_frame(self.given.frames[number], use_frame_id=True)
            self.database.write_image(self.given.images[number], use_image_id=True)
        self.side = max(self.given.cameras[1].width, self.given.cameras[1].height)
        self.options = pycolmap.IncrementalPipelineOptions(random_seed=0, extract_colors=False, min_model_size=3)
        self.options.num_threads = 1  # the order of sums in a threaded adjustment changes the result from run to run
        self.options.mapper.init_min_tri_angle = 4  # forward-facing captures have no wider pair
        self.options.triangulation.ignore_two_view_tracks = False  # with wide steps, most of the background is these
        self.options.ba_global_frames_ratio = self.options.ba_global_points_ratio = 1.4
        self.options.ba_global_max_refinements, self.options.ba_local_max_refinements = 2, 1
        self.options.ba_global_function_tolerance, self.options.ba_local_function_tolerance = 1e-5, 1e-3
        self.options.max_num_models = 5

    def find_features(self, most: int, doubled: bool) -> None:
        options = pycolmap.FeatureExtractionOptions(num_threads=self.threads)
        options.sift.mergedict({"max_num_features": most, "first_octave": -doubled, "peak_threshold": CONTRAST})
        watch(
            "Finding features",
            lambda: pycolmap.extract_features(DATABASE, HERE, extraction_options=options, device=pycolmap.Device.cpu),
            lambda: sum(map(self.database.exists_descriptors, range(1, self.count + 1))) / self.count,
        )

    def match(self, pairs: Iterable[Pair]) -> None:
        new = {(min(pair), max(pair)) for pair in pairs if not self.database.exists_matches(*pair)}
        Path("pairs.txt").write_text("".join(f"{a}.png {b}.png\n" for a, b in sorted(new)))
        matching = pycolmap.FeatureMatchingOptions(num_threads=self.threads)
        pairing = pycolmap.ImportedPairingOptions(match_list_path="pairs.txt", block_size=8 * self.threads)
        verifying = pycolmap.TwoViewGeometryOptions(detect_watermark=False, ransac={"random_seed": 0})
        watch(
            "Matching photos",
            lambda: pycolmap.match_image_pairs(DATABASE, matching, pairing, verifying, pycolmap.Device.cpu),
            lambda: sum(self.database.exists_matches(*pair) for pair in new) / max(len(new), 1),
        )

    def sequence(self, steps: Iterable[int]) -> list[Pair]:
        return [(a, a + step) for step in steps for a in range(1, self.count + 1 - step)]

    def similar(self) -> list[Pair]:
        """Pairs of photos that look alike, by a vocabulary learned from these photos."""
        sample = self.database.read_descriptors(1)
        rows = np.concatenate([self.database.read_descriptors(i).data for i in range(1, self.count + 1)])
        sample.data = rows[:: len(rows) // 40_000 + 1]
        if not (words := len(sample.data) // 40):
            return []
        index = pycolmap.VisualIndex.create(128, 64)
        building = {"num_visual_words": words, "num_iterations": 5, "num_rounds": 1, "num_threads": self.threads}
        index.build(pycolmap.VisualIndex.BuildOptions(building), sample.to_float())
        index.write("words.bin")
        options = {"vocab_tree_path": "words.bin", "num_images": SIMILAR + 1, "num_threads": self.threads}
        options |= {"num_nearest_neighbors": 1, "max_num_features": 1000}
        pairs = pycolmap.VocabTreePairGenerator(pycolmap.VocabTreePairingOptions(options), self.database).all_pairs()
        return [(a, b) for a, b in pairs if a != b]

    def place(self) -> Reconstruction:
        """The largest model that the matches so far allow. It may be empty."""
        placed: list[None] = []
        models = watch(
            "Placing cameras",
            lambda: pycolmap.incremental_mapping(
                DATABASE, HERE, "models", self.options, next_image_callback=lambda: placed.append(None)
            ),
            lambda: len(placed) / self.count,
        )
        return max(models.values(), key=Reconstruction.num_reg_images, default=Reconstruction())

    def estimate(self) -> Reconstruction:
        """Poses from the pictures alone. Following the sequence first keeps a subject's two like sides apart."""
        few = self.count <= ALL_PAIRS_UP_TO
        self.find_features(8192 if few else 3000, doubled=self.side < 900)
        self.match(combinations(range(1, self.count + 1), 2) if few else self.sequence(STEPS))
        if self.from_one_spot():
            return Reconstruction()
        model = self.place()
        if not few:
            complete = model.num_reg_images() >= MOST * self.count
            self.match(nearest(model, NEAREST) if complete else watch("Comparing photos", self.similar))
            model = max(self.place(), model, key=Reconstruction.num_reg_images)
        return watch("Adjusting cameras", lambda: with_own_focal_lengths(model)) if model.num_points3D() else model

    def triangulate(self) -> Reconstruction:
        """The given poses with points, and with the radial distortion of a lens that states none."""
        self.find_features(2000, doubled=self.side < 400)
        self.match(self.sequence([1]) + nearest(self.given, 2 if self.count > 60 else 4))
        solve = partial(pycolmap.triangulate_points, deepcopy(self.given), DATABASE, HERE, HERE, options=self.options)
        model = watch("Checking poses", solve)
        if [lens.model_name for lens in model.cameras.values()] == ["SIMPLE_RADIAL"] and model.num_points3D() > 300:
            bent = watch(
                "Checking poses", lambda: _adjusted(model, refine_rig_from_world=False, refine_focal_length=False)
            )
            if bent.compute_mean_reprojection_error() < 0.99 * model.compute_mean_reprojection_error():
                return bent
        return model

    def matched(self) -> Iterable[tuple[Pair, np.ndarray, np.ndarray]]:
        """The pairs that clearly show the same things, with the pixels [M, 2] of those in either picture."""
        for number, geometry in zip(*self.database.read_two_view_geometries(), strict=True):
            if len(geometry.inlier_matches) >= LEAST_MATCHES:
                a, b = pycolmap.pair_id_to_image_pair(number)
                first, second = geometry.inlier_matches.T
                yield (a, b), self.database.read_keypoints(a)[first, :2], self.database.read_keypoints(b)[second, :2]

    def agreement(self, model: Reconstruction) -> list[tuple[int, int, float]]:
        """For each matched pair, the share of its matches that the poses of `model` explain."""
        shares, placed = [], set(model.reg_image_ids())
        for pair, *pixels in self.matched():
            if placed.issuperset(pair):
                a, b = (model.images[number] for number in pair)
                essential = pycolmap.essential_matrix_from_pose(b.cam_from_world() * a.cam_from_world().inverse())
                first, second = model.cameras[a.camera_id], model.cameras[b.camera_id]
                slopes = first.cam_from_img(pixels[0]), second.cam_from_img(pixels[1])
                errors = np.sqrt(pycolmap.compute_squared_sampson_error(*slopes, essential))
                shares.append((*pair, float((errors * first.mean_focal_length() < TOLERANCE * self.side).mean())))
        return shares

    def from_one_spot(self) -> bool:
        """Whether a camera that only turns, with some focal length, explains nearly every pair."""
        turns = []
        for pair, *pixels in self.matched():
            cameras = (self.given.cameras[self.given.images[number].camera_id] for number in pair)
            a, b = (
                p - np.array([c.principal_point_x, c.principal_point_y]) for p, c in zip(pixels, cameras, strict=True)
            )
            turns.append([_error_of_turning(a, b, focal) for focal in self.side * np.geomspace(0.4, 2.5, 40)])
        return bool(turns) and bool(np.quantile(turns, 0.95, axis=0).min() < 0.6 * TOLERANCE * self.side)


def _error_of_turning(a: np.ndarray, b: np.ndarray, focal: float) -> float:
    """How many pixels the worse matches lie off, after the rotation that best takes `a` to `b` (both [M, 2])."""
    rays = np.insert(np.stack([a, b])[:, :: len(a) // 200 + 1], 2, focal, axis=2)
    u, v = rays / np.linalg.norm(rays, axis=2, keepdims=True)
    left, _, right = np.linalg.svd(u.T @ v)
    return focal * np.quantile(np.linalg.norm(u @ left @ right - v, axis=1), 0.9)


def nearest(model: Reconstruction, count: int) -> list[Pair]:
    """Each photo with the `count` whose cameras are most like its own, of those far enough away to give depth."""
    numbers = sorted(model.reg_image_ids())
    positions = np.array([model.images[number].projection_center() for number in numbers])
    directions = [model.images[number].viewing_direction() for number in numbers]
    places = np.hstack([positions / np.linalg.norm(positions.std(0)), directions])
    distances = np.linalg.norm(places[:, None] - places, axis=-1)
    ranks = np.argsort(np.where(distances < 0.1, np.inf, distances), axis=1)[:, :count]
    return [(a, numbers[i]) for a, row in zip(numbers, ranks, strict=True) for i in row if numbers[i] != a]


def with_own_focal_lengths(model: Reconstruction) -> Reconstruction:
    """The model after an adjustment in which each photo gets its own focal length: phones refocus and zoom."""
    model, separate = _adjusted(model), Reconstruction()
    for number in model.reg_image_ids():
        image = model.images[number]
        lens = model.cameras[image.camera_id].todict() | {"camera_id": number}
        separate.add_camera_with_trivial_rig(pycolmap.Camera(lens))
        keypoints = np.array([point.xy for point in image.points2D])
        copy = pycolmap.Image(name=image.name, keypoints=keypoints, camera_id=number, image_id=number)
        separate.add_image_with_trivial_frame(copy, image.cam_from_world())
    for point in model.points3D.values():
        separate.add_point3D(point.xyz, point.track)
    return _adjusted(separate, refine_extra_params=False)


def _adjusted(model: Reconstruction, **what: bool) -> Reconstruction:
    """A copy of the model after a robust bundle adjustment."""
    model, options = deepcopy(model), pycolmap.BundleAdjustmentOptions(print_summary=False, **what)
    options.ceres.loss_function_type = pycolmap.LossFunctionType.CAUCHY
    options.ceres.solver_options.mergedict({"max_num_iterations": 20, "num_threads": 1, "function_tolerance": 1e-4})
    pycolmap.bundle_adjustment(model, options)
    return model


def watch(label: str, call: Callable[[], Any], share: Callable[[], float] = float) -> Any:
    """The result of `call`. Meanwhile its progress is printed, and this process ends if its parent has gone."""
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(call)
        while wait([running], timeout=0.25).not_done:
            try:
                print(f"{label}\t{share()}", flush=True)
            except OSError:
                os._exit(1)
        return running.result()


def main() -> None:
    pycolmap.logging.minloglevel, pycolmap.logging.logtostderr = 2, True
    job = json.loads(Path("job.json").read_text())
    solver = Solver(job)
    model = solver.triangulate() if job["posed"] else solver.estimate()
    found = {"agreement": solver.agreement(model), "one_spot": not model.num_points3D() and solver.from_one_spot()}
    Path("pairs.json").write_text(json.dumps(found))
    model.write(HERE)


if __name__ == "__main__":
    main()
