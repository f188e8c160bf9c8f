"""Runs a case on XLA, or on thunkrt through one interface, in a process of its own."""

import concurrent.futures
import dataclasses
import multiprocessing
import os
import pathlib
import re
import time
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding

from benchmarks import arrays, forms
from benchmarks.built import BUILT, THUNKRT, report_and_peak_bytes
from benchmarks.case import AXIS, Case
from benchmarks.host.cases import CASES
from benchmarks.host.floors import Demand

T = TypeVar("T")

PEER = "xla"
INTERFACES = ("command", "api", "jax")
SECONDS_OF_RUNS = 0.15  # XLA's, in each round.
FEWEST_RUNS, MOST_RUNS = 4, 400
LIMIT_SECONDS = 300


@dataclasses.dataclass(frozen=True)
class Sample:
    compile_seconds: float
    run_seconds: list[float]
    peak_bytes: int


def in_new_process(function: Callable[..., T], *arguments: Any) -> T:
    """Each child starts with JAX imported, but with no back end."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()


def start_jax(case: Case, platform: str) -> None:
    wide = any(array.dtype in ("float64", "complex128") for array in case.flat_inputs)
    jax.config.update("jax_enable_x64", wide)
    jax.config.update("jax_platforms", platform)
    jax.config.update("jax_embedded_constants_max_bytes", -1)  # Or they become parameters.
    jax.config.update("jax_num_cpu_devices", case.replicas if platform == "cpu" else 1)
    os.environ |= {"THUNKRT_DEVICES": str(case.replicas), "THUNKRT_BACKEND": "host"}


def input_paths(case: Case, folder: pathlib.Path) -> list[pathlib.Path]:
    return [folder / f"input{i}.npy" for i in range(len(case.flat_inputs))]


def write_files(name: str, folder: pathlib.Path) -> Demand:
    case = CASES[name]
    start_jax(case, "cpu")
    (folder / "program.mlir").write_text(forms.mesh_text(case, "cpu"))
    for i, (recipe, path) in enumerate(
        zip(case.flat_inputs, input_paths(case, folder), strict=True)
    ):
        np.save(path, arrays.generate(recipe, forms.mesh_shape(case, recipe), i))
    return Demand.of(case, forms.trace_without_devices(case))


def through_jax(name: str, folder: pathlib.Path, side: str, repeats: int | None) -> Sample:
    case = CASES[name]
    start_jax(case, "cpu" if side == PEER else "thunkrt")
    jax.jit(lambda x: x + x)(np.ones(8, np.float32))  # Start-up is not compiling.
    mesh = Mesh(np.array(jax.devices()), AXIS)
    lowered = forms.trace(case, mesh).lower()
    start = time.perf_counter()
    compiled = lowered.compile()
    compile_seconds = time.perf_counter() - start

    def upload(recipe: Any, path: pathlib.Path) -> jax.Array:
        place = NamedSharding(mesh, forms.partition(recipe.shared)) if case.replicas > 1 else None
        return jax.device_put(np.load(path).view(recipe.dtype), place).block_until_ready()

    flat = map(upload, case.flat_inputs, input_paths(case, folder))
    arguments = jax.tree.unflatten(jax.tree.structure(case.inputs), flat)
    runs: list[float] = []
    while len(runs) < (repeats or FEWEST_RUNS) or (
        not repeats and len(runs) < MOST_RUNS and sum(runs[1:]) < SECONDS_OF_RUNS
    ):
        results = None  # So that this execution can reuse their memory.
        start = time.perf_counter()
        results = jax.block_until_ready(compiled(*arguments))
        runs.append(time.perf_counter() - start)
    peak = re.findall(r"VmHWM:\s*(\d+)", pathlib.Path("/proc/self/status").read_text())
    np.savez(folder / f"{side}.npz", *map(np.asarray, jax.tree.leaves(results)))
    return Sample(compile_seconds, runs, int(peak[0]) << 10)


def through_program(name: str, folder: pathlib.Path, side: str, repeats: int | None) -> Sample:
    program, output = folder / "program.mlir", folder / f"{side}.npz"
    inputs = input_paths(CASES[name], folder)
    words: list[object]
    if side == "api":
        words = [BUILT / "benchmarks/host/through_api", repeats, output, *inputs]
    else:
        words = [THUNKRT, "run", program, "--backend=host", f"--repeat={repeats}"]
        words += [f"--output={output}", "--report=-", *(f"--input={path}" for path in inputs)]
    given = program.read_text() if side == "api" else ""
    report, peak = report_and_peak_bytes("timeout", LIMIT_SECONDS, *words, given=given)
    return Sample(report["compile_seconds"], report["run_seconds"], peak)


def sample(name: str, folder: pathlib.Path, side: str, repeats: int | None = None) -> Sample:
    """Leaves the results in SIDE.npz. The peer chooses its own number of repeats."""
    if side in (PEER, "jax"):
        return in_new_process(through_jax, name, folder, side, repeats)
    return through_program(name, folder, side, repeats)
