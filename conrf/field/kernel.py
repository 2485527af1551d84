"""Volume rendering (Eq. 1-2), its gradient and the optimizer, fused for the CPU. `tests/twin.py` says it plainly."""

from typing import Any

import numpy as np

from .grid import (
    AXES,
    CHANNELS,
    DENSITY_CHANNELS,
    FEATURES,
    LINEAR_UNITS,
    MAX_LOG_THICKNESS,
    MIN_TRANSMITTANCE,
    MIN_WEIGHT,
    SHADER_INPUTS,
    SHADER_ROWS,
    Grid,
    Lesson,
    row_starts,
)
from .simd import (
    LANE_NUMBERS,
    LANES,
    aligned_zeros,
    exp,
    floor,
    if_positive,
    in_parallel,
    inline,
    item,
    kernel,
    larger,
    load,
    magnitude,
    prefetch,
    put,
    root,
    running_total,
    smaller,
    splat,
    store,
    thread_count,
    total,
)
from .space import DIRECTION, END, START, VIEW, cube_point, unit_point

f = np.float32
IS_DENSITY = (np.arange(LANES) < DENSITY_CHANNELS).astype(f)
IS_LINEAR = (np.arange(LANES) < LINEAR_UNITS).astype(f)
SLOTS = 2064  # samples of one ray. Scratch arrays hold a column of this length for each of:
S, THICKNESS, WEIGHT, BEHIND, CHANGE, FRACTION = (SLOTS * i for i in range(6))  # floats; a fraction for each axis
KEPT, CELL, PLANE, LINE = 0, SLOTS, 2 * SLOTS, 5 * SLOTS  # integers; a plane's and a line's row for each factor
OPACITY, FRONT, BACK, FRONT_SHARE, TRACE_FLOATS = 3, 4, 5, 6, 7  # a traced ray: premultiplied RGB, then these


class Tracer:
    """Renders a grid and, on request, improves it in place."""

    def __init__(self, grid: Grid, core: np.float32) -> None:
        self.grid, self._core = grid, core
        self._starts = row_starts(grid.shape)
        self._layout = (*grid.shape, *self._starts[:6])

    def _field(self, step: float) -> tuple[Any, ...]:
        return self.grid.table, self.grid.clearance, self._layout, f(step), f(np.log(step)), self._core

    def trace(self, rays: np.ndarray, shade: bool = True, haste: float = 1) -> np.ndarray:
        """[N, TRACE_FLOATS]: colour, opacity, and the s and share of the two layers that sum up each ray.

        Samples lie `haste` times as far apart as in the fit.
        """
        out = np.empty((len(rays), TRACE_FLOATS), f)
        threads, field = thread_count(), self._field(self.grid.step * haste)
        in_parallel(lambda thread, _: _trace(field, rays, thread, threads, shade, *_scratch(), out), len(rays))
        return out

    def start_learning(self) -> None:
        self.gradient, self._squares = aligned_zeros(*self.grid.table.shape), aligned_zeros(*self.grid.table.shape)
        self._touched = np.zeros(len(self.gradient), np.uint8)
        self._peaks = np.zeros(self.grid.occupied.size, f)
        # Every ray adds to the shader and the lines, so each thread has its own. Threads rarely meet on the planes.
        self._own = aligned_zeros(thread_count(), self._starts[3], CHANNELS)

    def backpropagate(self, rays: np.ndarray, jitter: np.ndarray, targets: np.ndarray, lesson: Lesson) -> np.ndarray:
        """Add the loss's gradient for `targets` [N, 6] (colour on white, alpha, span of s). Returns the colours."""
        colours, field = np.empty((len(rays), 3), f), self._field(self.grid.step)
        weights = f(lesson.opacity), f(lesson.distortion), f(lesson.expectation), f(lesson.sure_weight)
        shared = self.grid.table[:FEATURES].T.copy(), weights, self.gradient

        def work(thread: int, span: slice) -> None:
            batch = rays[span], jitter[span], targets[span], colours[span]
            _backpropagate(field, *batch, *shared, self._own[thread], self._touched, self._peaks, *_scratch())

        in_parallel(work, len(rays))
        self.gradient[: self._starts[3]] += self._own.sum(0)
        self._touched[: self._starts[3]] = 1
        self._own[:] = 0
        return colours

    def descend(self, lesson: Lesson) -> None:
        """Follow the gradient, and clear it."""
        first_plane, threads = self._starts[3], thread_count()

        def by_channel(density: float, colour: float) -> np.ndarray:
            return np.where(np.arange(CHANNELS) < DENSITY_CHANNELS, f(density), f(colour))

        shader_rates = by_channel(lesson.shader_rate, lesson.shader_rate)
        parts = [
            (0, FEATURES + 1, 0, shader_rates, f(0)),
            (FEATURES + 1, SHADER_INPUTS, 0, shader_rates, f(lesson.view_decay)),
            (SHADER_INPUTS, SHADER_ROWS, 0, shader_rates, f(0)),
            (SHADER_ROWS, first_plane, 0, by_channel(lesson.line_rate, lesson.line_rate), f(0)),
        ]
        for k, (_, column, _) in enumerate(AXES):
            rates = by_channel(lesson.density_rate, lesson.colour_rate)
            parts.append((self._starts[3 + k], self._starts[4 + k], self.grid.shape[column], rates, f(lesson.decay)))
        state = self.grid.table, self.gradient, self._squares, self._touched
        shared = by_channel(lesson.density_smoothing, lesson.colour_smoothing), f(lesson.memory), f(lesson.epsilon)
        in_parallel(lambda thread, _: [_descend(state, part, shared, thread, threads) for part in parts], threads)

    def result(self) -> tuple[Grid, np.ndarray]:
        """The grid as learned, and the largest weight that a sample had in each cell."""
        return self.grid, self._peaks.reshape(self.grid.occupied.shape)


