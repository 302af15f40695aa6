"""Times what `python -m jaxext bench` does not: traces, eager calls, fusion, and scaling."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxext
from jaxext._tools.timing import compare

jax.config.update("jax_enable_x64", True)
random = np.random.default_rng(0)


def waiting(function: Callable[..., jax.Array], *args: Any) -> Callable[[], Any]:
    return lambda: function(*args).block_until_ready()


def report(name: str, theirs: Any, ours: Any, *args: Any, jit: bool = True) -> None:
    functions = [jax.jit(f) if jit else f for f in (theirs, ours)]
    np.testing.assert_allclose(functions[1](*args), functions[0](*args), rtol=1e-4)
    timings = compare({str(i): waiting(f, *args) for i, f in enumerate(functions)}, 1)
    slow, fast = (1e3 * timing.median for timing in timings.values())
    print(f"| {name} | {slow:.3g} | {fast:.3g} | {slow / fast:.3g}x |", flush=True)


print("| function | JAX, ms | jaxext, ms | ratio |\n|---|---|---|---|")
rho = jnp.asarray(random.random((4096, 4096)) + 1j)
report("`trace`, 12 qubits", jnp.trace, jaxext.trace, rho)
for kept in (1, 6):
    report(
        f"`partial_trace` to {kept} of 12 qubits, against `einsum`",
        lambda rho, k=2**kept: jnp.einsum("aibi->ab", rho.reshape(k, 4096 // k, k, -1)),
        lambda rho, kept=kept: jaxext.partial_trace(rho, [2] * 12, range(kept)),
        rho,
    )
report(
    "eager `take`, tiny", jnp.take, jaxext.take, jnp.ones(64), jnp.arange(256) % 64, 0, jit=False
)
matrix = jnp.asarray(random.random((2048, 2048), np.float32))
report("`max` of 2048 x 2048", jnp.max, jaxext.max, matrix)
for n, m, inner in [(100, 2**20, 1), (20000, 2**15, 64)]:
    report(
        f"`(take(x, i, 0) * 2).sum(1)`, {m} rows of {inner}",
        lambda x, i: (jnp.take(x, i, 0) * 2).sum(1),
        lambda x, i: (jaxext.take(x, i, 0) * 2).sum(1),
        jnp.ones((n, inner), np.float32),
        jnp.asarray(random.integers(n, size=m)),
    )

print("\n| scatter-add, complex128 | time for ten times the updates |\n|---|---|")
for n, m, inner in [(1024, 2**22, 1), (1, 2**22, 1), (2**22, 2**22, 1), (20000, 2**16, 64)]:
    calls = {}
    for count in (m, 10 * m):
        arrays = (
            jnp.ones((n, inner), complex),
            jnp.asarray(random.integers(n, size=count, dtype=np.int32)),
        )
        calls[str(count)] = waiting(jaxext.scatter_add, *arrays, jnp.ones((count, inner), complex))
    few, many = compare(calls, 1).values()
    print(f"| n = {n}, m = {m}, inner = {inner} | {many.median / few.median:.1f}x |", flush=True)
