"""The least time that a case can take on this machine."""

import dataclasses
import math
import pathlib
from typing import Any

import jax
import jax.extend
import numpy as np

from benchmarks.built import report_of
from benchmarks.case import Case

# What a multiply-add costs, in those of f32.
COSTS = {"int8": 0.25, "bfloat16": 0.5, "float64": 2, "complex64": 4, "complex128": 8}


@dataclasses.dataclass(frozen=True)
class Demand:
    held_bytes: int  # Arguments and results.
    moved_bytes: int
    operations: float  # In products and convolutions, as those of f32.

    @staticmethod
    def of(case: Case, traced: jax.stages.Traced) -> "Demand":
        arrays = [*traced.jaxpr.in_avals, *traced.jaxpr.out_avals]
        held = sum(array.size * array.dtype.itemsize for array in arrays)
        return Demand(held, case.moved_bytes or held, operations(traced.jaxpr.jaxpr))


def operations(jaxpr: Any) -> float:
    """A loop of unknown length counts once, and only one branch of several."""
    total = 0.0
    for equation in jaxpr.eqns:
        name, given = equation.primitive.name, equation.params
        if name in ("dot_general", "conv_general_dilated"):
            left, right = (variable.aval for variable in equation.invars)
            if name == "dot_general":
                terms = math.prod(left.shape[d] for d in given["dimension_numbers"][0][0])
            else:
                features = right.shape[given["dimension_numbers"].rhs_spec[0]]
                terms = right.size / features / math.prod(given["lhs_dilation"])
            total += 2 * terms * equation.outvars[0].aval.size * COSTS.get(left.dtype.name, 1)
        inner = [operations(body) for body in jax.extend.core.jaxprs_in_params(given)]
        times = given["mesh"].size if name == "shard_map" else given.get("length", 1)
        total += min(inner) if name == "cond" else times * sum(inner)
    return total


@dataclasses.dataclass(frozen=True)
class Peaks:
    f32_operations: float
    bandwidths: list[tuple[int, float]]  # By the bytes of the working set.

    @staticmethod
    def measure(program: pathlib.Path) -> "Peaks":
        return Peaks(**report_of(program))

    def floor_seconds(self, demand: Demand) -> float:
        sizes, rates = zip(*self.bandwidths, strict=True)
        bandwidth = np.interp(math.log(demand.held_bytes), np.log(sizes), rates)
        return float(max(demand.moved_bytes / bandwidth, demand.operations / self.f32_operations))

    def __str__(self) -> str:
        rates = ", ".join(f"{rate / 1e9:.0f} at {size >> 10} KiB" for size, rate in self.bandwidths)
        return f"{self.f32_operations / 1e9:.0f} GFLOP/s in f32; GB/s read: {rates}"
