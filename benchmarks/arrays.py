"""Makes, reads and compares the benchmark's arrays, on all cores, since they are large."""

import concurrent.futures
import math
import pathlib
import struct
import zipfile
from collections.abc import Callable
from typing import Any, TypeVar

import ml_dtypes
import numpy as np

from benchmarks.case import Input

Array = np.ndarray[Any, Any]
T = TypeVar("T")

CHUNK = 1 << 20
SKETCH_SIZE = 61  # A prime, so that it cuts across the rows of any array.


def by_chunks(size: int, function: Callable[[slice], T]) -> list[T]:
    with concurrent.futures.ThreadPoolExecutor() as pool:
        return list(pool.map(function, (slice(i, i + CHUNK) for i in range(0, size, CHUNK))))


def generate(recipe: Input, shape: tuple[int, ...], position: int) -> Array:
    array = np.empty(math.prod(shape), recipe.dtype)
    seed = (0, position) if recipe.seed is None else (1, recipe.seed)

    def fill(chunk: slice) -> None:
        random, size = np.random.default_rng([*seed, chunk.start]), array[chunk].size
        if recipe.bounds:
            array[chunk] = random.uniform(*recipe.bounds, size)
        else:
            array[chunk] = random.standard_normal(size, np.float32) * recipe.scale

    by_chunks(array.size, fill)
    return array.reshape(shape)


def map_results(path: pathlib.Path) -> list[Array]:
    """The flat arrays of an uncompressed archive. `np.load` would copy and checksum them."""
    arrays = []
    with zipfile.ZipFile(path) as archive, path.open("rb") as file:
        for entry in archive.infolist():
            file.seek(entry.header_offset + 26)  # The lengths of the name and the extra field.
            file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
            np.lib.format.read_magic(file)
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
            array = np.memmap(path, dtype, "r", file.tell(), (math.prod(shape),))
            arrays.append(array.view(ml_dtypes.bfloat16) if dtype == "V2" else array)
    return arrays


def widened(array: Array, base: Array | None, chunk: slice) -> Array:
    values = array[chunk]
    wide: Array = values.view(values.real.dtype).astype(np.float64)
    if base is not None:
        wide -= base[chunk]
    return wide


def relative_error(got: Array, expected: Array, base: Array | None = None) -> float:
    """Between flat arrays, after taking `base` from both. Infinite if either is not finite."""
    if (got.size, got.dtype) != (expected.size, expected.dtype):
        return math.inf

    def squares(chunk: slice) -> tuple[float, float]:
        ours, theirs = widened(got, base, chunk), widened(expected, base, chunk)
        return np.square(ours - theirs).sum(), np.square(theirs).sum()

    difference, whole = np.sum(by_chunks(got.size, squares), axis=0)
    error = math.sqrt(difference / max(whole, 1e-60))
    return error if math.isfinite(error) else math.inf


def sketch(array: Array, base: Array | None) -> list[float]:
    """A few sums that between them cover a flat array, to compare with in a later run."""

    def sums(chunk: slice) -> Any:
        wide = widened(array, base, chunk)
        return np.pad(wide, (0, -wide.size % SKETCH_SIZE)).reshape(-1, SKETCH_SIZE).sum(0)

    return [float(f"{x:.9g}") for x in np.sum(by_chunks(array.size, sums), axis=0)]
