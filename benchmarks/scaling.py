"""Measures how the host back end scales, and fails if a figure is over its limit.

    ./dev bench-scaling [--only REGEX]

Every limit is on a ratio or a difference of two figures from this same run.
"""

import argparse
import dataclasses
import functools
import gc
import os
import pathlib
import re
import sys
import tempfile
from collections.abc import Callable, Iterator

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from benchmarks import scaling_programs as programs
from benchmarks.built import BUILT, THUNKRT, report_and_peak_bytes, report_of

SMALL_RUNS = BUILT / "benchmarks/host/small_runs"
EXECUTIONS = 100_000
ROUNDS = 3
MOST_GROWTH = 12
MOST_COMPILE_GROWTH = 1.5  # Longer lists of replicas still have to be read.
MOST_LEAKED_BYTES = 1.0  # For each execution. No allocation is that small.


@dataclasses.dataclass(frozen=True)
class Figure:
    name: str
    detail: str
    value: float
    limit: float


@dataclasses.dataclass(frozen=True)
class Cost:
    """The least of some rounds, each in a process of its own."""

    compile_seconds: float
    seconds: float  # With one execution, but not the first, whose page faults vary too much.
    peak_bytes: int


def cost_of(text: str) -> Cost:
    rounds = []
    with tempfile.TemporaryDirectory() as folder:
        program = pathlib.Path(folder, "program")
        program.write_text(text)
        for _ in range(ROUNDS):
            flags = ("--backend=host", "--repeat=3", "--report=-")
            report, peak = report_and_peak_bytes(THUNKRT, "run", program, *flags)
            compiling, running = report["compile_seconds"], min(report["run_seconds"])
            rounds.append((compiling, compiling + running, peak))
    return Cost(*map(min, zip(*rounds, strict=True)))


def small_all_reduce() -> Iterator[Figure]:
    for replicas, limit in ((8, 15), (1024, 4)):
        us = report_of(SMALL_RUNS, "all-reduce", replicas)
        for how in ("in a loop", "as a call"):
            detail = f"{us[how]:.2f} us over {us['plain']:.2f} us"
            name = f"1 KiB all-reduce on {replicas} {how}, over plain C++"
            yield Figure(name, detail, us[how] / us["plain"], limit)


def many_replicas() -> Iterator[Figure]:
    few, many = (report_of(SMALL_RUNS, "threads", given=programs.mlp_adam(n)) for n in (2, 4096))
    yield Figure("threads of mlp_adam on 4096, over 2", f"{many} over {few}", many / few, 1)
    for name, text in (
        ("mlp_adam", programs.mlp_adam),
        # With these lengths, both counts need the same kernels.
        ("collectives", lambda replicas: programs.collectives(replicas, max(replicas, 64))),
    ):
        before, after = (cost_of(text(replicas)).compile_seconds for replicas in (2, 4096))
        detail = f"{after * 1e3:.0f} ms over {before * 1e3:.0f} ms"
        yield Figure(
            f"compiling {name} for 4096, over 2", detail, after / before, MOST_COMPILE_GROWTH
        )


def growth(name: str) -> Iterator[Figure]:
    family = programs.FAMILIES[name]
    usual, large = (cost_of(family.text(size)) for size in (family.usual, 10 * family.usual))
    detail = f"{large.seconds * 1e3:.0f} ms over {usual.seconds * 1e3:.0f} ms"
    yield Figure(f"10x {name}, time", detail, large.seconds / usual.seconds, MOST_GROWTH)
    detail = f"{large.peak_bytes >> 20} MiB over {usual.peak_bytes >> 20} MiB"
    yield Figure(f"10x {name}, memory", detail, large.peak_bytes / usual.peak_bytes, MOST_GROWTH)


def resident_bytes() -> int:
    gc.collect()
    pages = int(pathlib.Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE")


def leaked_through_jax() -> int:
    mesh = Mesh(np.array(jax.devices("thunkrt")), "i")
    mean = jax.shard_map(
        lambda x: x / 2 + jax.lax.pmean(x, "i") / 2, mesh=mesh, in_specs=P("i"), out_specs=P("i")
    )
    step = jax.jit(mean)
    x = jax.device_put(np.arange(8 * mesh.size, dtype=np.float32), NamedSharding(mesh, P("i")))
    sizes = []
    for executions in (EXECUTIONS // 10, EXECUTIONS):
        for _ in range(executions):
            x = step(x)
        x.block_until_ready()
        sizes.append(resident_bytes())
    return sizes[1] - sizes[0]


def leaks() -> Iterator[Figure]:
    through_api = report_of(SMALL_RUNS, "leak", EXECUTIONS)
    for name, leaked in (("the C++ API", through_api), ("JAX", leaked_through_jax())):
        detail = f"{leaked} bytes in {EXECUTIONS}"
        yield Figure(
            f"bytes kept by an execution through {name}",
            detail,
            leaked / EXECUTIONS,
            MOST_LEAKED_BYTES,
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", metavar="REGEX", help="on the names of the parts")
    only = parser.parse_args().only
    os.environ |= {"THUNKRT_DEVICES": "8", "THUNKRT_BACKEND": "host"}
    jax.config.update("jax_platforms", "cpu,thunkrt")

    parts: dict[str, Callable[[], Iterator[Figure]]] = {
        "all-reduce": small_all_reduce,
        "many replicas": many_replicas,
        **{name: functools.partial(growth, name) for name in programs.FAMILIES},
        "leaks": leaks,
    }
    over = 0
    print(f"{'':56}{'':28}{'figure':>8}{'limit':>7}")
    for figure in (f for name, part in parts.items() if re.search(only, name) for f in part()):
        is_over = figure.value > figure.limit
        over += is_over
        row = f"{figure.name:56}{figure.detail:28}{figure.value:8.2f}{figure.limit:7g}"
        print(row + ("  OVER" if is_over else ""), flush=True)
    return int(over > 0)


if __name__ == "__main__":
    sys.exit(main())
