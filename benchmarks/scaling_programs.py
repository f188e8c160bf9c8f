"""Programs that grow with one number: their instructions, their replicas or their arrays."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import forms, training

SUM = "sum { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }"


@dataclasses.dataclass(frozen=True)
class Family:
    text: Callable[[int], str]
    usual: int  # The number that is multiplied by ten.


def hlo(lines: list[str], replicas: int = 1, computations: str = "") -> str:
    body = "\n".join(lines)
    return f"HloModule m, replica_count={replicas}\n{SUM}\n{computations}\nENTRY e {{\n{body}\n}}\n"


def stablehlo(function: Callable[..., object], *shapes: tuple[int, ...]) -> str:
    arguments = (jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes)
    return str(jax.jit(function).lower(*arguments).as_text())


def centring_steps(count: int, distinct: bool) -> str:
    lines = ["x0 = f32[8,64] parameter(0)", "zero = f32[] constant(0)"]
    for i in range(count):
        lines += [
            f"rate{i} = f32[] constant({1 / (64 + i * distinct)})",
            f"rates{i} = f32[8,64] broadcast(rate{i}), dimensions={{}}",
            f"total{i} = f32[64] reduce(x{i}, zero), dimensions={{0}}, to_apply=sum",
            f"totals{i} = f32[8,64] broadcast(total{i}), dimensions={{1}}",
            f"mean{i} = f32[8,64] multiply(totals{i}, rates{i})",
            f"x{i + 1} = f32[8,64] subtract(x{i}, mean{i})",
        ]
    return hlo(lines)


def many_arrays(count: int) -> str:
    """All are live at once, and each is a parameter and a result."""
    lines = []
    for i in range(count):
        lines += [
            f"p{i} = f32[16] parameter({i})",
            f"s{i} = f32[16] all-reduce(p{i}), replica_groups={{}}, to_apply=sum",
            f"r{i} = f32[16] add(p{i}, s{i})",
        ]
    shapes, names = (", ".join(f"r{i}" if n else "f32[16]" for i in range(count)) for n in (0, 1))
    return hlo([*lines, f"ROOT all = ({shapes}) tuple({names})"], replicas=4)


def many_loops(count: int) -> str:
    def loops(x: jax.Array) -> jax.Array:
        for _ in range(count):
            x = jax.lax.fori_loop(0, 5, halve, x)
        return x

    def halve(_: jax.Array, x: jax.Array) -> jax.Array:
        return x / 2

    return stablehlo(loops, (8,))


def network_gradient(layers: int) -> str:
    def loss(w: jax.Array, x: jax.Array) -> jax.Array:
        for _ in range(layers):
            x += jnp.tanh(x @ w)
        return x.sum()

    return stablehlo(jax.grad(loss), (32, 32), (8, 32))


def wide_loop(width: int) -> str:
    def run(x: jax.Array) -> jax.Array:
        def step(_: jax.Array, state: list[jax.Array]) -> list[jax.Array]:
            return [a - state[i - 1] for i, a in enumerate(state)]

        return jnp.stack(jax.lax.fori_loop(0, 5, step, list(x)))

    return stablehlo(run, (width,))


def mlp_adam(replicas: int) -> str:
    return forms.mesh_text(training.mlp_adam(replicas, batch=8, widths=(32, 64, 64, 16)), "cpu")


def ring(replicas: int) -> str:
    return "{" + ",".join(f"{{{i},{(i + 1) % replicas}}}" for i in range(replicas)) + "}"


def collectives(replicas: int, elements: int = 10240) -> str:
    """One of each kind. Each replica has as many elements, however many replicas there are."""
    whole, part, among = f"f32[{elements}]", f"f32[{elements // replicas}]", "replica_groups={}"
    lines = [
        f"x = {whole} parameter(0)",
        f"y = {whole} collective-permute(x), source_target_pairs={ring(replicas)}",
        f"z = {whole} all-to-all(y), {among}, dimensions={{0}}",
        f"part = {part} reduce-scatter(z), {among}, dimensions={{0}}, to_apply=sum",
        f"joined = {whole} all-gather(part), {among}, dimensions={{0}}",
        f"own = {whole} add(joined, x)",
        f"total = {whole} all-reduce(own), {among}, to_apply=sum",
    ]
    return hlo(lines, replicas)


def messages(replicas: int) -> str:
    lines = ["x0 = f32[16] parameter(0)", "start = token[] after-all()"]
    for i in range(50):
        channel = f"channel_id={i + 1}"
        pairs = f'frontend_attributes={{_xla_send_recv_source_target_pairs="{ring(replicas)}"}}'
        lines += [
            f"send{i} = (f32[16], u32[], token[]) send(x{i}, start), {channel}, {pairs}",
            f"sent{i} = token[] send-done(send{i}), {channel}",
            f"recv{i} = (f32[16], u32[], token[]) recv(start), {channel}, {pairs}",
            f"got{i} = (f32[16], token[]) recv-done(recv{i}), {channel}",
            f"x{i + 1} = f32[16] get-tuple-element(got{i}), index=0",
        ]
    return hlo(lines).replace("replica_count=1", f"num_partitions={replicas}")


def hlo_constant(elements: int) -> str:
    values = ", ".join(map(str, np.random.default_rng(0).integers(0, 8000, elements) / 8))
    shape = f"f32[{elements}]"
    lines = [
        f"x = {shape} parameter(0)",
        f"c = {shape} constant({{{values}}})",
        f"square = {shape} multiply(c, c)",
        f"y = {shape} add(x, square)",
    ]
    return hlo(lines)


def stablehlo_constant(elements: int) -> str:
    digits = np.random.default_rng(0).standard_normal(elements, np.float32).tobytes().hex()
    shape = f"tensor<{elements}xf32>"
    return f"""func.func @main(%x: {shape}) -> {shape} {{
      %c = stablehlo.constant dense<"0x{digits}"> : {shape}
      %square = stablehlo.multiply %c, %c : {shape}
      %y = stablehlo.add %x, %square : {shape}
      return %y : {shape}
    }}"""


def constant_mask(rows: int) -> str:
    return stablehlo(lambda x: (jnp.tril(jnp.ones((rows, 1000))).cumsum(0) * x).sum(0), (1000,))


# A training step of a small transformer has about 1,500 instructions.
FAMILIES = {
    "instructions: repeated kernels": Family(lambda count: centring_steps(count, False), 250),
    "instructions: distinct kernels": Family(lambda count: centring_steps(count, True), 100),
    "instructions: many arrays": Family(many_arrays, 1000),
    "instructions: many loops": Family(many_loops, 100),
    "instructions: a wide loop": Family(wide_loop, 100),
    "instructions: a network's gradient": Family(network_gradient, 100),
    "replicas: mlp_adam": Family(mlp_adam, 400),
    "replicas: collectives": Family(collectives, 128),
    "replicas: sends and receives": Family(messages, 200),
    "array size: collectives": Family(lambda elements: collectives(8, elements), 1 << 17),
    "array size: a constant in HLO": Family(hlo_constant, 400_000),
    "array size: a constant in StableHLO": Family(stablehlo_constant, 1_000_000),
    "array size: a broadcast": Family(constant_mask, 4000),
}
