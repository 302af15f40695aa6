"""Sums of a matrix's entries, and its products with dense arrays, for every dtype."""

from collections.abc import Sequence
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxext import _compat
from jaxext._arguments.arrays import on_whole_arrays
from jaxext._lookup.api import take
from jaxext._lookup.plans import is_readable
from jaxext._matrices.compress import permuted
from jaxext._matrices.formats import Triplets
from jaxext._product.api import multiply
from jaxext._product.places import Addend, Pattern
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


def coalesced(*matrices: Triplets) -> Triplets:
    """Their sum, sorted by row and column, with one entry for each place."""
    shape, xp = matrices[0].shape, np if is_known(*matrices) else jnp
    data, rows, cols, _ = zip(*matrices, strict=True)

    def join(rows: Sequence[Array], cols: Sequence[Array]) -> tuple[Array, ...]:
        return merge(xp.concatenate(rows), xp.concatenate(cols), shape, xp)

    order, slots, *places = join(rows, cols) if xp is np else on_whole_arrays(join, rows, cols)
    terms = permuted(on_whole_arrays(jnp.concatenate, data), order)
    return Triplets(summed(terms, slots, places[0].shape[0]), places[0], places[1], shape)


def is_known(*matrices: Triplets) -> bool:
    """Whether the host can read where the entries lie."""
    sizes = [size for each in matrices for size in each.shape]
    is_fixed = not any(map(jax.export.is_symbolic_dim, sizes))
    return is_fixed and all(is_readable(each.rows) and is_readable(each.cols) for each in matrices)


def merge(rows: Array, cols: Array, shape: tuple[int, int], xp: ModuleType) -> tuple[Array, ...]:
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
