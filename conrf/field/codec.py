"""A grid in a few bits a number. Each channel of each plane is a picture, so JPEG, with a flat table, stores it."""

import io
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from ..io.tensors import checked_count, pack, unpack
from .grid import CHANNELS, Grid, row_starts
from .simd import in_parallel, item, kernel, put, thread_count

MAX_ROWS = 6_000_000  # the kernel counts rows and cells in floats, which are exact up to 2**24
FINEST = 0.003  # of the typical channel's range: finer steps gain nothing
NUMBERS = ("head", "low", "unit")  # the arrays that hold floats
ROUNDS = 6  # of the search for the step that fits the budget


def encode(grid: Grid, sensitivity: np.ndarray, budget: int) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Arrays of at most about `budget` bytes, and details. `sensitivity` [3, CHANNELS] is each channel's error cost."""
    low = np.stack([plane.min((0, 1)) for plane in grid.planes])
    unit = np.maximum(np.stack([plane.max((0, 1)) for plane in grid.planes]) - low, 1e-6) / 255
    pictures = [
        Image.fromarray(channel)
        for plane, start, size in zip(grid.planes, low, unit, strict=True)
        for channel in np.ascontiguousarray(((plane - start) / size + 0.5).astype(np.uint8).transpose(2, 0, 1))
    ]
    steps = (1 / (unit * np.sqrt(sensitivity + 1e-6 * sensitivity.mean() + 1e-30))).ravel()  # equal harm from each
    steps *= 255 * FINEST / np.median(steps)
    arrays = {"head": grid.table[: row_starts(grid.shape)[3]], "low": low, "unit": unit}
    arrays["occupied"] = pack(grid.occupied)
    budget -= sum(array.nbytes for array in arrays.values())

    def compress(coarseness: float) -> list[bytes]:
        with ThreadPoolExecutor(thread_count()) as pool:
            return list(pool.map(_jpeg, pictures, steps * 2**coarseness))

    files, fine, coarse = compress(0), 0.0, 8.0
    if sum(map(len, files)) > budget:
        files = compress(coarse)
        for _ in range(ROUNDS):
            middle = (fine + coarse) / 2
            trial = compress(middle)
            files, fine, coarse = (trial, fine, middle) if sum(map(len, trial)) <= budget else (files, middle, coarse)
    arrays |= {"planes": np.frombuffer(b"".join(files), np.uint8), "ends": np.cumsum([len(file) for file in files])}
    return arrays, {"shape": grid.shape, "cells": grid.occupied.shape, "step": grid.step}


def decode(arrays: Mapping[str, np.ndarray], details: Mapping[str, Any]) -> Grid:
    checked_count(details["shape"], MAX_ROWS**2)  # the kernels trust these, so they are checked here
    x, y, z = details["shape"]
    if min(x, y, z) < 2 or row_starts((x, y, z))[-1] > MAX_ROWS or not 1e-4 < float(details["step"]) < 1:
        raise ValueError(f"a grid cannot have the shape {details['shape']} and the step {details['step']}")
    if not checked_count(details["cells"], MAX_ROWS) or len(details["cells"]) != 3:
        raise ValueError(f"a grid cannot have {details['cells']} cells")
    if arrays["ends"].shape != (3 * CHANNELS,) or not all(np.isfinite(arrays[name]).all() for name in NUMBERS):
        raise ValueError("the grid lacks channels, or is not finite")
    occupied = unpack(arrays["occupied"], bool, details["cells"])
    grid = Grid.empty((x, y, z), occupied, float(details["step"]))
    grid.table[: row_starts(grid.shape)[3]] = arrays["head"]
    files = np.split(arrays["planes"], arrays["ends"][:-1])
    for k, plane in enumerate(grid.planes):
        scale = [arrays[name][k].reshape(CHANNELS) for name in ("low", "unit")]
        _read_plane(files[k * CHANNELS : (k + 1) * CHANNELS], scale, plane)
    return grid


def _read_plane(files: list[np.ndarray], scale: list[np.ndarray], plane: np.ndarray) -> None:
    levels = np.empty((len(plane), CHANNELS, plane.shape[1]), np.uint8)

    def read(_: int, channels: slice) -> None:
        for c in range(CHANNELS)[channels]:
            levels[:, c] = _read_jpeg(files[c], plane.shape[:2])

    in_parallel(read, CHANNELS)
    in_parallel(lambda _, rows: _interleave(levels[rows], *scale, plane[rows]), len(plane))


def _read_jpeg(file: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    try:
        picture = JpegImageFile(io.BytesIO(file.tobytes()))
        if (picture.height, picture.width) != shape:  # found before decoding, whatever size it claims
            raise ValueError("a channel of the grid has the wrong size")
        return np.asarray(picture)
    except (OSError, SyntaxError) as error:
        raise ValueError(f"a channel of the grid cannot be decoded ({error})") from error


def _jpeg(picture: Image.Image, step: float) -> bytes:
    file = io.BytesIO()
    picture.save(file, "JPEG", qtables=[[int(np.clip(round(step), 1, 255))] * 64], optimize=True)
    return file.getvalue()


@kernel
def _interleave(levels: Any, low: Any, unit: Any, plane: Any) -> None:
    rows, _, columns = levels.shape
    for y in range(rows):
        for x in range(columns):
            for c in range(CHANNELS):
                level = np.float32(item(levels, (y * CHANNELS + c) * columns + x))
                put(plane, (y * columns + x) * CHANNELS + c, item(low, c) + item(unit, c) * level)
