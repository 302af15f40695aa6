"""A linear solve with Lineax, differentiated by the matrix's data. Needs `pip install lineax`."""

import jax
import jax.numpy as jnp
import lineax
from spins import SITES, X, Y, Z, assert_slope, on_sites

import jaxext

h = on_sites(Z, Z) + on_sites(Y, X)
# The resolvent at a complex energy, which is not Hermitian.
a = (2 + 8j) * jaxext.sparse_matrix(jnp.eye(2**SITES)) - h
source = jnp.ones(2**SITES, complex)


def response(data: jax.Array) -> jax.Array:
    # The matrix is a pytree, so Lineax sees its data, and differentiates the solution implicitly.
    operator = lineax.FunctionLinearOperator(a.with_data(data), source)
    solution = lineax.linear_solve(operator, source, lineax.GMRES(1e-12, 1e-12)).value
    return jnp.linalg.norm(solution)


if __name__ == "__main__":
    assert_slope(jax.jit(response), a.data)
