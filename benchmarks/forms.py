"""The two forms of a case: over a mesh for thunkrt, and under `vmap` for XLA on one card.

Both take and return the same bytes. What is shared exists once; the rest has the replicas' arrays
one after another, along the first axis for the mesh and along a new one for `vmap`.
"""

from typing import Any

import jax
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec

from benchmarks.case import AXIS, Case, Input


def mesh_shape(case: Case, array: Input) -> tuple[int, ...]:
    if array.shared or case.replicas == 1:
        return array.shape
    return (case.replicas * array.shape[0], *array.shape[1:])


def stacked_shape(case: Case, array: Input) -> tuple[int, ...]:
    return array.shape if array.shared or case.replicas == 1 else (case.replicas, *array.shape)


def partition(shared: bool) -> PartitionSpec:
    return PartitionSpec() if shared else PartitionSpec(AXIS)


def over_mesh(case: Case, mesh: Mesh | AbstractMesh) -> Any:
    return jax.shard_map(
        case.step,
        mesh=mesh,
        in_specs=jax.tree.map(lambda array: partition(array.shared), case.inputs),
        out_specs=tuple(map(partition, case.shared_results)),
        check_vma=False,
    )


def trace(case: Case, mesh: Mesh | AbstractMesh) -> jax.stages.Traced:
    def argument(array: Input) -> jax.ShapeDtypeStruct:
        sharding = NamedSharding(mesh, partition(array.shared)) if case.replicas > 1 else None
        return jax.ShapeDtypeStruct(mesh_shape(case, array), array.dtype, sharding=sharding)

    step = over_mesh(case, mesh) if case.replicas > 1 else case.step
    return jax.jit(step, keep_unused=True).trace(*jax.tree.map(argument, case.inputs))


def trace_without_devices(case: Case) -> jax.stages.Traced:
    return trace(case, AbstractMesh((case.replicas,), (AXIS,)))


def mesh_text(case: Case, platform: str = "cuda") -> str:
    """StableHLO as JAX lowers it for as many devices as replicas. None need be present."""
    return str(trace_without_devices(case).lower(lowering_platforms=(platform,)).as_text())


def lower_for_one_device(case: Case) -> jax.stages.Lowered:
    """What a JAX user with one card writes. `vmap` refuses a result wrongly said to be shared."""
    step = case.step
    if case.replicas > 1:
        step = jax.vmap(
            step,
            in_axes=jax.tree.map(lambda array: None if array.shared else 0, case.inputs),
            out_axes=tuple(None if shared else 0 for shared in case.shared_results),
            axis_name=AXIS,
        )
    arguments = jax.tree.map(
        lambda array: jax.ShapeDtypeStruct(stacked_shape(case, array), array.dtype), case.inputs
    )
    return jax.jit(step).lower(*arguments)
