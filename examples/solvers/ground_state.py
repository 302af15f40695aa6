"""The derivative of an observable in a ground state, by implicit differentiation.

SciPy finds the state. Its derivative solves a linear system, so no step of the search is stored or
differentiated. The ground state must not be degenerate. SciPy cannot run under `jit`.
Needs `pip install lineax`.
"""

import jax
import jax.numpy as jnp
import lineax
import numpy as np
import scipy.sparse.linalg
from spins import SITES, X, Y, Z, assert_slope, on_sites

import jaxext

terms = jaxext.sparse_terms([on_sites(Z, Z), on_sites(X), on_sites(Y, Z)])
magnetisation = on_sites(X) / SITES


@jax.custom_jvp
def ground_state(c: jax.Array) -> jax.Array:
    states = scipy.sparse.linalg.eigsh(terms(c), 1, which="SA", v0=np.ones(2**SITES))[1]
    return jnp.asarray(states[:, 0])


@ground_state.defjvp
def _(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[jax.Array, jax.Array]:
    h, state = terms(*primals), ground_state(*primals)
    energy = jnp.vdot(state, h @ state).real

    def shifted(x: jax.Array) -> jax.Array:
        """H - E, with a 1 in place of its eigenvalue 0, which makes it positive definite."""
        return h.multiply_add(x, x, 1, -energy) + state * jnp.vdot(state, x)

    moved = terms(*tangents) @ state
    moved -= state * jnp.vdot(state, moved)
    operator = lineax.FunctionLinearOperator(shifted, state, lineax.positive_semidefinite_tag)
    return state, -lineax.linear_solve(operator, moved, lineax.CG(1e-10, 1e-10), throw=False).value


def observable(c: jax.Array) -> jax.Array:
    state = ground_state(c)
    return jnp.vdot(state, magnetisation @ state).real


if __name__ == "__main__":
    assert_slope(observable, jnp.array([-1.0, -1.3, 0.4]))
