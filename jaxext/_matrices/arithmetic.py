"""Sums and products of a matrix's entries, for every dtype."""

from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxext import _compat
from jaxext._arguments.arrays import on_whole_arrays
from jaxext._lookup.api import take
from jaxext._lookup.plans import is_readable
from jaxext._matrices.compress import permuted, sorted_on_host
from jaxext._matrices.formats import Triplets
from jaxext._product.api import multiply
from jaxext._product.arguments import MAX_PRODUCT_SIZE
from jaxext._product.places import Addend, Pattern, Side
from jaxext._reduce.api import segment_max, segment_min, segment_sum
from jaxext._types import Array


def summed(terms: jax.Array, ids: Array, n: int) -> jax.Array:
    """As in SciPy, a sum of bools is whether any is true."""
    return (segment_max if terms.dtype == bool else segment_sum)(terms, ids, n)


def times(
    values: jax.Array, pattern: Pattern, x: jax.Array, n: int, addend: Addend | None = None
) -> jax.Array:
    """The product with a dense array. That of integers is exact, and stores its terms."""
    if any(jnp.issubdtype(each.dtype, jnp.inexact) for each in (values, x)):
        return multiply(values, pattern, x, n, addend)
    picked = take(x, pattern.cols.indices, 0, fill_value=0)
    return summed(lax.expand_dims(values, range(1, x.ndim)) * picked, pattern.rows.indices, n)


def add(a: Triplets, b: Triplets) -> Triplets:
    if a.shape != b.shape:
        raise ValueError(f"matrices of shapes {a.shape} and {b.shape} cannot be added")
    xp = np if _is_known(a, b) else jnp

    def join(*arrays: Array) -> tuple[Array, ...]:
        return _merge(xp.concatenate(arrays[:2]), xp.concatenate(arrays[2:]), a.shape, xp)

    indices = a.rows, b.rows, a.cols, b.cols
    order, slots, rows, cols = join(*indices) if xp is np else on_whole_arrays(join, *indices)
    terms = permuted(on_whole_arrays(jnp.append, a.data, b.data), order)
    return Triplets(summed(terms, slots, rows.shape[0]), rows, cols, a.shape)


def matmul(a: Triplets, b: Triplets) -> Triplets:
    if a.shape[1] != b.shape[0]:
        raise ValueError(f"the shapes {a.shape} @ {b.shape} do not fit")
    if not _is_known(a, b):
        raise TypeError(
            "the size of a product of two sparse matrices depends on their indices, and these are "
            "traced. Multiply outside jit; or close over the matrices, and trace only their data "
            "through with_data; or apply them in turn, as a @ (b @ x)."
        )
    a_rows, a_cols, b_rows, b_cols = map(np.asarray, (a.rows, a.cols, b.rows, b.cols))
    # Each entry of `a` is paired with every entry in the row of `b` that its column names.
    starts, by_row = sorted_on_host(b_rows, b.shape[0] + 1)
    starts = starts[:-1].astype(np.int64)  # Without the padding.
    counts = np.diff(starts, append=starts[-1])[a_cols]
    if (pairs := counts.sum()) > MAX_PRODUCT_SIZE:
        raise ValueError(f"this product has {pairs} terms, and the most is {MAX_PRODUCT_SIZE}")
    of_a = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    places = np.arange(pairs) + np.repeat(starts[a_cols] - (counts.cumsum() - counts), counts)
    of_b = by_row[places]
    shape = a.shape[0], b.shape[1]
    order, slots, rows, cols = _merge(a_rows[of_a], b_cols[of_b], shape, np)
    pattern = Pattern(Side(jnp.asarray(slots), sorted=True), Side(jnp.asarray(of_b[order])))
    return Triplets(times(take(a.data, of_a[order]), pattern, b.data, len(rows)), rows, cols, shape)


def _is_known(*matrices: Triplets) -> bool:
    """Whether the host can read where the entries lie."""
    sizes = [size for each in matrices for size in each.shape]
    is_fixed = not any(map(jax.export.is_symbolic_dim, sizes))
    return is_fixed and all(is_readable(each.rows) and is_readable(each.cols) for each in matrices)


def _merge(rows: Array, cols: Array, shape: tuple[int, int], xp: ModuleType) -> tuple[Array, ...]:
    """Sorts entries by row and column, and gives the equal ones one slot.

    The result is the order, the slot of each sorted entry, and the row and column of each slot.
    In a program the number of slots is not known, so padding makes it up to that of the entries.
    """
    if xp is np:
        order = np.argsort(rows.astype(np.int64) * (shape[1] + 1) + cols, kind="stable")
        rows, cols, order = rows[order], cols[order], order.astype(np.uint32)
    else:
        keys = _compat.tracing.match_varying_axes(rows, cols, lax.iota(np.uint32, rows.shape[0]))
        rows, cols, order = lax.sort(keys, num_keys=2)
    is_first = (rows != xp.pad(rows, (1, 0), constant_values=-1)[:-1]) | (cols != xp.roll(cols, 1))
    slots = xp.cumsum(is_first, dtype=np.int32) - 1
    if xp is np:
        is_kept = is_first & (rows < shape[0])
        return order, slots, rows[is_kept], cols[is_kept]
    return order, slots, *(segment_min(x, slots, rows.shape[0], True) for x in (rows, cols))