def _scratch() -> tuple[np.ndarray, ...]:
    return aligned_zeros(8 * SLOTS), aligned_zeros(8 * SLOTS).view(np.uint32), aligned_zeros((SLOTS + 2) * FEATURES)


@inline
def _texel(coordinate: Any, count: Any) -> Any:
    position = smaller(larger((coordinate + 1) * (f(0.5) * f(count - 1)), 0), f(count - 1) - f(1e-3))
    return floor(position), position - floor(position)


@inline
def _cell(coordinate: Any, count: Any) -> Any:
    return floor(smaller(larger((coordinate + 1) * (f(0.5) * f(count)), 0), count - 1))


@inline
def _corners(layout: Any, floats: Any, integers: Any, slot: Any, k: Any) -> Any:
    """Where a sample meets factor k: the plane's offset, row stride and two fractions; the line's offset and one."""
    row, column, line = AXES[k]
    return (
        np.int64(item(integers, PLANE + k * SLOTS + slot)) * CHANNELS,
        layout[column] * CHANNELS,
        item(floats, FRACTION + row * SLOTS + slot),
        item(floats, FRACTION + column * SLOTS + slot),
        np.int64(item(integers, LINE + k * SLOTS + slot)) * CHANNELS,
        item(floats, FRACTION + line * SLOTS + slot),
    )


@inline
def _factor(table: Any, corners: Any, lane: Any) -> Any:
    """Sixteen channels of a plane and of its line."""
    at, stride, down, across, line_at, along = corners
    a, b = load(table, at + lane), load(table, at + lane + CHANNELS)
    c, d = load(table, at + lane + stride), load(table, at + lane + stride + CHANNELS)
    top, bottom = a + (b - a) * across, c + (d - c) * across
    low, high = load(table, line_at + lane), load(table, line_at + lane + CHANNELS)
    return top + (bottom - top) * down, low + (high - low) * along


@inline
def _product(table: Any, corners: Any, lane: Any) -> Any:
    plane, line = _factor(table, corners, lane)
    return plane * line


