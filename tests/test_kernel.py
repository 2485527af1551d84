"""The CPU kernel against its plain twin, and the maths that both stand on."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import twin
from captures import look_at
from helpers import one_thread

from conrf.camera import Camera
from conrf.field import codec, kernel
from conrf.field.grid import CHANNELS, MAX_SKIP, SHADER_ROWS, Grid, Lesson, dilate
from conrf.field.space import DIRECTION, ORIGIN, Space

LESSON = Lesson(
    density_rate=0.1,
    colour_rate=0.05,
    line_rate=0.02,
    shader_rate=0.01,
    decay=0.01,
    distortion=0.3,
    expectation=0.2,
    density_smoothing=1e-3,
    colour_smoothing=1e-4,
    view_decay=0.1,
    sure_weight=1e-9,
    epsilon=1e-2,
)
FRUSTUM = np.array([[1.5, 0, 0, 0], [0, 1.5, 0, 0], [0, 0, 1, -2], [0, 0, 1, 0]])
SPACES = {
    "forward": (Space("forward", FRUSTUM, 1.0), look_at((0.2, 0.1, -0.1), (0, 0, 3), (0, -1, 0))),
    "object": (Space("object", np.diag([1, 0.8, 1.2, 1]), 0.1), look_at((2, 1.5, 1))),
    "unbounded": (Space("unbounded", np.eye(4), 0.2, 0.35), look_at((0.8, 0.6, 0.4))),
}


def setting(kind, seed):
    rng = np.random.default_rng(seed)
    space, pose = SPACES[kind]
    grid = Grid.random((20, 17, 23), 0.03, rng)
    grid.table[SHADER_ROWS:] += rng.normal(0, 0.3, grid.table[SHADER_ROWS:].shape)
    grid = replace(grid, occupied=dilate(dilate(rng.random((24, 20, 22)) < 0.004)))
    return grid, space, space.camera_rays(Camera(pose, 24, 20, 26, 26, 12, 10)), rng


def tracers(grid, space):
    return kernel.Tracer(grid, space.folding), twin.Tracer(grid, space.folding)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", SPACES)
def test_kernel_renders_as_its_twin(kind, seed):
    grid, space, rays, _ = setting(kind, seed)
    fast, plain = (tracer.trace(rays, haste=1 + seed / 2) for tracer in tracers(grid, space))
    assert plain[:, kernel.OPACITY].max() > 0.3
    assert np.isclose(fast, plain, atol=2e-3).all(1).mean() > 0.99  # a sample on a cell's border may fall either way


@pytest.mark.parametrize("kind", SPACES)
def test_kernel_learns_as_its_twin(kind):
    grid, space, rays, rng = setting(kind, 5)
    before = grid.table.copy()
    jitter, targets = rng.random(len(rays), np.float32), rng.random((len(rays), 6), np.float32)
    targets[:, 4] -= 0.7
    gradients, changes, peaks = [], [], []
    for tracer in tracers(grid, space):
        tracer.start_learning()
        with one_thread():
            tracer.backpropagate(rays, jitter, targets, LESSON)
            gradients.append(np.array(tracer.gradient.tolist()))
            tracer.descend(LESSON)
        changes.append(tracer.result()[0].table - before)
        peaks.append(tracer.result()[1])
    for part in (slice(SHADER_ROWS), slice(SHADER_ROWS, None)):
        assert relative_error(*(gradient[part] for gradient in gradients)) < 0.01
        assert relative_error(*(change[part] for change in changes)) < 0.05
    assert relative_error(*peaks) < 0.01


def test_skipping_faint_samples_leaves_the_gradient_unbiased():
    grid, _, rays, rng = setting("object", 1)
    rays = np.tile(rays, (100, 1))
    jitter, targets, gradients = rng.random(len(rays), np.float32), np.full((len(rays), 6), 0.3, np.float32), []
    for sure_weight in (1e-9, 0.1):
        tracer = kernel.Tracer(grid, False)
        tracer.start_learning()
        with one_thread():
            tracer.backpropagate(rays, jitter, targets, replace(LESSON, sure_weight=sure_weight))
        gradients.append(tracer.gradient[SHADER_ROWS:].ravel())
    assert gradients[1] @ gradients[0] / (gradients[0] @ gradients[0]) == pytest.approx(1, abs=0.02)


def test_ray_weights_are_equation_2():
    thickness = torch.tensor([[0.0, 0.5, 2.0, 1.0]])
    alpha = 1 - torch.exp(-thickness[0])
    expected = torch.stack([alpha[i] * (1 - alpha[:i]).prod() for i in range(4)])
    torch.testing.assert_close(twin.ray_weights(thickness)[0], expected)


@pytest.mark.parametrize("kind", SPACES)
def test_rays_pass_through_the_points_that_project_to_their_pixels(kind):
    space, pose = SPACES[kind]
    k1, k2, p1, p2, k3 = distortion = (0.08, -0.03, 0.004, -0.006, 0.01)
    camera = Camera(pose, 60, 40, 55, 52, 27, 23, distortion)
    x, y = np.random.default_rng(0).uniform(-0.4, 0.4, (2, 50))
    r2 = x * x + y * y
    radial = 1 + k1 * r2 + k2 * r2**2 + k3 * r2**3
    u = x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)
    v = y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y * y)
    rays = space.rays(space.pack([camera]), np.zeros(50, np.int32), np.float32([55 * u + 27, 52 * v + 23]).T.copy())
    points = np.stack([2 * x, 2 * y, 2 + 0 * x, 1 + 0 * x], 1) @ space.from_camera(camera).T
    offsets = points[:, :3] / points[:, 3:] - rays[:, ORIGIN : ORIGIN + 3]
    assert np.abs(np.cross(offsets, rays[:, DIRECTION : DIRECTION + 3])).max() < 1e-4


def test_clearance_is_the_distance_to_an_occupied_cell():
    occupied = np.random.default_rng(0).random((30, 9, 11)) < 0.002
    distances = np.abs(np.indices(occupied.shape).reshape(3, -1, 1) - np.argwhere(occupied).T[:, None]).max(0).min(1)
    assert (Grid.empty((2, 2, 2), occupied, 1).clearance.ravel() == distances.clip(max=MAX_SKIP)).all()


def test_a_finer_grid_renders_the_same():
    grid, space, rays, _ = setting("object", 2)
    finer = grid.resampled((39, 33, 45), grid.step)
    np.testing.assert_allclose(*(kernel.Tracer(g, space.folding).trace(rays)[:, :4] for g in (grid, finer)), atol=2e-3)


def test_the_codec_keeps_to_its_budget_and_spends_it_on_sensitive_channels():
    grid = setting("object", 3)[0].resampled((80, 70, 90), 0.03)
    sensitivity = np.where(np.arange(CHANNELS) < 16, 100.0, 1) * np.ones((3, 1))
    errors = []
    for budget in (130_000, 300_000):
        arrays, details = codec.encode(grid, sensitivity, budget)
        restored = codec.decode(arrays, details)
        assert 0.8 * budget < sum(array.nbytes for array in arrays.values()) <= budget
        assert (restored.occupied == grid.occupied).all()
        errors.append((restored.planes[0] - grid.planes[0]).std((0, 1)))
    assert (errors[1] < errors[0]).all()
    assert errors[1][:16].max() < errors[1][16:].min() < 0.1


def relative_error(a, b):
    return np.linalg.norm(a - b) / np.linalg.norm(b)
