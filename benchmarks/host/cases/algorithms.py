"""Indexing, sorting, random numbers, transforms and linear algebra."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax, random

from benchmarks.case import Case, Input, Tree, plain
from benchmarks.host.cases.inputs import bf16, f32, f64
from benchmarks.layers import indices


def indexing() -> list[Case]:
    def add_at(table: jax.Array, at: jax.Array, x: jax.Array) -> jax.Array:
        return table.at[at].add(x)

    def sample_image(image: jax.Array, points: jax.Array) -> jax.Array:
        return jax.scipy.ndimage.map_coordinates(image, list(points), order=1)

    def search(x: jax.Array, wanted: jax.Array) -> jax.Array:
        return jnp.searchsorted(jnp.arange(x.size) + x, wanted)

    def at(*shape: int) -> Input:
        return indices(*shape, below=30011)

    along = functools.partial(jnp.take_along_axis, axis=1)
    segment_sum = functools.partial(jax.ops.segment_sum, num_segments=30011)
    points = Input((2, 200003), bounds=(0, 500))
    return [
        plain("gather_rows", lambda table, i: table[i], f32(30011, 200), at(10007)),
        plain("gather_elements", lambda table, i: table[i], f32(30011), at(2000003)),
        plain("gather_columns", lambda table, i: table[:, i], f32(100, 30011), at(10007)),
        plain("take_along_rows", along, f32(2003, 701), indices(2003, 300, below=701)),
        plain("bilinear", sample_image, f32(512, 512), points),
        plain("search_sorted", search, Input((30011,), bounds=(0, 0.5)), at(100003)),
        plain("scatter_add_rows", add_at, f32(30011, 100), at(20011), f32(20011, 100)),
        plain("scatter_add_elements", add_at, f32(30011), at(1000003), f32(1000003)),
        plain("segment_sum", segment_sum, f32(200003, 12), at(200003)),
        plain("histogram", lambda i: jnp.bincount(i % 251, length=251), at(2000003)),
        plain("nonzero", lambda x: jnp.nonzero(x > 1, size=100000)[0], f32(500009)),
    ]


def sorting() -> list[Case]:
    return [
        plain("long", jnp.sort, f32(300007)),
        plain("short_rows", jnp.sort, f32(20011, 19)),
        plain("columns_f64", lambda x: jnp.sort(x, 0), f64(1009, 130)),
        plain("argsort_rows", jnp.argsort, f32(101, 2003)),
        plain("argsort_integers", jnp.argsort, indices(200003, below=5000)),
        plain("median_bf16", lambda x: jnp.median(x, 1), bf16(301, 701)),
        plain("top_5", lambda x: lax.top_k(x, 5), f32(2003, 1000)),
        plain("top_200", lambda x: lax.top_k(x, 200), f32(17, 50257)),
    ]


def random_numbers() -> list[Case]:
    def seeded(name: str, draw: Callable[..., jax.Array], *inputs: Input) -> Case:
        return plain(name, lambda seed, *x: draw(random.key(seed), *x), indices(below=99), *inputs)

    return [
        seeded("uniform", lambda key: random.uniform(key, (1009, 1013))),
        seeded("normal", lambda key: random.normal(key, (1000003,))),
        seeded("normal_100", lambda key: random.normal(random.split(key)[1], (100,))),
        seeded("dropout", lambda key, x: random.bernoulli(key, 0.9, x.shape) * x, f32(999, 769)),
        seeded("categorical", random.categorical, f32(17, 50257)),
        seeded("permutation", lambda key: random.permutation(key, 100003)),
    ]


def transforms() -> list[Case]:
    def blur(x: jax.Array) -> jax.Array:
        return jnp.fft.irfft2(jnp.fft.rfft2(x) * 0.5, x.shape)

    return [
        plain("real_rows", jnp.fft.rfft, f32(1500, 512)),
        plain("audio_frames", lambda x: jnp.abs(jnp.fft.rfft(x)), f32(3000, 400)),
        plain("long", lambda a, b: jnp.fft.fft(a + 1j * b), *[f32(1 << 19)] * 2),
        plain("prime", lambda a, b: jnp.fft.fft(a + 1j * b), *[f32(64, 1009)] * 2),
        plain("image_and_back", blur, f32(720, 1280)),
        plain("cube_f64", jnp.fft.fftn, f64(48, 48, 48)),
    ]


def linear_algebra() -> list[Case]:
    def dominant(a: jax.Array) -> jax.Array:
        """Symmetric, positive definite and well conditioned."""
        return a + a.mT + 8 * a.shape[-1] ** 0.5 * jnp.eye(a.shape[-1], dtype=a.dtype)

    # Signs are free, and close eigenvalues leave their vectors so, so the factors are multiplied.
    def eigh(a: jax.Array) -> Tree:
        values, vectors = jnp.linalg.eigh(a)
        return values, vectors * values[..., None, :] @ vectors.mT

    def svd(a: jax.Array) -> Tree:
        u, values, vt = jnp.linalg.svd(a, full_matrices=False)
        return values, u * values @ vt

    def substitute(a: jax.Array, b: jax.Array) -> jax.Array:
        return jax.scipy.linalg.solve_triangular(dominant(a), b)

    return [
        plain("cholesky", lambda a: jnp.linalg.cholesky(dominant(a)), f32(700, 700)),
        plain("solve_f64", jnp.linalg.solve, f64(500, 500), f64(500, 3)),
        plain("triangular_solve", substitute, f32(600, 600), f32(600, 200)),
        plain("qr", lambda a: jax.tree.map(jnp.abs, jnp.linalg.qr(a)), f32(900, 200)),
        plain("eigh", eigh, f32(200, 200)),
        plain("svd", svd, f32(300, 150)),
        plain("many_inverses", lambda a: jnp.linalg.inv(dominant(a)), f32(5003, 4, 4)),
        plain("many_eigh", eigh, f32(2003, 3, 3)),
    ]