@inline
def _march(field: Any, rays: Any, r: Any, jitter: Any, floats: Any, integers: Any) -> Any:
    """Weigh ray r's samples (Eq. 2), sixteen at a time. Lists the slots of those with weight; returns their count."""
    table, clearance, layout, step, log_step, core = field
    cx, cy, cz = clearance.shape
    speed = max(
        abs(rays[r, DIRECTION]) * f(cx), abs(rays[r, DIRECTION + 1]) * f(cy), abs(rays[r, DIRECTION + 2]) * f(cz)
    )
    steps_per_cell = f(2) / (step * (f(2 * max(cx, cy, cz)) if core else speed))
    i, last = np.int64(np.ceil(rays[r, START] / step - jitter)), np.int64(np.floor(rays[r, END] / step - jitter))
    count, first, transmittance = 0, 0, f(1)
    while i <= last and first < SLOTS - LANES and transmittance >= f(MIN_TRANSMITTANCE):
        s = (load(LANE_NUMBERS, 0) + (f(i) + jitter)) * step
        x, y, z = cube_point(unit_point(rays, r, s, core), core)
        store(integers, CELL + first, (_cell(x, cx) * cy + _cell(y, cy)) * cz + _cell(z, cz))
        found, free = np.int64(count), np.int64(0)
        for lane in range(LANES):
            free = np.int64(item(clearance, item(integers, CELL + first + lane)))
            put(integers, KEPT + found, first + lane)
            found += (free == 0) & (i + lane <= last)
        i += LANES + np.int64(f(free - (free > 0)) * steps_per_cell)
        if found == count:
            continue
        texels = _texel(x, layout[0]), _texel(y, layout[1]), _texel(z, layout[2])
        for k in range(3):
            row, column, line = AXES[k]
            store(floats, FRACTION + k * SLOTS + first, texels[k][1])
            store(
                integers, PLANE + k * SLOTS + first, texels[row][0] * layout[column] + texels[column][0] + layout[6 + k]
            )
            store(integers, LINE + k * SLOTS + first, texels[line][0] + layout[3 + k])
        logs = splat(-60)
        for n in range(count, found):
            slot, products = item(integers, KEPT + n), splat(0)
            for k in range(3):
                products += _product(table, _corners(layout, floats, integers, slot, k), 0)
            elsewhere = magnitude(load(LANE_NUMBERS, 0) - (slot - first))
            logs = if_positive(elsewhere, logs, total(products * load(IS_DENSITY, 0)) + log_step)
        thickness = exp(smaller(larger(logs, -60), MAX_LOG_THICKNESS))
        depth = smaller(running_total(thickness), 60)
        before, behind = exp(thickness - depth) * transmittance, exp(0 - depth) * transmittance
        store(floats, S + first, s)
        store(floats, THICKNESS + first, thickness)
        store(floats, WEIGHT + first, before - behind)
        store(floats, BEHIND + first, behind)
        transmittance = item(floats, BEHIND + first + LANES - 1)
        for n in range(count, found):
            slot = item(integers, KEPT + n)
            put(integers, KEPT + count, slot)
            count += item(floats, WEIGHT + slot) > f(MIN_WEIGHT)
        first += LANES
    return count


@inline
def _shade(
    field: Any, rays: Any, r: Any, count: Any, opacity: Any, floats: Any, integers: Any, inputs: Any, keep: Any
) -> Any:
    """Sum the samples' features (Eq. 1) and shade them once. Returns the hidden layer and the premultiplied colour.

    The direction terms are scaled by the opacity, so the bias-free network is linear in the weights' common scale.
    With `keep`, each sample's features follow the shader's in `inputs`.
    """
    table, layout = field[0], field[2]
    for k in range(3):
        low = high = splat(0)
        for n in range(count):
            slot = item(integers, KEPT + n)
            corners, weight = _corners(layout, floats, integers, slot, k), item(floats, WEIGHT + slot)
            own_low, own_high = _product(table, corners, 0), _product(table, corners, LANES)
            low, high = low + own_low * weight, high + own_high * weight
            if keep:
                store(inputs, (n + 2) * FEATURES + k * CHANNELS, own_low)
                store(inputs, (n + 2) * FEATURES + k * CHANNELS + LANES, own_high)
        store(inputs, k * CHANNELS, low)
        store(inputs, k * CHANNELS + LANES, high)
    x, y, z = rays[r, VIEW], rays[r, VIEW + 1], rays[r, VIEW + 2]
    for j, term in enumerate((f(1), x, y, z, x * y, x * z, y * z, x * x, y * y, z * z)):
        inputs[FEATURES + j] = term * opacity
    low = high = odd_low = odd_high = splat(0)
    for j in range(0, SHADER_INPUTS, 2):
        at = j * CHANNELS
        low, high = low + load(table, at) * inputs[j], high + load(table, at + LANES) * inputs[j]
        odd_low += load(table, at + CHANNELS) * inputs[j + 1]
        odd_high += load(table, at + CHANNELS + LANES) * inputs[j + 1]
    low, high = low + odd_low, high + odd_high
    low, high = if_positive(low, low, low * load(IS_LINEAR, 0)), if_positive(high, high, 0)
    at = SHADER_INPUTS * CHANNELS
    red, green = _dot(table, at, low, high), _dot(table, at + CHANNELS, low, high)
    return low, high, (red, green, _dot(table, at + 2 * CHANNELS, low, high))


@inline
def _dot(table: Any, at: Any, low: Any, high: Any) -> Any:
    return total(load(table, at) * low + load(table, at + LANES) * high)


@inline
def _add(array: Any, at: Any, value: Any) -> None:
    store(array, at, load(array, at) + value)


