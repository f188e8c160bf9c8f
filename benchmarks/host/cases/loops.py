"""Loops with small bodies, and programs that are long or large as text."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmarks import kernels
from benchmarks.case import Case, Input, Tree, Work, plain
from benchmarks.host.cases.inputs import f32, f64, positive
from benchmarks.layers import weight


def moving_average(xs: jax.Array) -> Tree:
    return lax.scan(lambda mean, x: (0.9 * mean + 0.1 * x,) * 2, xs[0], xs)


def coupled_scalars(start: jax.Array, xs: jax.Array) -> jax.Array:
    def step(state: list[jax.Array], x: jax.Array) -> Tree:
        return [0.5 * a + 0.25 * state[i - 1] + x / (i + 1) for i, a in enumerate(state)], None

    return jnp.stack(lax.scan(step, list(start), xs)[0])


def kalman_filter(motion: jax.Array, sensor: jax.Array, readings: jax.Array) -> jax.Array:
    def step(state: Tree, reading: jax.Array) -> Tree:
        mean = motion @ state[0]
        spread = motion @ state[1] @ motion.T + jnp.eye(4)
        gain = spread @ sensor / (sensor @ spread @ sensor + 1)
        mean += gain * (reading - sensor @ mean)
        return (mean, spread - jnp.outer(gain, sensor @ spread)), mean

    return lax.scan(step, (jnp.zeros(4), jnp.eye(4)), readings)[1]


def pendulums(start: jax.Array) -> jax.Array:
    """The classical Runge-Kutta method."""

    def slope(y: jax.Array) -> jax.Array:
        return jnp.stack([y[1], -jnp.sin(y[0]) - 0.1 * y[1]])

    def step(_: jax.Array, y: jax.Array) -> jax.Array:
        h = 0.01
        k1 = slope(y)
        k2 = slope(y + h / 2 * k1)
        k3 = slope(y + h / 2 * k2)
        return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + slope(y + h * k3))

    return lax.fori_loop(0, 1000, step, start)


def branches(xs: jax.Array) -> Tree:
    def step(total: jax.Array, x: jax.Array) -> Tree:
        return lax.cond(x[0] > 0, lambda: 0.5 * total + x, lambda: jnp.tanh(total) - x), total[1]

    return lax.scan(step, xs[0], xs)


def lstm(w: jax.Array, xs: jax.Array) -> jax.Array:
    def step(state: Tree, x: jax.Array) -> Tree:
        keep, take, show, new = jnp.split(jnp.concatenate([state[0], x], 1) @ w, 4, 1)
        cell = jax.nn.sigmoid(keep) * state[1] + jax.nn.sigmoid(take) * jnp.tanh(new)
        hidden = jax.nn.sigmoid(show) * jnp.tanh(cell)
        return (hidden, cell), hidden

    return lax.scan(step, (jnp.zeros_like(xs[0]),) * 2, xs)[1]


def viterbi(moves: jax.Array, scores: jax.Array) -> Tree:
    def step(best: jax.Array, score: jax.Array) -> Tree:
        paths = best[:, None] + moves
        return paths.max(0) + score, paths.argmax(0)

    return lax.scan(step, scores[0], scores)


def gravity(places: jax.Array) -> Tree:
    def step(_: jax.Array, state: Tree) -> Tree:
        apart = state[0] - state[0][:, None]
        pull = apart * (jnp.square(apart).sum(-1, keepdims=True) + 0.1) ** -1.5
        speeds = state[1] + 1e-3 * pull.sum(1)
        return state[0] + 1e-3 * speeds, speeds

    return lax.fori_loop(0, 20, step, (places, jnp.zeros_like(places)))


def count_up(x: jax.Array) -> tuple[jax.Array]:
    """Each replica goes round a number of times of its own."""
    return (lax.while_loop(lambda total: total < 3000, lambda total: total + x[0], x[0])[None],)


def loops() -> list[Case]:
    lstm_gradient = jax.grad(lambda w, xs: lstm(w, xs).sum())
    return [
        plain("one_scalar", moving_average, f32(100003)),
        plain("forty_scalars", coupled_scalars, f32(40), f32(5003)),
        plain("kalman_filter", kalman_filter, Input((4, 4), scale=0.3), f32(4), f32(5003)),
        plain("pendulums_f64", pendulums, f64(2, 30)),
        plain("branches", branches, f32(10007, 6)),
        plain("viterbi", viterbi, f32(45, 45), f32(1009, 45)),
        kernels.recurrence(Work.OTHER, steps=1009, batch=1, width=100),
        plain("lstm", lstm, weight(192, 384), f32(200, 12, 96)),
        plain("lstm_gradient", lstm_gradient, weight(96, 192), f32(100, 12, 48)),
        plain("gravity", gravity, f32(300, 3)),
        Case("while_x96", count_up, (positive(1),), (Work.OTHER,), replicas=96),
    ]


def long_programs() -> list[Case]:
    def unrolled_steps(u: jax.Array) -> jax.Array:
        for i in range(300):
            u += 0.1 * jnp.tanh(u - u.mean() / (i + 1))
        return u

    def deep_network(weights: list[jax.Array], x: jax.Array) -> jax.Array:
        for w in weights:
            x += 0.1 * jnp.tanh(x @ w)
        return jnp.square(x).mean()

    def clip_all(gradients: list[jax.Array]) -> list[jax.Array]:
        norm = jnp.sqrt(sum(jnp.square(g).sum() for g in gradients))
        return [g / jnp.maximum(norm, 1) for g in gradients]

    def large_constant(x: jax.Array) -> jax.Array:
        table = np.random.default_rng(0).standard_normal((2000, 1000), np.float32)
        return (jnp.square(table) * x).sum(1)

    def constant_mask(x: jax.Array) -> jax.Array:
        return (jnp.tril(jnp.ones((2000, 2000))).cumsum(0) * x).sum(1)

    return [
        plain("unrolled_steps", unrolled_steps, f32(500)),
        plain("deep_gradient", jax.grad(deep_network), [weight(48, 48)] * 100, f32(20, 48)),
        plain("many_shapes", clip_all, [f32(10 + i, 33) for i in range(100)]),
        plain("large_constant", large_constant, f32(1000)),
        plain("constant_mask", constant_mask, positive(2000)),
    ]
