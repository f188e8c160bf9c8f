"""Replicated programs and whole models, at sizes other than the acceptance corpus's."""

import functools

import jax
import jax.numpy as jnp
from jax import lax

from benchmarks import inference, layers, solvers, training
from benchmarks.case import BF16_TOLERANCE, Case, Input, Tree, Work, plain
from benchmarks.collectives import loop
from benchmarks.host.cases.inputs import bf16, f32
from benchmarks.layers import gain, indices, weight

GPT2_LAYERS, GPT2_WIDTH, GPT2_HEADS, GPT2_WORDS, GPT2_POSITIONS = 12, 768, 12, 50257, 1024


def gpt2(model: Tree, tokens: jax.Array) -> jax.Array:
    def normalize(x: jax.Array, norm: Tree) -> jax.Array:
        return layers.layer_norm(x, norm[0]) + norm[1]

    def dense(x: jax.Array, layer: Tree) -> jax.Array:
        return x @ layer[0] + layer[1]

    x = model["words"][tokens] + model["positions"][: tokens.shape[1]]
    for block in model["blocks"]:
        q, k, v = jnp.split(dense(normalize(x, block["norm1"]), block["qkv"]), 3, -1)
        x += dense(layers.causal_attention(q, k, v, GPT2_HEADS), block["out"])
        x += dense(jax.nn.gelu(dense(normalize(x, block["norm2"]), block["up"])), block["down"])
    return normalize(x, model["norm"]) @ model["words"].T


def gpt2_small(length: int) -> Case:
    """The 124M architecture, with random weights."""
    width = GPT2_WIDTH
    norm = gain(width), Input((width,), scale=0.1)
    sizes = {"qkv": (1, 3), "out": (1, 1), "up": (1, 4), "down": (4, 1)}
    block = {"norm1": norm, "norm2": norm} | {
        name: (weight(m * width, n * width), Input((n * width,), scale=0.1))
        for name, (m, n) in sizes.items()
    }
    model = {
        "words": weight(GPT2_WORDS, width, fan_in=width),
        "positions": weight(GPT2_POSITIONS, width),
        "blocks": [block] * GPT2_LAYERS,
        "norm": norm,
    }
    return plain(f"gpt2_small_{length}", gpt2, model, indices(1, length, below=GPT2_WORDS))


def residual_blocks(kernels: list[jax.Array], x: jax.Array) -> jax.Array:
    layout = ("NHWC", "HWIO", "NHWC")
    for first, second in zip(kernels[::2], kernels[1::2], strict=True):
        y = jax.nn.relu(lax.conv_general_dilated(x, first, (1, 1), "SAME", None, None, layout))
        x = jax.nn.relu(x + lax.conv_general_dilated(y, second, (1, 1), "SAME", None, None, layout))
    return x.mean((1, 2))


def collectives() -> list[Case]:
    sized = functools.partial(loop, work=Work.OTHER)
    return [
        sized("all_reduce", 3, replicas=6, trips=50),
        sized("all_reduce", 3 * 1024, replicas=3, trips=5),
        sized("all_reduce", 48, replicas=128, trips=3),
        sized("all_gather", 1536, replicas=12, trips=5),
        sized("reduce_scatter", 5 * 1024, replicas=5, trips=3),
        sized("all_to_all", 1536, replicas=6, trips=5),
        sized("permute", 3 * 1024, replicas=3, trips=5),
    ]


def models() -> list[Case]:
    attend = functools.partial(layers.causal_attention, heads=6)
    attention_gradient = jax.grad(lambda *qkv: jnp.square(attend(*qkv)).sum(), (0, 1, 2))
    return [
        plain("attention", attend, *[f32(2, 900, 384)] * 3),
        plain("attention_bf16", attend, *[bf16(4, 384, 384)] * 3, tolerance=2 * BF16_TOLERANCE),
        plain("attention_gradient", attention_gradient, *[f32(4, 300, 288)] * 3),
        plain("residual_blocks", residual_blocks, [weight(3, 3, 64, 64)] * 6, f32(2, 40, 40, 64)),
        gpt2_small(1),
        gpt2_small(100),
        training.mlp_adam(2, batch=200, widths=(784, 300, 100, 10)),
        training.mlp_adam(24, batch=10, widths=(100, 384, 200, 10)),
        training.transformer_dp(
            3, batch=3, length=100, width=192, heads=6, hidden=768, vocabulary=3001
        ),
        training.convnet(3, batch=10, side=28, channels=24),
        training.fsdp(6, batch=20, width=384, depth=4),
        training.megatron(3, batch=2, length=100, width=384, heads=2),
        inference.moe(3, tokens=360, width=192, hidden=384),
        inference.ring_attention(5, length=200, heads=3, depth=48),
        inference.kv_decode(2, batch=3, length=200, heads=3, depth=64, vocabulary=3000, steps=20),
        solvers.conjugate_gradient(6, rows=50, columns=300, steps=20),
        solvers.halo_stencil(grid=3, side=250, steps=10),
    ]