@inline
def _moment(floats: Any, integers: Any, count: Any, below: Any) -> Any:
    """The sums of weight and of weight times s, over the samples before `below`."""
    mass = moment = f(0)
    for n in range(count):
        slot = item(integers, KEPT + n)
        s = item(floats, S + slot)
        if s >= below:
            break
        mass, moment = mass + item(floats, WEIGHT + slot), moment + item(floats, WEIGHT + slot) * s
    return mass, moment


@kernel
def _trace(
    field: Any, rays: Any, thread: Any, threads: Any, shade: Any, floats: Any, integers: Any, inputs: Any, out: Any
) -> None:
    run = 2048  # threads take turns, since a picture's cost is uneven
    for first in range(thread * run, len(rays), threads * run):
        for r in range(first, min(first + run, len(rays))):
            count = _march(field, rays, r, f(0.5), floats, integers)
            opacity, moment = _moment(floats, integers, count, f(9))
            colour = f(0), f(0), f(0)
            front = back = rays[r, END]
            share = f(1)
            if count:
                if shade:
                    colour = _shade(field, rays, r, count, opacity, floats, integers, inputs, False)[2]
                front = back = moment / opacity
                front_mass, front_moment = _moment(floats, integers, count, front)
                if f(0.01) * opacity < front_mass < f(0.99) * opacity:
                    front, back = front_moment / front_mass, (moment - front_moment) / (opacity - front_mass)
                    share = front_mass / opacity
            for j, value in enumerate((*colour, opacity, front, back, share)):
                out[r, j] = value


@inline
def _shader_gradient(table: Any, transposed: Any, own: Any, low: Any, high: Any, errors: Any, inputs: Any) -> Any:
    """Back through the shader. The gradient of its inputs replaces them; that of the opacity is returned, unscaled."""
    d_low = d_high = splat(0)
    for c in range(3):
        at = (SHADER_INPUTS + c) * CHANNELS
        d_low, d_high = d_low + load(table, at) * errors[c], d_high + load(table, at + LANES) * errors[c]
        _add(own, at, low * errors[c])
        _add(own, at + LANES, high * errors[c])
    d_low, d_high = if_positive(low, d_low, d_low * load(IS_LINEAR, 0)), if_positive(high, d_high, 0)
    view_low = view_high = splat(0)
    for j in range(SHADER_INPUTS):
        _add(own, j * CHANNELS, d_low * inputs[j])
        _add(own, j * CHANNELS + LANES, d_high * inputs[j])
    for j in range(FEATURES, SHADER_INPUTS):
        view_low += load(table, j * CHANNELS) * inputs[j]
        view_high += load(table, j * CHANNELS + LANES) * inputs[j]
    hidden = 4 * CHANNELS
    store(inputs, hidden, d_low)
    store(inputs, hidden + LANES, d_high)
    for at in range(0, FEATURES, CHANNELS):
        low = high = splat(0)
        for j in range(CHANNELS):
            low += load(transposed, j * FEATURES + at) * inputs[hidden + j]
            high += load(transposed, j * FEATURES + at + LANES) * inputs[hidden + j]
        store(inputs, at, low)
        store(inputs, at + LANES, high)
    return total(view_low * d_low + view_high * d_high)


@inline
def _scatter(table: Any, gradient: Any, own: Any, corners: Any, lane: Any, d_product: Any) -> None:
    at, stride, down, across, line_at, along = corners
    plane, line = _factor(table, corners, lane)
    d_plane, d_line = d_product * line, d_product * plane
    bottom = d_plane * down
    top = d_plane - bottom
    _add(gradient, at + lane, top * (f(1) - across))
    _add(gradient, at + lane + CHANNELS, top * across)
    _add(gradient, at + lane + stride, bottom * (f(1) - across))
    _add(gradient, at + lane + stride + CHANNELS, bottom * across)
    _add(own, line_at + lane, d_line * (f(1) - along))
    _add(own, line_at + lane + CHANNELS, d_line * along)


