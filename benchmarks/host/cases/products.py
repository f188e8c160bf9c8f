"""Matrix products and convolutions."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from benchmarks.case import BF16_TOLERANCE, Case, Input, plain
from benchmarks.host.cases.inputs import bf16, f32, f64


def products() -> list[Case]:
    def complex_product(a: jax.Array, b: jax.Array) -> jax.Array:
        return (a + 1j * b) @ (b - 1j * a)

    def s8(*shape: int) -> Input:
        return Input(shape, "int8", bounds=(-100, 100))

    widening = functools.partial(jnp.matmul, preferred_element_type="int32")
    return [
        plain("odd", jnp.matmul, f32(777, 1001), f32(1001, 555)),
        plain("side_48", jnp.matmul, f32(48, 48), f32(48, 48)),
        plain("bf16", jnp.matmul, bf16(640, 1536), bf16(1536, 896), tolerance=BF16_TOLERANCE),
        plain("f64", jnp.matmul, f64(700, 600), f64(600, 650)),
        plain("complex", complex_product, f32(300, 300), f32(300, 300)),
        plain("s8", widening, s8(384, 1024), s8(1024, 640)),
        plain("matrix_vector", jnp.matmul, f32(3001, 2003), f32(2003)),
        plain("four_rows", jnp.matmul, f32(4, 1536), f32(1536, 3000)),
        plain("gram", lambda x: x.T @ x, f32(100003, 24)),
        plain("many_4x4", jnp.matmul, f32(50021, 4, 4), f32(50021, 4, 4)),
        plain("many_40x40", jnp.matmul, f32(601, 40, 40), f32(601, 40, 40)),
        plain(
            "dense",
            lambda x, w, b: jax.nn.gelu(x @ w + b),
            f32(999, 320),
            f32(320, 1280),
            f32(1280),
        ),
    ]


def convolve(stride: int = 1, layout: str = "NHWC", **more: Any) -> Callable[..., jax.Array]:
    spatial = layout.replace("N", "").replace("C", "")
    kernel = f"{spatial}IO" if layout.endswith("C") else f"OI{spatial}"
    return functools.partial(
        lax.conv_general_dilated,
        window_strides=(stride,) * len(spatial),
        padding="SAME",
        dimension_numbers=(layout, kernel, layout),
        **more,
    )


def convolutions() -> list[Case]:
    def transposed(x: jax.Array, w: jax.Array) -> jax.Array:
        return lax.conv_transpose(x, w, (2, 2), "SAME")

    gradients = jax.grad(lambda x, w: jnp.square(convolve(2)(x, w)).sum(), (0, 1))
    image, kernel = (4, 37, 37, 96), (3, 3, 96, 80)
    return [
        plain("3x3", convolve(), f32(*image), f32(*kernel)),
        plain("3x3_bf16", convolve(), bf16(*image), bf16(*kernel), tolerance=BF16_TOLERANCE),
        plain("nchw", convolve(layout="NCHW"), f32(4, 48, 45, 45), f32(64, 48, 3, 3)),
        plain("stem", convolve(2), f32(4, 200, 200, 3), f32(7, 7, 3, 64)),
        plain("grouped", convolve(feature_group_count=8), f32(*image), f32(3, 3, 12, 96)),
        plain("depthwise", convolve(feature_group_count=96), f32(*image), f32(5, 5, 1, 96)),
        plain(
            "dilated_1d", convolve(1, "NWC", rhs_dilation=(4,)), f32(4, 3001, 64), f32(3, 64, 64)
        ),
        plain("transposed", transposed, f32(4, 20, 20, 96), f32(4, 4, 96, 48)),
        plain("gradients", gradients, f32(*image), f32(*kernel)),
        plain("filter", lambda x, w: jnp.convolve(x, w), f32(300007), f32(63)),
    ]
