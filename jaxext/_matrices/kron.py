"""The Kronecker product."""

import jax.numpy as jnp
import numpy as np

from jaxext._arguments.arrays import on_whole_arrays
from jaxext._core.shapes import check_limit
from jaxext._matrices.arithmetic import is_known
from jaxext._matrices.elementwise import products
from jaxext._matrices.sparse import SparseMatrix, as_matrix, sparse_matrix
from jaxext._product.arguments import MAX_PRODUCT_SIZE
from jaxext._types import Array


def kron(a: object, b: object) -> SparseMatrix:
    """As `scipy.sparse.kron`: the matrix whose block `(i, j)` is `a[i, j] * b`.

    Args:
        a, b: matrices, in any form that `sparse_matrix` takes with no shape. They may be traced.

    >>> jaxext.kron([[0, 1], [2, 0]], [[1, 10]]).todense().tolist()
    [[0, 0, 1, 10], [2, 20, 0, 0]]
    """
    left, right = as_matrix(a)._entries, as_matrix(b)._entries
    shape = left.shape[0] * right.shape[0], left.shape[1] * right.shape[1]
    counts = left.data.shape[0], right.data.shape[0]
    for size in (*shape, counts[0] * counts[1]):
        check_limit("kron", size, MAX_PRODUCT_SIZE, "rows, columns or entries")
    xp = np if is_known(left, right) else jnp

    def paired(*indices: Array) -> list[Array]:
        """For each pair of entries, their numbers, and the row and column of their product."""
        i, j, rows, cols = map(xp.asarray, indices)
        is_entry = (i < left.shape[0])[:, None] & (rows < right.shape[0])[None]
        numbers = [xp.arange(count, dtype=np.int32) for count in counts]
        found = [numbers[0][:, None], numbers[1][None]]
        found += [
            i[:, None] * right.shape[0] + rows[None],
            j[:, None] * right.shape[1] + cols[None],
        ]
        return [xp.where(is_entry, x, -1).ravel() for x in found]

    indices = *left[1:3], *right[1:3]
    of_a, of_b, *places = paired(*indices) if xp is np else on_whole_arrays(paired, *indices)
    return sparse_matrix((products(left.data, of_a, right.data, of_b), places), shape, padded=True)