@kernel
def _backpropagate(
    field: Any,
    rays: Any,
    jitter: Any,
    targets: Any,
    colours: Any,
    transposed: Any,
    weights: Any,
    gradient: Any,
    own: Any,
    touched: Any,
    peaks: Any,
    floats: Any,
    integers: Any,
    inputs: Any,
) -> None:
    table, layout = field[0], field[2]
    opacity_weight, distortion, expectation, sure_weight = weights
    for r in range(len(rays)):
        count = _march(field, rays, r, jitter[r], floats, integers)
        opacity, moment = _moment(floats, integers, count, f(9))
        if count == 0:
            colours[r, 0] = colours[r, 1] = colours[r, 2] = 1
            continue
        low, high, colour = _shade(field, rays, r, count, opacity, floats, integers, inputs, True)
        for c in range(3):
            colours[r, c] = colour[c] + f(1) - opacity
        errors = colours[r, 0] - targets[r, 0], colours[r, 1] - targets[r, 1], colours[r, 2] - targets[r, 2]
        d_opacity = _shader_gradient(table, transposed, own, low, high, errors, inputs) / opacity
        d_opacity += opacity_weight * (opacity - targets[r, 3]) - errors[0] - errors[1] - errors[2]
        mass_behind = moment_behind = d_behind = f(0)
        chosen, luck = count, jitter[r] * f(97) % f(1)
        for n in range(count - 1, -1, -1):
            slot = item(integers, KEPT + n)
            s, weight = item(floats, S + slot), item(floats, WEIGHT + slot)
            change = splat(0)
            for at in range(0, FEATURES, LANES):
                change += load(inputs, (n + 2) * FEATURES + at) * load(inputs, at)
            spread = s * (opacity - f(2) * mass_behind) - (moment - f(2) * moment_behind)
            surprise = max(targets[r, 4] - s, s - targets[r, 5], f(0))
            d_weight = total(change) + d_opacity + distortion * spread + expectation * surprise
            d_log = (d_weight * item(floats, BEHIND + slot) - d_behind) * item(floats, THICKNESS + slot)
            d_behind += d_weight * weight
            mass_behind, moment_behind = mass_behind + weight, moment_behind + weight * s
            # A faint sample passes its gradient on only now and then, scaled up so that the mean is unchanged.
            chance = min(weight / sure_weight, f(1))
            luck += chance
            put(floats, CHANGE + slot, d_log / chance)
            put(floats, THICKNESS + slot, weight / chance)
            put(integers, KEPT + chosen - 1, slot)
            chosen -= luck >= f(1)
            luck -= np.floor(luck)
        for n in range(chosen, count):
            slot = item(integers, KEPT + n)
            prefetch(peaks, item(integers, CELL + slot))
            for k in range(3):
                at, stride = _corners(layout, floats, integers, slot, k)[:2]
                for lane in range(0, 2 * CHANNELS, LANES):
                    prefetch(gradient, at + lane)
                    prefetch(gradient, at + lane + stride)
        for n in range(chosen, count):
            slot = item(integers, KEPT + n)
            d_density, weight = load(IS_DENSITY, 0) * item(floats, CHANGE + slot), item(floats, THICKNESS + slot)
            for k in range(3):
                corners = _corners(layout, floats, integers, slot, k)
                _scatter(table, gradient, own, corners, 0, load(inputs, k * CHANNELS) * weight + d_density)
                _scatter(table, gradient, own, corners, LANES, load(inputs, k * CHANNELS + LANES) * weight)
                for at in (corners[0], corners[0] + corners[1]):
                    put(touched, at // CHANNELS, 1)
                    put(touched, at // CHANNELS + 1, 1)
            cell = item(integers, CELL + slot)
            put(peaks, cell, max(item(peaks, cell), item(floats, WEIGHT + slot)))


@kernel
def _descend(state: Any, part: Any, shared: Any, thread: Any, threads: Any) -> None:
    """RMSprop on the touched rows. A plane, `width` texels wide, is also drawn toward its neighbours."""
    (table, gradient, squares, touched), (first, last, width, rates, decay) = state, part
    smoothing, memory, epsilon = shared
    run, ahead = 8192, 24
    for start in range(first + thread * run, last, threads * run):
        for row in range(start, min(start + run, last)):
            if row + ahead < last and touched[row + ahead]:
                for lane in (0, LANES):
                    at = (row + ahead) * CHANNELS + lane
                    prefetch(table, at), prefetch(gradient, at), prefetch(squares, at)
                    prefetch(table, at + width * CHANNELS)
            if not touched[row]:
                continue
            touched[row] = 0
            for lane in (0, LANES):
                at = row * CHANNELS + lane
                value, slope, before = load(table, at), load(gradient, at), load(squares, at)
                if width and first + width <= row < last - width:
                    around = load(table, at - CHANNELS) + load(table, at + CHANNELS)
                    around += load(table, at - width * CHANNELS) + load(table, at + width * CHANNELS)
                    slope += (value * f(4) - around) * load(smoothing, lane)
                square = slope * slope + f(1e-20)
                square = if_positive(before, square + (before - square) * memory, square)
                store(table, at, value - value * decay - slope * load(rates, lane) / (root(square) + epsilon))
                store(squares, at, square)
                store(gradient, at, 0)
