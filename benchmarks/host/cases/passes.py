"""Work that goes over its arrays once or twice."""

import jax
import jax.numpy as jnp
from jax import lax

from benchmarks import layers
from benchmarks.case import BF16_TOLERANCE, Case, Input, plain
from benchmarks.host.cases.inputs import bf16, f32, f64, positive
from benchmarks.layers import indices


def elementwise() -> list[Case]:
    def hash_mix(x: jax.Array, y: jax.Array) -> jax.Array:
        return (x * 31 + (y ^ (x >> 3))) % 1009 + x // 7

    def normalize_image(x: jax.Array, mean: jax.Array) -> jax.Array:
        return (x.astype("float32") / 255 - mean) * 4

    def rotate(x: jax.Array, angles: jax.Array) -> jax.Array:
        a, b = jnp.split(x, 2, -1)
        cos, sin = jnp.cos(angles), jnp.sin(angles)
        return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], -1)

    pixels = Input((8, 223, 223, 3), "uint8", bounds=(0, 255))
    return [
        plain("add_7", jnp.add, f32(7), f32(7)),
        plain("axpy_20k", lambda x, y: 2 * x + y, f32(20011), f32(20011)),
        plain("axpy_5m", lambda x, y: 2 * x + y, f32(5000011), f32(5000011)),
        plain("gelu_bf16", jax.nn.gelu, bf16(2047, 1531), tolerance=BF16_TOLERANCE),
        plain(
            "exp_log_f64", lambda x: jnp.exp(-x) * jnp.log(x), positive(999, 1001, dtype="float64")
        ),
        plain("sin_tanh_f64", lambda x: jnp.sin(x) + jnp.tanh(x), f64(300007)),
        plain("power_atan2", lambda x, y: x**y + jnp.arctan2(x, y), *[positive(500009)] * 2),
        plain("integer_mix", hash_mix, *[indices(1500, 1001, below=1 << 20)] * 2),
        plain("complex_product", lambda a, b: (a + 1j * b) * (b - 1j * a), *[f32(1000003)] * 2),
        plain("three_channels", normalize_image, pixels, f32(3)),
        plain("rotary", rotate, f32(24, 509, 96), f32(509, 48)),
    ]


def layouts() -> list[Case]:
    def patches(x: jax.Array) -> jax.Array:
        return x.reshape(16, 14, 16, 14, 16, 3).transpose(0, 1, 3, 2, 4, 5).reshape(16, 196, -1)

    image = f32(8, 57, 57, 96)
    return [
        plain("transpose_odd", jnp.transpose, f32(1999, 1501)),
        plain("transpose_bf16", jnp.transpose, bf16(2048, 1536)),
        plain("symmetrize_f64", lambda x: x + x.T, f64(1100, 1100)),
        plain("to_nchw_add", lambda x, y: x.transpose(0, 3, 1, 2) + y, image, f32(8, 96, 57, 57)),
        plain("from_three_planes", lambda x: x.transpose(0, 2, 3, 1), f32(16, 3, 224, 224)),
        plain("split_heads", lambda x: x.swapaxes(1, 2) * 2, f32(8, 300, 12, 40)),
        plain("patches", patches, f32(16, 224, 224, 3)),
        plain("concatenate", lambda *x: jnp.concatenate(x, 1), f32(9001, 130), f32(9001, 77)),
        plain("interleave", lambda *x: jnp.stack(x, -1), *[f32(700001)] * 3),
        plain("pad", lambda x: jnp.pad(x, ((0, 0), (2, 2), (2, 2), (0, 0))), image),
        plain("roll_and_flip", lambda x: jnp.roll(x, 5, 1) + x[::-1, ::-1], f32(1501, 1203)),
        plain("every_second", lambda x: x[::2, ::2] - x[1::2, 1::2], f32(2400, 2002)),
        plain("upsample", lambda x: x.repeat(2, 1).repeat(2, 2), f32(8, 40, 40, 48)),
    ]


def reductions() -> list[Case]:
    def batch_norm(x: jax.Array) -> jax.Array:
        return (x - x.mean((0, 1, 2))) * lax.rsqrt(x.var((0, 1, 2)) + 1e-5)

    def nearest(points: jax.Array, centres: jax.Array) -> jax.Array:
        return jnp.square(points[:, None] - centres).sum(-1).min(1)

    loss_gradient = jax.grad(layers.cross_entropy)
    return [
        plain("sum_odd", jnp.sum, positive(4000037)),
        plain("norm_f64", jnp.linalg.norm, f64(1201, 1699)),
        plain("max_of_narrow_columns", lambda x: x.max(0), f32(400003, 7)),
        plain("sum_of_short_rows", lambda x: x.sum(1), f32(500009, 5)),
        plain("sum_of_middle", lambda x: x.sum(1), f32(37, 1013, 83)),
        plain("mean_of_channels", lambda x: x.mean((0, 2, 3)), positive(32, 48, 45, 45)),
        plain("argmax_rows", lambda x: x.argmax(1), f32(63, 50257)),
        plain("argmin_columns", lambda x: x.argmin(0), f32(3001, 1009)),
        plain("count", lambda x: (x > 0).sum(1), f32(2003, 1511)),
        plain("logsumexp", lambda x: jax.nn.logsumexp(x, 1), f32(1021, 3001)),
        plain("softmax_bf16", jax.nn.softmax, bf16(12, 509, 509), tolerance=BF16_TOLERANCE),
        plain("softmax_of_ten", jax.nn.softmax, f32(100003, 10)),
        plain("layer_norm_odd", layers.layer_norm, f32(3001, 777), f32(777)),
        plain("batch_norm", batch_norm, f32(16, 45, 45, 80)),
        plain("cross_entropy_gradient", loss_gradient, f32(255, 10007), indices(255, below=10007)),
        plain("nearest_centre", nearest, f32(10007, 3), f32(100, 3)),
    ]


def windows() -> list[Case]:
    def max_pool(x: jax.Array) -> jax.Array:
        return lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")

    def average_pool(x: jax.Array) -> jax.Array:
        return lax.reduce_window(x, 0.0, lax.add, (1, 1, 2, 2), (1, 1, 2, 2), "VALID") / 4

    def laplacian(u: jax.Array) -> jax.Array:
        return sum(jnp.roll(u, step, axis) for step in (-1, 1) for axis in range(3)) - 6 * u

    def linear_recurrence(a: jax.Array, b: jax.Array) -> jax.Array:
        return lax.associative_scan(lambda p, q: (p[0] * q[0], p[1] * q[0] + q[1]), (a / 2, b))[1]

    return [
        plain("max_pool", max_pool, f32(8, 111, 111, 48)),
        plain("max_pool_gradient", jax.grad(lambda x: max_pool(x).sum()), f32(4, 55, 55, 48)),
        plain("average_pool_nchw", average_pool, f32(8, 48, 94, 94)),
        plain("laplacian_3d", laplacian, f32(130, 130, 130)),
        plain("cumsum_long", jnp.cumsum, positive(2000003)),
        plain("cumsum_rows", lambda x: x.cumsum(1), f32(2003, 1001)),
        plain("cummax_columns", lambda x: lax.cummax(x, 0), f32(3001, 500)),
        plain("linear_recurrence", linear_recurrence, positive(2000, 192), f32(2000, 192)),
    ]
