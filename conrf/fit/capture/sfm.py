"""Structure from motion with pycolmap: a script that worker.py runs, which imports nothing from ConRF.

pycolmap brings its own OpenMP runtime, which crashes beside torch's on macOS. Progress goes to standard output: a line
"stage<TAB>steps<TAB>label", then one line for each step.
"""

import json
import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")  # the threads are ours

import numpy as np
import pycolmap

Job = list[dict[str, Any]]
Pair = tuple[int, int]

THREADS = min(8, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
FEATURES = 4000  # for each photo, roughly
RATIO = 0.8  # a match must be this much nearer than the next best
NEXT, SIMILAR = 2, 8  # each photo is matched with the next few, and with those that look most like it
ALL_PAIRS_UP_TO = 20  # photos
DEFAULT_FOCAL = 0.85  # times the longer side: a phone's main camera


class Features(NamedTuple):
    positions: np.ndarray  # [F, 2] pixels
    descriptors: np.ndarray  # [F, 128] uint8, of length 512


def in_parallel(function: Callable, items: Sequence, label: str) -> list:
    print(f"stage\t{len(items)}\t{label}", flush=True)
    results = []
    with ThreadPoolExecutor(THREADS) as pool:
        try:
            for result in pool.map(function, items):
                results.append(result)
                print(flush=True)  # fails, and so ends this process, if its parent has gone
        finally:
            pool.shutdown(cancel_futures=True)
    return results


def find_features(folder: Path, double_below: int, photo: dict[str, Any]) -> Features:
    """SIFT features. Small or plain pictures are searched at twice their size, which takes four times as long."""
    grey = np.load(folder / f"{photo['index']}.npy")
    options = pycolmap.FeatureExtractionOptions(num_threads=1)
    options.sift.max_num_features, options.sift.peak_threshold = FEATURES, 0.002
    for options.sift.first_octave in (0, -1):
        extractor = pycolmap.FeatureExtractor.create(options, pycolmap.Device.cpu)
        keypoints, descriptors = extractor.extract(pycolmap.Bitmap.from_array(grey))
        if len(keypoints) >= double_below:
            break
    positions = np.array([(keypoint.x, keypoint.y) for keypoint in keypoints]).reshape(-1, 2)
    spread = np.linspace(0, len(positions) - 1, min(len(positions), FEATURES)).astype(int)
    return Features(positions[spread], np.array(descriptors.data)[spread])


def match(first: Features, second: Features) -> np.ndarray:
    """Indices [M, 2] of the features that are each other's nearest, and clearly so."""
    if min(len(first.positions), len(second.positions)) < 2:
        return np.empty((0, 2), np.uint32)
    similarity = unit(first.descriptors) @ unit(second.descriptors).T
    rows, nearest = np.arange(len(similarity)), similarity.argmax(1)
    best = similarity[rows, nearest]
    mutual = best >= similarity.max(0)[nearest]
    similarity[rows, nearest] = -1
    clear = 1 - best < RATIO**2 * (1 - similarity.max(1))
    return np.column_stack([rows, nearest])[mutual & clear].astype(np.uint32)


def unit(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors.astype(np.float32)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)


def choose_pairs(features: list[Features]) -> list[Pair]:
    """The pairs worth matching: a fixed number for each photo. Likeness is that of VLAD descriptors."""
    count = len(features)
    sample = unit(np.concatenate([photo.descriptors[::20] for photo in features]))
    if count <= ALL_PAIRS_UP_TO or len(sample) < 64:
        return list(combinations(range(count), 2))
    words = np.random.default_rng(0).choice(sample, 64, replace=False)

    def members(descriptors: np.ndarray) -> np.ndarray:  # [words, F], one where a descriptor belongs to a word
        return np.eye(len(words), dtype=np.float32)[(descriptors @ words.T).argmax(1)].T

    def summary(descriptors: np.ndarray) -> np.ndarray:
        belongs = members(descriptors)
        return unit(belongs @ descriptors - belongs.sum(1, keepdims=True) * words).ravel()

    for _ in range(8):
        words = unit(members(sample) @ sample)
    summaries = np.array([summary(unit(photo.descriptors)) for photo in features])
    summaries = unit(summaries - summaries.mean(0))
    pairs = set()
    for photo, ranking in enumerate(np.argsort(-summaries @ summaries.T).tolist()):
        similar = [other for other in ranking if abs(other - photo) > NEXT][:SIMILAR]
        following = range(photo + 1, min(photo + NEXT + 1, count))
        pairs |= {(min(photo, other), max(photo, other)) for other in (*similar, *following)}
    return sorted(pairs)


def pose(folder: Path, job: Job) -> None:
    """Write the largest COLMAP model of the photos into `folder`, or nothing if there is none."""
    features = in_parallel(partial(find_features, folder, 1000), job, "Finding features")
    database_path = folder / "database.db"
    with pycolmap.Database.open(database_path) as database:
        lenses: dict[str, pycolmap.Camera] = {}
        for number, (photo, found) in enumerate(zip(job, features, strict=True), 1):
            if photo["lens"] not in lenses:
                focal = photo["focal"] or DEFAULT_FOCAL * photo["size"][0]
                camera = pycolmap.Camera.create_from_model_name(len(lenses) + 1, "SIMPLE_RADIAL", focal, *photo["size"])
                camera.has_prior_focal_length = bool(photo["focal"])
                database.write_camera(camera, use_camera_id=True)
                lenses[photo["lens"]] = camera
            image = pycolmap.Image(name=str(photo["index"]), camera_id=lenses[photo["lens"]].camera_id, image_id=number)
            database.write_image(image, use_image_id=True)
            database.write_keypoints(number, found.positions.astype(np.float32))

        options = pycolmap.TwoViewGeometryOptions(detect_watermark=False)
        options.ransac.random_seed, options.ransac.max_num_trials, options.ransac.max_error = 0, 500, 3

        def verify(pair: Pair) -> tuple[np.ndarray, pycolmap.TwoViewGeometry]:
            matches = match(*(features[index] for index in pair))
            a, b = ((lenses[job[index]["lens"]], features[index].positions) for index in pair)
            return matches, pycolmap.estimate_two_view_geometry(*a, *b, matches, options)

        pairs = choose_pairs(features)
        for (a, b), (matches, geometry) in zip(pairs, in_parallel(verify, pairs, "Matching photos"), strict=True):
            database.write_matches(a + 1, b + 1, matches)
            database.write_two_view_geometry(a + 1, b + 1, geometry)
    if models := place_cameras(database_path, len(job)):
        polished(max(models, key=lambda model: model.num_reg_images())).write(folder)


def place_cameras(database: Path, count: int) -> list[pycolmap.Reconstruction]:
    # One thread, since the order of sums in a threaded bundle adjustment changes the result from run to run.
    options = pycolmap.IncrementalPipelineOptions(random_seed=0, num_threads=1, extract_colors=False, min_model_size=3)
    options.mapper.init_min_tri_angle = 4  # forward-facing captures have no wider pair
    options.ba_global_frames_ratio = options.ba_global_points_ratio = 1.5
    options.ba_global_max_refinements, options.ba_local_max_refinements = 2, 1
    options.ba_global_function_tolerance, options.ba_local_function_tolerance = 1e-5, 1e-3
    options.max_num_models = 5
    print(f"stage\t{count}\tPlacing cameras", flush=True)
    step = partial(print, flush=True)
    scratch = database.parent
    models = pycolmap.incremental_mapping(database, scratch, scratch / "models", options, next_image_callback=step)
    return list(models.values())


def polished(model: pycolmap.Reconstruction) -> pycolmap.Reconstruction:
    """The model after a robust adjustment, in which each photo gets its own focal length: phones refocus and zoom."""
    options = pycolmap.BundleAdjustmentOptions(print_summary=False)
    options.ceres.loss_function_type = pycolmap.LossFunctionType.CAUCHY
    options.ceres.solver_options.max_num_iterations, options.ceres.solver_options.num_threads = 20, 1
    pycolmap.bundle_adjustment(model, options)
    separate = pycolmap.Reconstruction()
    for number in model.reg_image_ids():
        image = model.images[number]
        separate.add_camera_with_trivial_rig(
            pycolmap.Camera(model.cameras[image.camera_id].todict() | {"camera_id": number})
        )
        keypoints = np.array([point.xy for point in image.points2D])
        copy = pycolmap.Image(name=image.name, keypoints=keypoints, camera_id=number, image_id=number)
        separate.add_image_with_trivial_frame(copy, image.cam_from_world())
    for point in model.points3D.values():
        separate.add_point3D(point.xyz, point.track)
    options.refine_extra_params = False
    pycolmap.bundle_adjustment(separate, options)
    return separate


def triangulate(folder: Path, job: Job) -> None:
    """Write `points.npz`: for each photo, the points [P, 3] where its rays meet those of matching features.

    It also holds `k1`: the radial distortion that the matches show, if the cameras state none, as LLFF's never do.
    """
    features = in_parallel(partial(find_features, folder, 200), job, "Finding features")
    poses = [np.array(photo["pose"]) for photo in job]
    pairs = [(a, b) for a, b in combinations(range(len(job)), 2) if job[a]["group"] == job[b]["group"]]
    matches = [match(features[a], features[b]).T for a, b in pairs]

    def cast(k1: float) -> list[tuple[np.ndarray, ...]]:
        """For each pair: one camera's origin and matched unit rays, then the other's."""
        rays = []
        for photo, found, pose in zip(job, features, poses, strict=True):
            camera = pycolmap.Camera(model="FULL_OPENCV", params=photo["parameters"] + k1 * np.eye(12)[4])
            flat = np.column_stack([camera.cam_from_img(found.positions).reshape(-1, 2), np.ones(len(found.positions))])
            rays.append(flat / np.linalg.norm(flat, axis=1, keepdims=True) @ pose[:, :3].T)
        return [
            (poses[a][:, 3], rays[a][i], poses[b][:, 3], rays[b][j])
            for (a, b), (i, j) in zip(pairs, matches, strict=True)
        ]

    @cache
    def misfit(k1: float) -> float:
        """A robust mean of how many pixels the rays of a match lie off one plane."""
        sines = [(unit(np.cross(b - a, u)) * v).sum(1) for a, u, b, v in cast(k1)]
        return float(np.log1p(np.square(np.concatenate(sines) * 2 * job[0]["parameters"][0]).clip(max=25)).mean())

    k1 = 0.0
    if not any(any(photo["parameters"][4:]) for photo in job) and sum(pair.shape[1] for pair in matches) > 500:
        for step in (0.03, 0.015, 0.008, 0.004, 0.002):
            k1 = min((k1, k1 - step, k1 + step), key=misfit)
        k1 = k1 if misfit(k1) < 0.99 * misfit(0) else 0
    seen = [[np.empty((0, 3))] for _ in job]
    for (a, b), (origin, u, other, v) in zip(pairs, cast(k1), strict=True):
        points = meet(origin, u, other, v, 2 / job[a]["parameters"][0])
        seen[a].append(points)
        seen[b].append(points)
    np.savez(folder / "points.npz", *(np.concatenate(parts) for parts in seen), k1=k1)


def meet(a: np.ndarray, u: np.ndarray, b: np.ndarray, v: np.ndarray, tolerance: float) -> np.ndarray:
    """Where unit rays `u` from `a` meet `v` from `b` (both [M, 3]), if within `tolerance` radians and not parallel."""
    cosine = (u * v).sum(1)
    wide = 1 - cosine**2 > (3 * tolerance) ** 2
    u, v, cosine = u[wide], v[wide], cosine[wide]
    s = (u @ (b - a) - cosine * (v @ (b - a))) / (1 - cosine**2)
    t = s * cosine - v @ (b - a)
    on_u, on_v = a + s[:, None] * u, b + t[:, None] * v
    good = np.linalg.norm(on_u - on_v, axis=1) < tolerance * np.minimum(s, t)
    return (on_u + on_v)[good] / 2


if __name__ == "__main__":
    pycolmap.logging.minloglevel, pycolmap.logging.logtostderr = 2, True
    pycolmap.set_random_seed(0)
    task, place = sys.argv[1], Path(sys.argv[2])
    {"pose": pose, "triangulate": triangulate}[task](place, json.loads((place / "job.json").read_text()))
