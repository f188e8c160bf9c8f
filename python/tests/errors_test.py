"""Failures become exceptions that name the user's line, and leave the process usable."""

import inspect
import signal
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax_test_support import environment, output_of, per_device


def place_of(function, text):
    lines, first = inspect.getsourcelines(function)
    (line,) = (first + index for index, source in enumerate(lines) if text in source)
    return f"errors_test.py:{line}"


def assert_usable():
    np.testing.assert_array_equal(per_device(lambda x: x + lax.psum(x, "i"))(np.ones(8)), [9] * 8)


def test_a_deadlock_names_the_collective():
    def diverge(x):
        def join(x):
            return x + lax.psum(x, "i")

        return lax.cond(lax.axis_index("i") < 3, join, jnp.negative, x)

    message = rf"(?is)deadlock.*{place_of(diverge, 'psum')}"
    with pytest.raises(jax.errors.JaxRuntimeError, match=message):
        per_device(diverge)(np.ones(8)).block_until_ready()
    assert_usable()


def test_an_unknown_custom_call_names_its_line():
    def function(x):
        return jax.ffi.ffi_call("no_such_kernel", x)(x)

    with pytest.raises(jax.errors.JaxRuntimeError) as error:
        jax.jit(function)(np.ones(3, np.float32))
    assert "no_such_kernel" in str(error.value)
    assert place_of(function, "ffi_call") in str(error.value)
    assert_usable()


def test_running_out_of_memory():
    with pytest.raises(jax.errors.JaxRuntimeError, match="RESOURCE_EXHAUSTED"):
        jnp.ones((2**20, 2**20, 2**4)).block_until_ready()
    assert_usable()


ENDLESS = """
import time, jax, jax.numpy as jnp

def endless(x):
    return jax.lax.while_loop(lambda x: x.sum() < 1e9, jnp.sin, x)

try:
    result = jax.jit(endless)(jnp.ones(4))
    print("started", flush=True)
    result.block_until_ready()
except KeyboardInterrupt:
    time.sleep(3)
try:
    print("still running", not result.is_ready(), flush=True)
    jnp.arange(4).block_until_ready()
    time.sleep(60)  # The wait may end by the cancellation, before Python has seen the signal.
except KeyboardInterrupt:
    print("interrupted", jnp.arange(4).sum())
"""


def test_only_a_second_ctrl_c_ends_an_endless_loop():
    # A shell's background job starts with the signal ignored.
    listen = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    with subprocess.Popen(
        [sys.executable, "-c", listen + ENDLESS],
        env=environment(JAX_PLATFORMS="thunkrt"),
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            assert process.stdout.readline() == "started\n"
            process.send_signal(signal.SIGINT)
            assert process.stdout.readline() == "still running True\n"
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[0] == "interrupted 6\n"
        finally:
            process.kill()


def test_running_out_of_working_memory():
    code = """
        import resource
        import jax, jax.numpy as jnp

        def with_limit(room, action):
            with open("/proc/self/statm") as sizes:
                used = int(sizes.read().split()[0]) * resource.getpagesize()
            old = resource.getrlimit(resource.RLIMIT_AS)
            resource.setrlimit(resource.RLIMIT_AS, (used + room, old[1]))
            try:
                jax.block_until_ready(action())
            except jax.errors.JaxRuntimeError as error:
                print("RESOURCE_EXHAUSTED" in str(error) and "working memory" in str(error))
            resource.setrlimit(resource.RLIMIT_AS, old)

        # The rows go to different threads, and each needs 128 MiB.
        x = jnp.zeros((2, 1 << 24)).at[:, 5].set(1)
        best = jax.jit(lambda x: jax.lax.top_k(x, 1)[1])
        for rows in jax.block_until_ready((x, x[:1])):
            compiled = best.lower(rows).compile()
            with_limit(32 << 20, lambda: compiled(rows))
            print(compiled(rows).tolist())
    """
    assert output_of(code, JAX_PLATFORMS="thunkrt").split("\n") == [
        "True",
        "[[5], [5]]",
        "True",
        "[[5]]",
    ]
