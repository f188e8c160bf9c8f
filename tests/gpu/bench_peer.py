"""XLA's side of the benchmark, and the card's ceilings."""

import dataclasses
import functools
import statistics
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import forms
from benchmarks.arrays import Array, generate
from benchmarks.case import Case, Input


@dataclasses.dataclass(frozen=True)
class Timing:
    compile_seconds: float
    run_seconds: float

    @staticmethod
    def of(compile_seconds: float, runs: list[float]) -> "Timing":
        """The first quarter of the runs only warms up."""
        return Timing(compile_seconds, statistics.median(runs[len(runs) // 4 :]))


def measure(case: Case, inputs: list[Array], repeats: int) -> tuple[Timing, list[Array]]:
    lowered = forms.lower_for_one_device(case)
    start = time.perf_counter()
    compiled = lowered.compile()
    compile_seconds = time.perf_counter() - start

    pairs = zip(inputs, case.flat_inputs, strict=True)
    flat = [jax.device_put(x.reshape(forms.stacked_shape(case, recipe))) for x, recipe in pairs]
    arguments = jax.tree.unflatten(jax.tree.structure(case.inputs), jax.block_until_ready(flat))
    runs = []
    for _ in range(repeats):
        results = None  # So that this execution can reuse their memory.
        start = time.perf_counter()
        results = compiled(*arguments)
        # One execution makes them all, and to ask each in turn would add Python's time to XLA's.
        first_leaf(results).block_until_ready()
        runs.append(time.perf_counter() - start)
    arrays = [np.asarray(result).ravel() for result in jax.tree.leaves(results)]
    return Timing.of(compile_seconds, runs), arrays


def first_leaf(tree: Any) -> jax.Array:
    while isinstance(tree, tuple | list | dict):
        tree = next(iter(tree.values() if isinstance(tree, dict) else tree))
    return tree


def seconds_when_queued(function: Any, *arguments: jax.Array) -> float:
    """One call's time with others queued behind it, which hides the cost of launching."""
    count, rounds = 8, []
    for _ in range(4):
        start = time.perf_counter()
        jax.block_until_ready([function(*arguments) for _ in range(count)])
        rounds.append((time.perf_counter() - start) / count)
    return min(rounds)


@functools.cache
def copy_bandwidth(simulated: bool) -> float:
    """Bytes read and written each second, by a plain copy or by a kernel, whichever is faster."""
    piece = generate(Input(()), (1 << 20,), 0)
    x = jax.jit(lambda piece: jnp.tile(piece, 1 if simulated else 256))(piece)
    return float(
        2 * x.nbytes / min(seconds_when_queued(jax.jit(f), x) for f in (jnp.copy, jnp.abs))
    )


@functools.cache
def matrix_rate(dtype: str, simulated: bool) -> float:
    """Operations each second in cuBLAS's square product of random numbers, at default precision."""
    side = 64 if simulated else 8192
    a, b = (jax.device_put(generate(Input((), dtype), (side, side), i)) for i in range(2))
    product = jax.jit(jnp.matmul, compiler_options={"xla_gpu_enable_triton_gemm": False})
    return 2 * side**3 / seconds_when_queued(product, a, b)
