"""The suite's cases, by names such as `reduce.softmax_bf16`."""

from benchmarks.host.cases import algorithms, loops, models, passes, products

GROUPS = {
    "map": passes.elementwise,
    "layout": passes.layouts,
    "reduce": passes.reductions,
    "window": passes.windows,
    "index": algorithms.indexing,
    "sort": algorithms.sorting,
    "random": algorithms.random_numbers,
    "fft": algorithms.transforms,
    "linalg": algorithms.linear_algebra,
    "product": products.products,
    "conv": products.convolutions,
    "loop": loops.loops,
    "long": loops.long_programs,
    "collective": models.collectives,
    "model": models.models,
}

CASES = {f"{group}.{case.name}": case for group, make in GROUPS.items() for case in make()}
