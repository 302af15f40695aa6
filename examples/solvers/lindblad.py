"""The gradient of a Lindblad equation's solution, with Diffrax. Needs `pip install diffrax`.

The whole right side is one matrix, the superoperator, which acts on the flattened density matrix.
A step is then one product, where a term for each operator would make dozens.
"""

from typing import Any

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from spins import SITES, X, Z, assert_slope, on_site, on_sites

import jaxext

N = 2**SITES
HAMILTONIANS = [on_sites(Z, Z), on_sites(X)]
JUMPS = [on_site(np.array([[0, 0], [1.0, 0]]), site) for site in range(SITES)]


def between(left: Any, right: Any) -> jaxext.SparseMatrix:
    """Takes `rho.ravel()` to `(left @ rho @ right).ravel()`."""
    return jaxext.kron(left, right.T)


def superoperator() -> jaxext.SparseTerms:
    """Its coefficients are those of the Hamiltonians, and then the rate of decay."""
    one = np.eye(N)
    commutators = [-1j * (between(h, one) - between(one, h)) for h in HAMILTONIANS]
    jumps, decays = sum(between(j, j.H) for j in JUMPS), sum(j.H @ j for j in JUMPS)
    return jaxext.sparse_terms(
        [*commutators, jumps - (between(decays, one) + between(one, decays)) / 2]
    )


def survival(c: jax.Array, operators: Any, times: Any = lambda a, c, rho: a(c) @ rho) -> jax.Array:
    """The chance that all spins are still up."""
    term = diffrax.ODETerm(lambda t, rho, c: times(operators, c, rho))
    start = jnp.zeros(N * N, complex).at[0].set(1)
    return (
        diffrax.diffeqsolve(term, diffrax.Tsit5(), 0, 0.5, 0.05, start, c, max_steps=16)
        .ys[0, 0]
        .real
    )


if __name__ == "__main__":
    terms = superoperator()
    assert_slope(jax.jit(lambda c: survival(c, terms)), jnp.array([1.0, 0.7, 0.2]))
