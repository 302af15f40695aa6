"""Times what `python -m jaxext bench` does not: traces, eager calls, fusion, and scaling."""

import ctypes
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from race import alternate, scaled

import jaxext
from jaxext._tools.timing import cores

jax.config.update("jax_enable_x64", True)
random = np.random.default_rng(0)


def waiting(function: Callable[..., jax.Array], *args: Any) -> Callable[[], Any]:
    return lambda: function(*args).block_until_ready()


def peak_growth(call: Callable[[], Any]) -> int:
    """The most that resident memory rises by during a call, in bytes. Linux only."""

    def peak() -> int:
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = peak()
    call()
    return peak() - before


def report(name: str, theirs: Any, ours: Any, *args: Any, jit: bool = True) -> None:
    functions = [jax.jit(f) if jit else f for f in (theirs, ours)]
    np.testing.assert_allclose(functions[1](*args), functions[0](*args), rtol=1e-4)
    timings = alternate({str(i): waiting(f, *args) for i, f in enumerate(functions)}, 1)
    slow, fast = (1e3 * timing.median for timing in timings.values())
    print(f"| {name} | {slow:.3g} | {fast:.3g} | {slow / fast:.2f}x |", flush=True)


print("| function | JAX, ms | jaxext, ms | ratio |\n|---|---|---|---|")
QUBITS, SIDE, TERMS = scaled(12), scaled(2048), scaled(2**20, 256)
SEGMENTS = TERMS // 64
rho = jnp.asarray(random.random((2**QUBITS, 2**QUBITS)) + 1j)
report("`trace`, 12 qubits", jnp.trace, jaxext.trace, rho)
for kept in (1, 6):
    report(
        f"`partial_trace` to {kept} of 12 qubits, against `einsum`",
        lambda rho, k=2**kept: jnp.einsum("aibi->ab", rho.reshape(k, len(rho) // k, k, -1)),
        lambda rho, kept=kept: jaxext.partial_trace(rho, [2] * QUBITS, range(kept)),
        rho,
    )
report(
    "eager `take`, tiny", jnp.take, jaxext.take, jnp.ones(64), jnp.arange(256) % 64, 0, jit=False
)
matrix = jnp.asarray(random.random((SIDE, SIDE), np.float32))
for axis in (None, 0, 1):
    functions = [functools.partial(library.max, axis=axis) for library in (jnp, jaxext)]
    report(f"`max` of 2048 x 2048, axis {axis}", functions[0], functions[1], matrix)
factors = jnp.asarray(1 + 1e-3 * random.normal(size=TERMS), complex)
ids = jnp.asarray(random.integers(SEGMENTS, size=TERMS, dtype=np.int32))
report(
    "`segment_prod`, 2^20 complex128 in 2^14",
    lambda x, ids: jax.ops.segment_prod(x, ids, SEGMENTS),
    lambda x, ids: jaxext.segment_prod(x, ids, SEGMENTS),
    factors,
    ids,
)


def in_two_passes(x: jax.Array, ids: jax.Array) -> jax.Array:
    wins = x == jax.ops.segment_max(x, ids, SEGMENTS)[ids]
    return jax.ops.segment_min(
        jnp.where(wins, jnp.arange(len(x), dtype=np.int32), len(x)), ids, SEGMENTS
    )


report(
    "`segment_argmax`, 2^20 float32 in 2^14, against two passes",
    in_two_passes,
    lambda x, ids: jaxext.segment_argmax(x, ids, SEGMENTS),
    factors.real.astype(np.float32),
    ids,
)
for n, m, inner in [(100, 2**21, 1), (2**16, 2**17, 16), (2**12, 2**13, 256)]:
    report(
        f"`2 * take(x, i, 0)`, {m} rows of {inner} float32",
        lambda x, i: 2 * jnp.take(x, i, 0),
        lambda x, i: 2 * jaxext.take(x, i, 0),
        jnp.ones((n, inner), np.float32),
        jnp.asarray(random.integers(n, size=scaled(m), dtype=np.int32)),
    )

print("\n| n, m, inner | time for 10 m | extra memory, MB | bound, MB |\n|---|---|---|---|")
for n, m, inner in [(1024, 2**22, 1), (1, 2**22, 1), (2**22, 2**22, 1), (20000, 2**16, 64)]:
    calls = {}
    for count in (scaled(m), 10 * scaled(m)):
        indices = jnp.asarray(random.integers(n, size=count, dtype=np.int32))
        operand, updates = jnp.ones((n, inner), complex), jnp.ones((count, inner), complex)
        calls[str(count)] = waiting(jaxext.scatter_add, operand, indices, updates)
    few, many = alternate(calls, 1).values()
    extra = max(peak_growth(calls[str(count)]) - operand.nbytes, 0)
    bound = 3 * (2 * operand.nbytes + updates.nbytes + indices.nbytes) + cores() * 2**18
    growth = many.median / few.median
    print(f"| {n}, {m}, {inner} | {growth:.1f}x | {extra / 1e6:.0f} | {bound / 1e6:.0f} |")
