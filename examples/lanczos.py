"""The ground state of a Heisenberg ring by Lanczos, and its energy's derivative by a coupling.

An argument sets the number of sites, 20 by default.
"""

import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse.linalg
from jax import lax
from jax.experimental import sparse
from timing import run_and_report

import jaxext

jax.config.update("jax_enable_x64", True)
STEPS = 80


def hamiltonian(sites: int) -> list[Any]:
    """Its spin flips and its diagonal, on the states with as many spins up as down."""
    everything = np.arange(2**sites)
    states = everything[np.bitwise_count(everything) == sites // 2]
    rows, cols, diagonal = [], [], np.zeros(len(states))
    for site in range(sites):
        bond = 1 << site | 1 << (site + 1) % sites
        opposed = np.bitwise_count(states & bond) == 1
        diagonal += np.where(opposed, -1 / 4, 1 / 4)
        rows.append(np.flatnonzero(opposed))
        cols.append(np.searchsorted(states, states[opposed] ^ bond))
    where = np.concatenate(rows), np.concatenate(cols)
    flips = scipy.sparse.csr_array((np.full(len(where[0]), 1 / 2), where))
    return [flips, scipy.sparse.diags_array(diagonal, format="csr")]


def ground_state(h: Any, start: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Runs the recurrence twice, the second time to sum the state, so that no basis is stored."""

    def step(carry: Any, share: jax.Array) -> tuple[Any, Any]:
        previous, v, beta, state = carry
        w = h @ v - beta * previous
        alpha = (v * w).sum()
        w -= alpha * v
        beta = jnp.linalg.norm(w)
        return (v, w / beta, beta, state + share * v), (alpha, beta)

    first = 0 * start, start / jnp.linalg.norm(start), 0.0, 0 * start
    _, (alphas, betas) = lax.scan(step, first, jnp.zeros(STEPS))
    beside = jnp.diag(betas[:-1], 1)
    energies, vectors = jnp.linalg.eigh(jnp.diag(alphas) + beside + beside.T)
    state = lax.scan(step, first, vectors[:, 0])[0][3]
    return energies[0], state / jnp.linalg.norm(state)


def main(sites: int) -> None:
    parts = hamiltonian(sites)
    csr, terms = parts[0] + parts[1], jaxext.sparse_terms(parts)
    start = jax.random.normal(jax.random.key(0), csr.shape[:1])
    print(f"{sites} sites: {terms.shape[0]} states, {terms.nnz} entries")

    def with_coupling(jz: Any) -> jaxext.WeightedTerms:
        return terms(jnp.array([1, jz]))

    run_and_report("BCSR", ground_state, sparse.BCSR.from_scipy_sparse(csr), start)
    energy, state = run_and_report("jaxext", ground_state, with_coupling(1.0), start)
    exact = scipy.sparse.linalg.eigsh(csr, 1, which="SA", tol=1e-10)[0][0]
    print(f"the energy is {energy:.10f}, and by eigsh {exact:.10f}")
    assert abs(energy - exact) < 1e-8

    # By Hellmann and Feynman, the state may be held fixed.
    slope = jax.grad(lambda jz: state @ (with_coupling(jz) @ state))(1.0)
    above, below = (jax.jit(ground_state)(with_coupling(1 + d), start)[0] for d in (1e-4, -1e-4))
    print(f"dE/dJz is {slope:.7f}, and by finite differences {(above - below) / 2e-4:.7f}")
    assert abs(slope - (above - below) / 2e-4) < 1e-5


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
