"""What docs/products.md says to write for Lineax and Flax."""

import jax
import lineax
import numpy as np
from flax.serialization import from_bytes, to_bytes
from support import assert_close, assert_same

import jaxext

DENSE = np.diag(np.arange(4.0, 10)) + 1j * np.eye(6, k=1)
B = np.arange(6) + 1j


def test_lineax_solves_with_it_and_differentiates_the_solution():
    def by_lineax(a):
        operator = lineax.FunctionLinearOperator(a, jax.ShapeDtypeStruct(a.shape[1:], a.dtype))
        return lineax.linear_solve(operator, B, lineax.GMRES(1e-12, 1e-12)).value

    def norm_and_slope(solve, a):
        return jax.jit(jax.value_and_grad(lambda c: (abs(solve(c * a + a.T)) ** 2).sum()))(2.0)

    assert_close(
        norm_and_slope(by_lineax, jaxext.sparse_matrix(DENSE)),
        norm_and_slope(lambda a: jax.numpy.linalg.solve(a, B), DENSE),
    )


def test_flax_saves_and_restores_it():
    stored = to_bytes(jax.tree.leaves(jaxext.sparse_matrix(DENSE)))
    leaves, tree = jax.tree.flatten(jaxext.sparse_matrix(DENSE.T.real + np.eye(6, k=-1)))
    restored = tree.unflatten(from_bytes(leaves, stored))
    assert_same((restored @ B, (2 * restored).H.todense()), (DENSE @ B, 2 * DENSE.conj().T))
