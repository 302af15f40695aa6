"""Sums and products of two matrices, element by element. SciPy pairs their entries."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxext._arguments.arrays import on_whole_arrays
from jaxext._core.dtypes import summing_dtype
from jaxext._lookup.api import take
from jaxext._matrices.compress import pattern_by_row
from jaxext._matrices.formats import Triplets, rows_from_starts
from jaxext._matrices.product import Rows
from jaxext._product.api import sampled_dot
from jaxext._product.places import Pattern
from jaxext._types import Array


def products(a: Array, of_a: Array, b: Array, of_b: Array) -> jax.Array:
    """`a[of_a] * b[of_b]` with the kernels' rounding, and 0 where an index is out of range."""
    if any(jnp.issubdtype(x.dtype, jnp.inexact) for x in (a, b)):
        return sampled_dot(a, of_a, b, of_b)
    return take(a, of_a, fill_value=0) * take(b, of_b, fill_value=0)


def times_dense(a: Triplets, b: Array) -> jax.Array:
    """The values of `a`, each times its element of an array that broadcasts to the shape."""
    height, width = (1, 1, *b.shape)[-2:]
    if b.ndim > 2 or height not in (1, a.shape[0]) or width not in (1, a.shape[1]):
        raise ValueError(f"b must broadcast to the matrix's shape, {a.shape}, but has {b.shape}")
    flat = a.rows * (width * (height != 1)) + a.cols * int(width != 1)
    flat = jnp.where(a.rows < a.shape[0], flat, -1)
    return products(a.data, jnp.arange(flat.shape[0]), on_whole_arrays(jnp.ravel, b), flat)


def matches(a: Triplets, b: Triplets) -> tuple[np.ndarray, np.ndarray]:
    """The entries of `a` and of `b` that share a place. `b` is sorted, with no duplicates."""
    ours, theirs = (
        np.asarray(x.rows, np.int64) * (x.shape[1] + 1) + np.asarray(x.cols) for x in (a, b)
    )
    found = np.searchsorted(theirs, ours)
    (kept,) = np.nonzero(np.append(theirs, -1)[found] == ours)
    return kept, found[kept]


def added_on_host(a: Rows, b: Rows) -> tuple[np.ndarray, Pattern | None] | None:
    """The values and pattern of the sum, or None for a pattern that is that of `a`.

    It gives None unless the columns of each row ascend, with no duplicates.
    """
    is_same = a.positions is None and a.starts[-1] == len(a.cols)
    is_same = is_same and np.array_equal(a.starts, b.starts) and np.array_equal(a.cols, b.cols)
    numbered = [_numbered(each, shift) for each, shift in [(a, 0), (b, 32)][: 2 - is_same]]
    if not all(each.has_canonical_format for each in numbered):
        return None
    dtype, pattern = jnp.result_type(a.values, b.values), None
    terms = [x.in_order(x.values).astype(dtype, copy=False) for x in (a, b)]
    if not is_same:
        both = numbered[0] + numbered[1]
        numbers = both.data & 0xFFFFFFFF, both.data >> 32
        terms = [np.append(np.zeros(1, dtype), x)[i] for x, i in zip(terms, numbers, strict=True)]
        cols = both.indices.astype(np.int32, copy=False)
        pattern = pattern_by_row(
            rows_from_starts(both.indptr, len(cols)), cols, both.indptr, a.width
        )
    with np.errstate(all="ignore"):
        sums = np.add(*terms, dtype=summing_dtype(dtype))
        sums += np.zeros((), sums.dtype)  # A sum starts from +0, so it is never -0.
        return sums.astype(dtype, copy=False), pattern


def _numbered(a: Rows, shift: int) -> Any:
    """A SciPy matrix whose values count its entries from 1, in the bits from `shift` on."""
    import scipy.sparse  # This takes a while, so it waits until it is needed.

    count = int(a.starts[-1])
    numbers = np.arange(1 << shift, count + 1 << shift, 1 << shift, dtype=np.int64)
    arrays = numbers, a.cols[:count], a.starts.astype(np.int32)
    return scipy.sparse.csr_array(arrays, (len(a.starts) - 1, a.width))
