"""What a benchmark case is."""

import dataclasses
import enum
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

AXIS = "replicas"

Tree = Any  # Nested tuples, lists and dictionaries, as JAX flattens them.


class Work(enum.StrEnum):
    """The kinds of work that have a speed target, and the rest."""

    LAUNCH = "launch"
    MODEL = "model"
    MEMORY = "memory"
    PRODUCT = "product"
    OTHER = "other"


@dataclasses.dataclass(frozen=True)
class Input:
    """A random argument: normal times `scale`, or else uniform in `bounds`."""

    shape: tuple[int, ...]  # On one replica.
    dtype: str = "float32"
    scale: float = 1.0
    bounds: tuple[float, float] | None = None
    shared: bool = False  # One array for all replicas, rather than one for each.
    seed: int | None = None  # Inputs with the same seed draw the same numbers.

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * int(jnp.dtype(self.dtype).itemsize)


@dataclasses.dataclass(frozen=True)
class Case:
    """One replica's step. Its collectives name `AXIS`, and it returns a tuple."""

    name: str
    step: Callable[..., tuple[Tree, ...]]
    inputs: tuple[Tree, ...]  # Of `Input`.
    work: tuple[Work, ...]
    replicas: int = 1
    # For each member of the step's tuple, whether it is the same on all replicas.
    shared_results: tuple[bool, ...] = (False,)
    # This many leading arrays come back slightly changed, so it is the change that is compared.
    updated: int = 0
    # On the norm of each result's difference from the peer's, over the norm of the peer's.
    tolerance: float = 1e-4
    # The least that the step must move through device memory, or multiply and add.
    moved_bytes: int = 0
    flops: int = 0

    @property
    def flat_inputs(self) -> list[Input]:
        return list(jax.tree.leaves(self.inputs))


def plain(name: str, function: Callable[..., Tree], *inputs: Tree, tolerance: float = 1e-4) -> Case:
    """A function on one replica."""
    return Case(
        name, lambda *arrays: (function(*arrays),), inputs, (Work.OTHER,), tolerance=tolerance
    )


# Each side may round the operands of an f32 product to TF32, or not.
TF32_TOLERANCE = 1e-2
BF16_TOLERANCE = 1e-2
# That rounding also tips a few ReLUs and maxima the other way, each changing a gradient outright.
KINKED_TOLERANCE = 6e-2
