"""A gradient through a long evolution, in memory that does not grow with its steps.

Diffrax keeps a fixed number of states, and works out the others again on the way back. The gradient
is exact for the steps that were taken. Needs `pip install diffrax`.
"""

from functools import partial

import diffrax
import jax
import jax.numpy as jnp
from spins import SITES, X, Z, assert_slope, on_sites

import jaxext

terms = jaxext.sparse_terms([on_sites(Z, Z), on_sites(X)])


def echo(drive: jax.Array, steps: int) -> jax.Array:
    """The chance of finding the first state again, after a field that oscillates."""

    def change(t: jax.Array, state: jax.Array, drive: jax.Array) -> jax.Array:
        return terms(-1j * jnp.array([1, drive[0] * jnp.cos(drive[1] * t)])) @ state

    start = jnp.zeros(2**SITES, complex).at[0].set(1)
    adjoint = diffrax.RecursiveCheckpointAdjoint(checkpoints=16)
    problem = diffrax.ODETerm(change), diffrax.Tsit5(), 0, 0.02 * steps, 0.02, start, drive
    final = diffrax.diffeqsolve(*problem, adjoint=adjoint, max_steps=steps + 1).ys[0]
    return abs(final[0]) ** 2


if __name__ == "__main__":
    drive = jnp.array([0.6, 2.0])
    assert_slope(jax.jit(partial(echo, steps=500)), drive)
    programs = (jax.jit(jax.grad(partial(echo, steps=n))).lower(drive) for n in (500, 50000))
    short, long = (x.compile().memory_analysis().temp_size_in_bytes for x in programs)
    print(f"temporaries: {short} bytes for 500 steps, and {long} for 50000")
    assert long < 1.1 * short
