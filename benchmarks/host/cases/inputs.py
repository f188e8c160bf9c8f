"""Short names for random arguments."""

from benchmarks.case import Input


def f32(*shape: int) -> Input:
    return Input(shape)


def f64(*shape: int) -> Input:
    return Input(shape, "float64")


def bf16(*shape: int) -> Input:
    return Input(shape, "bfloat16")


def positive(*shape: int, dtype: str = "float32") -> Input:
    return Input(shape, dtype, bounds=(0.5, 2))
