"""Random chains of layout changes and reductions against NumPy, at sizes that get the host's
vector loops. The elements are small whole numbers, so the results are exact."""

import math
import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest

SIDES = [1, 2, 3, 4, 5, 7, 8, 10, 12, 16, 17, 33, 64, 100, 131, 257, 1001]
LARGEST = 400_000


def random_shape(random):
    while True:
        shape = tuple(int(side) for side in random.choice(SIDES, random.integers(2, 5)))
        if 20_000 < math.prod(shape) < LARGEST / 2:
            return shape


def random_step(random, shape):
    """A function of NumPy or jax.numpy, and an array of `shape`."""
    rank = len(shape)
    axis = int(random.choice([rank - 1, random.integers(rank)]))
    size = shape[axis]
    order = tuple(random.permutation(rank))
    cut = int(random.integers(size))
    stride = int(random.choice([1, 2, 3, 5, 13]))
    places = random.integers(size, size=int(random.choice([3, size])))
    along = tuple(size if d == axis else 1 for d in range(rank))
    line = random.integers(3, size=along)
    margins = [tuple(random.integers(4, size=2) * (d == axis)) for d in range(rank)]
    before = (slice(None),) * axis
    steps = [
        lambda xp, x: x.transpose(order),
        lambda xp, x: x.transpose(order) + x.reshape([shape[d] for d in order]),
        lambda xp, x: x[(*before, slice(cut, None, stride))],
        lambda xp, x: xp.flip(x, axis) - x,
        lambda xp, x: xp.roll(x, cut, axis),
        lambda xp, x: xp.pad(x, margins, constant_values=1),
        lambda xp, x: xp.concatenate([x[(*before, slice(cut + 1))], x + 1], axis),
        lambda xp, x: xp.stack([x, x + 1, x * 2][: 2 + cut % 2], -1),
        lambda xp, x: xp.take(x, places, axis),
        lambda xp, x: x + line.astype(x.dtype),
        lambda xp, x: x - x.max(axis, keepdims=True),
        lambda xp, x: x + (x.sum(axis, keepdims=True, dtype="int32") % 3).astype(x.dtype),
        lambda xp, x: x * (x.argmax(axis, keepdims=True) % 2).astype(x.dtype),
        lambda xp, x: x.min(axis, keepdims=True),
    ]
    return steps[random.integers(len(steps))]


def test_argmax_of_one_element_under_a_short_last_dimension():
    x = np.ones((3, 1001, 1), np.int8)
    got = jax.jit(lambda x: x.transpose(1, 2, 0).argmax(1))(x)
    np.testing.assert_array_equal(got, np.zeros((1001, 3)))


@pytest.mark.parametrize("dtype", ["int8", "int16", "bfloat16"])
def test_a_last_vector_of_one_narrowed_element_spares_its_neighbour(dtype):
    x = np.full((8000, 20), 9, jnp.dtype(dtype))
    update = np.ones((8000, 17), np.int32)
    got = jax.jit(lambda x, u: jax.lax.dynamic_update_slice(x, (u * u).astype(dtype), (0, 0)))
    np.testing.assert_array_equal(got(x, update), [[1] * 17 + [9] * 3] * 8000)


@pytest.mark.parametrize("seed", range(int(os.environ.get("THUNKRT_TEST_PROGRAMS", "40"))))
def test_agrees_with_numpy(seed):
    random = np.random.default_rng(seed)
    dtype = random.choice(["float32", "float32", "float16", "int32", "int8"])
    values = [random.integers(4, size=random_shape(random)).astype(dtype)]
    steps = []
    while len(steps) < 4:
        step = random_step(random, values[-1].shape)
        if (value := step(np, values[-1])).size < LARGEST:
            steps.append(step)
            values.append(value)
    also = int(random.integers(1, len(values)))

    def program(x):
        found = [x]
        for step in steps:
            found.append(step(jnp, found[-1]))
        return found[also], found[-1]

    got = jax.jit(program)(values[0])
    np.testing.assert_array_equal(got[0], values[also], strict=True)
    np.testing.assert_array_equal(got[1], values[-1], strict=True)
