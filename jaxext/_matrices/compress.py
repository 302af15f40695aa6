"""Sorts a matrix's entries by row and by column: on the host if it can, or else in the program."""

from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np

from jaxext._arguments.indices import at_least_32_bits
from jaxext._core.index_rules import DROP
from jaxext._core.ops import Op
from jaxext._lookup.order import order_on_host, sorted_with_positions
from jaxext._lookup.places import Indexing, Lookup
from jaxext._lookup.primitives import bin_sum, gather
from jaxext._lookup.scatter import scatter
from jaxext._product.places import PADDING, Compressed, Pattern, Side
from jaxext._types import Array

_PERMUTING = Indexing(0, DROP, unique=True)


def compress(
    rows: Array, cols: Array, shape: tuple[int, int], xp: ModuleType
) -> tuple[Pattern, Array]:
    """The pattern, and which given entry each of its own is. Padding comes last, at `shape`."""
    sides = zip((rows, cols), shape, strict=True)
    rows, cols = (PADDING.bins(at_least_32_bits(xp.asarray(x)), n, xp) for x, n in sides)
    is_padding = (rows == shape[0]) | (cols == shape[1])
    rows = xp.where(is_padding, shape[0], rows).astype(np.int32)
    cols = xp.where(is_padding, shape[1], cols).astype(np.int32)
    by_row = _order(rows, shape[0], xp)
    rows, cols = permuted(rows, by_row), permuted(cols, by_row)
    by_col = _order(cols, shape[1], xp)
    transposed = Compressed(starts_of(cols, shape[1], xp), permuted(rows, by_col), by_col)
    row_side = Side(rows, compressed=Compressed(starts_of(rows, shape[0], xp)), sorted=True)
    return Pattern(row_side, Side(cols, compressed=transposed)), by_row


def permuted(x: Array, positions: Array) -> Array:
    if isinstance(x, np.ndarray) and isinstance(positions, np.ndarray):
        return x[positions]
    return gather(jnp.asarray(x), Lookup(positions, _PERMUTING))


def unpermuted(x: jax.Array, positions: Array) -> jax.Array:
    return scatter(Op.SET, jnp.zeros_like(x), x, Lookup(positions, _PERMUTING))


def _order(bins: Array, n: int, xp: ModuleType) -> Array:
    order = order_on_host(bins, n, PADDING) if xp is np else sorted_with_positions(bins)
    return order.positions


def starts_of(bins: Array, n: int, xp: ModuleType) -> Array:
    """Where each bin would begin if they were sorted, and where the last would end."""
    if xp is np:
        counts = np.bincount(bins, minlength=n)[:n]
    else:
        counts = bin_sum(jnp.ones_like(bins), Lookup(bins, Indexing(0, DROP)), (n,))
    return xp.pad(xp.cumsum(counts), (1, 0)).astype(np.uint32)
