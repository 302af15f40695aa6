"""Sparse matrices, as users hold them."""

import numbers
import operator
from types import EllipsisType, ModuleType
from typing import Any, NamedTuple, TypeAlias

import jax.numpy as jnp
import numpy as np

from jaxext._arguments.arrays import as_array, as_size
from jaxext._arguments.indices import at_least_32_bits, check_integers, fit_indices, read_indices
from jaxext._core.index_rules import WRAP_THEN_DROP
from jaxext._lookup.plans import IndicesLike, Plan, is_readable
from jaxext._product.arguments import MAX_PRODUCT_SIZE, check_entries
from jaxext._types import Array, ArrayLike, Shape

_FORMS = (
    "one of SciPy's or JAX's sparse matrices, a dense array, or with a shape "
    "(data, (rows, cols)) or (data, indices, indptr)"
)
# The data, rows and columns, and the shape if the source has one.
_Parts: TypeAlias = tuple[ArrayLike, IndicesLike, IndicesLike, Shape | None]


class Triplets(NamedTuple):
    data: Array
    rows: Array
    cols: Array
    shape: tuple[int, int]


def as_triplets(matrix: object, shape: Shape | None, padded: bool) -> Triplets:
    """In the order of its own data. An index that is still out of range is padding."""
    given = None if shape is None else _as_shape(shape)
    data, *given_indices, own_shape = _taken_apart(matrix, given)
    shape = _needed(given) if own_shape is None else _as_shape(own_shape)
    if given not in (None, shape):
        raise ValueError(f"shape is {given}, but the matrix has shape {shape}")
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


def _as_shape(shape: Shape) -> tuple[int, int]:
    if not hasattr(shape, "__len__") or len(shape) != 2:
        raise ValueError(f"a sparse matrix has two axes, but the shape is {shape}")
    return as_size(shape[0], "shape"), as_size(shape[1], "shape")


def _needed(shape: tuple[int, int] | None) -> tuple[int, int]:
    if shape is None:
        raise TypeError("a tuple of arrays needs a shape: sparse_matrix(arrays, (height, width))")
    return shape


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


def _taken_apart(matrix: Any, shape: tuple[int, int] | None) -> _Parts:
    match matrix:
        case (data, (rows, cols)) if not isinstance(rows, numbers.Number | np.generic):
            return data, rows, cols, None
        case tuple((data, cols, starts)):
            m = (data := as_array(data, "data")).size
            starts = _checked_starts(starts, m, _needed(shape))
            return data, rows_from_starts(starts, m), cols, None
    if hasattr(matrix, "tocoo"):
        coo = matrix.tocoo(copy=False)
        return coo.data, coo.row, coo.col, coo.shape
    if all(hasattr(matrix, name) for name in Triplets._fields):
        return operator.attrgetter(*Triplets._fields)(matrix)
    if hasattr(type(matrix), "_entries"):  # A weighted sum of ours.
        return operator.attrgetter("_entries")(matrix)
    if hasattr(matrix, "nse"):
        return _of_jax(matrix)
    if isinstance(matrix, list) or hasattr(matrix, "__array__"):
        return _of_dense(as_array(matrix, "a"))
    raise TypeError(f"sparse_matrix takes {_FORMS}, but got {type(matrix).__name__}")


def _of_dense(dense: Array) -> _Parts:
    shape = _as_shape(dense.shape)
    if not is_readable(dense):
        raise TypeError(
            "which elements of a traced array are zero is not known. Convert it outside jit and "
            "grad, and trace its data through with_data."
        )
    dense = np.asarray(dense)
    rows, cols = np.nonzero(dense)
    return dense[rows, cols], rows, cols, shape


def _of_jax(matrix: Any) -> _Parts:
    """JAX's sparse arrays count a negative index from the end."""
    from jax.experimental import sparse  # This takes a while, so it waits until it is needed.

    if isinstance(matrix, sparse.CSC):
        data, cols, rows, _ = _of_jax(matrix.T)
        return data, rows, cols, matrix.shape
    if hasattr(matrix, "n_batch") and (matrix.n_batch, matrix.n_sparse, matrix.n_dense) != (
        0,
        2,
        0,
    ):
        raise ValueError(
            f"a {type(matrix).__name__} must have two sparse axes and no others, but has "
            f"n_batch={matrix.n_batch}, n_sparse={matrix.n_sparse} and n_dense={matrix.n_dense}"
        )

    def wrapped(indices: Array, axis: int, column: int | EllipsisType = ...) -> Array:
        xp: ModuleType = np if is_readable(indices) else jnp
        indices = at_least_32_bits(xp.asarray(indices))[:, column]
        return WRAP_THEN_DROP.write.bins(indices, matrix.shape[axis], xp)

    if isinstance(matrix, sparse.COO):
        rows, cols = wrapped(matrix.row, 0), wrapped(matrix.col, 1)
    elif isinstance(matrix, sparse.BCOO):
        rows, cols = wrapped(matrix.indices, 0, 0), wrapped(matrix.indices, 1, 1)
    else:
        rows, cols = rows_from_starts(matrix.indptr, matrix.nse), wrapped(matrix.indices, 1)
    return matrix.data, rows, cols, matrix.shape


def _checked_starts(given: IndicesLike, m: int, shape: Shape) -> Array:
    starts = read_indices(given, "indptr")
    check_integers(starts, "indptr")
    if starts.shape != (shape[0] + 1,):
        raise ValueError(
            f"indptr must have shape ({shape[0] + 1},), one more than the rows, "
            f"but has {starts.shape}. For a CSC matrix, swap the shape and take .T"
        )
    if is_readable(starts):
        starts = np.asarray(starts)
        if starts[0] != 0 or starts[-1] != m or (starts[1:] < starts[:-1]).any():
            raise ValueError(f"indptr must ascend from 0 to the number of entries, {m}: {starts}")
    return starts


def rows_from_starts(starts: Array, m: int) -> Array:
    """Entries after the last row's get a row that is out of range."""
    if not is_readable(starts):
        return jnp.searchsorted(starts[1:], jnp.arange(m), side="right")
    ends = np.maximum.accumulate(np.clip(np.asarray(starts, np.int64)[1:], 0, m))
    return np.arange(len(starts), dtype=np.int32).repeat(np.diff(ends, prepend=0, append=m))
