"""Sparse matrices, as users hold them."""

from types import ModuleType
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxext._arguments.arrays import as_array, as_size
from jaxext._arguments.indices import at_least_32_bits, check_integers, fit_indices, read_indices
from jaxext._core.index_rules import WRAP_THEN_DROP
from jaxext._lookup.plans import IndicesLike, Plan, is_readable
from jaxext._product.arguments import MAX_PRODUCT_SIZE, check_entries
from jaxext._types import Array, ArrayLike, Shape

_FORMS = "a SciPy sparse matrix, a BCOO, a BCSR, or (data, (rows, cols)) and a shape"


class Triplets(NamedTuple):
    data: Array
    rows: Array
    cols: Array
    shape: tuple[int, int]


def as_triplets(matrix: object, shape: Shape | None, padded: bool) -> Triplets:
    """In the order of its own data. An index that is still out of range is padding."""
    data, *given_indices, own_shape = _taken_apart(matrix)
    given = own_shape if shape is None else shape
    if given is None:
        raise TypeError("(data, (rows, cols)) needs a shape: sparse_matrix(triplets, (rows, cols))")
    if not hasattr(given, "__len__") or len(given) != 2:
        raise ValueError(f"a sparse matrix has two axes, but the shape is {given}")
    shape = as_size(given[0], "shape"), as_size(given[1], "shape")
    if own_shape is not None and shape != tuple(own_shape):
        raise ValueError(f"shape is {shape}, but the matrix has shape {own_shape}")
    data = as_array(data, "data")
    # The other forms have checked their indices, or pad by rules of their own.
    must_be_inside = own_shape is None and not padded
    rows, cols = (
        _as_indices(indices, n, name, must_be_inside)
        for indices, n, name in zip(given_indices, shape, ("rows", "cols"), strict=True)
    )
    check_entries(rows, cols)
    if data.shape != rows.shape:
        raise ValueError(f"data must have shape {rows.shape}, as rows do, but has {data.shape}")
    if any(isinstance(size, int) and size > MAX_PRODUCT_SIZE for size in (*shape, *rows.shape)):
        raise ValueError(
            f"a sparse matrix has at most {MAX_PRODUCT_SIZE} rows, columns and entries"
        )
    return Triplets(data, rows, cols, shape)


def _as_indices(indices: IndicesLike, n: int, name: str, must_be_inside: bool) -> Array:
    given = read_indices(indices.indices if isinstance(indices, Plan) else indices, name)
    indices = fit_indices(given, n, name)
    check_integers(indices, name)
    if must_be_inside and is_readable(given) and isinstance(n, int):
        given = np.ravel(np.asarray(given))
        if (outside := np.flatnonzero((given < 0) | (given >= n))).size:
            raise ValueError(
                f"entry {outside[0]} is out of range: {name}[{outside[0]}] is {given[outside[0]]}, "
                f"which is not in [0, {n}). Indices count from 0. If such entries are padding, "
                "to be left out, pass padded=True."
            )
    return indices


def _taken_apart(matrix: Any) -> tuple[ArrayLike, IndicesLike, IndicesLike, Shape | None]:
    match matrix:
        case (data, (rows, cols)):
            return data, rows, cols, None
    if hasattr(matrix, "tocoo"):
        coo = matrix.tocoo()
        return coo.data, coo.row, coo.col, coo.shape
    if all(hasattr(matrix, name) for name in Triplets._fields):
        return matrix.data, matrix.rows, matrix.cols, matrix.shape
    if not hasattr(matrix, "n_sparse"):
        raise TypeError(f"sparse_matrix takes {_FORMS}, but got {type(matrix).__name__}")
    if (matrix.n_batch, matrix.n_sparse, matrix.n_dense) != (0, 2, 0):
        raise ValueError(
            f"a {type(matrix).__name__} must have two sparse axes and no others, but has "
            f"n_batch={matrix.n_batch}, n_sparse={matrix.n_sparse} and n_dense={matrix.n_dense}"
        )
    xp: ModuleType = np if is_readable(matrix.indices) else jnp
    indices = at_least_32_bits(xp.asarray(matrix.indices))
    height, width = matrix.shape
    if hasattr(matrix, "indptr"):
        rows, cols = _rows_from_starts(matrix.indptr, matrix.nse), indices
    else:
        rows, cols = WRAP_THEN_DROP.write.bins(indices[:, 0], height, xp), indices[:, 1]
    # JAX's sparse arrays count a negative index from the end.
    return matrix.data, rows, WRAP_THEN_DROP.write.bins(cols, width, xp), matrix.shape


def _rows_from_starts(starts: Array, m: int) -> Array:
    """Entries after the last row's get a row that is out of range."""
    xp: ModuleType = np if is_readable(starts) else jnp
    return xp.searchsorted(xp.asarray(starts)[1:], xp.arange(m), side="right")
