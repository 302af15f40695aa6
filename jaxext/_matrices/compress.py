"""Sorts a matrix's entries by row and by column: on the host if it can, or else in the program."""

from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np

from jaxext._arguments.indices import at_least_32_bits, is_within
from jaxext._core.index_rules import DROP
from jaxext._core.ops import Op
from jaxext._lookup.order import sorted_with_positions
from jaxext._lookup.places import Indexing, Lookup
from jaxext._lookup.primitives import bin_sum, gather
from jaxext._lookup.scatter import scatter
from jaxext._product.places import PADDING, Compressed, Pattern, Side
from jaxext._types import Array

_PERMUTING = Indexing(0, DROP, unique=True)


def compress_in_program(
    rows: jax.Array, cols: jax.Array, shape: tuple[int, int]
) -> tuple[Pattern, jax.Array]:
    """The pattern, and which given entry each of its own is. Padding comes last, at `shape`."""
    rows, cols = with_padding_at(shape, rows, cols, jnp)
    by_row = sorted_with_positions(rows).positions
    rows, cols = permuted(rows, by_row), permuted(cols, by_row)
    by_col = sorted_with_positions(cols).positions
    transposed = Compressed(_starts_in_program(cols, shape[1]), permuted(rows, by_col), by_col)
    return _pattern(rows, cols, _starts_in_program(rows, shape[0]), transposed), by_row


def compress_on_host(
    rows: np.ndarray, cols: np.ndarray, shape: tuple[int, int]
) -> tuple[Pattern, np.ndarray | None]:
    """The same, with None for entries that were given by row."""
    if not (is_within(rows, shape[0]) and is_within(cols, shape[1])):
        rows, cols = with_padding_at(shape, rows, cols, np)
    rows, cols, by_row = rows.astype(np.int32, copy=False), cols.astype(np.int32, copy=False), None
    if (rows[1:] < rows[:-1]).any():
        by_row = sorted_on_host(rows, shape[0] + 1)[1]
        rows, cols = rows[by_row], cols[by_row]
    starts = np.searchsorted(rows, np.arange(shape[0] + 1, dtype=np.int32))
    return pattern_by_row(rows, cols, starts, shape[1]), by_row


def pattern_by_row(rows: np.ndarray, cols: np.ndarray, starts: np.ndarray, width: int) -> Pattern:
    """Of entries that lie row by row, with any padding last."""
    by_col = transposed_on_host(np.append(starts, [len(rows)]), cols, width + 1)
    transposed = by_col._replace(starts=by_col.starts[:-1])
    return _pattern(rows, cols, starts.astype(np.uint32), transposed)


def with_padding_at(
    shape: tuple[int, int], rows: Array, cols: Array, xp: ModuleType
) -> tuple[Array, ...]:
    sides = zip((rows, cols), shape, strict=True)
    rows, cols = (PADDING.bins(at_least_32_bits(xp.asarray(x)), n, xp) for x, n in sides)
    is_padding = (rows == shape[0]) | (cols == shape[1])
    return tuple(
        xp.where(is_padding, n, x).astype(np.int32) for x, n in [(rows, shape[0]), (cols, shape[1])]
    )


def _pattern(rows: Array, cols: Array, starts: Array, transposed: Compressed) -> Pattern:
    by_row = Side(rows, compressed=Compressed(starts), sorted=True)
    return Pattern(by_row, Side(cols, compressed=transposed))


def permuted(x: Array, positions: Array) -> Array:
    if isinstance(x, np.ndarray) and isinstance(positions, np.ndarray):
        return x[positions]
    return gather(jnp.asarray(x), Lookup(positions, _PERMUTING))


def unpermuted(x: jax.Array, positions: Array) -> jax.Array:
    return scatter(Op.SET, jnp.zeros_like(x), x, Lookup(positions, _PERMUTING))


def sorted_on_host(bins: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each of `n` bins starts, and the positions in stable order of their bins."""
    by_bin = transposed_on_host(np.array([0, len(bins)]), bins, n)  # Of a matrix with one row.
    return by_bin.starts, by_bin.positions


def transposed_on_host(starts: np.ndarray, cols: np.ndarray, width: int) -> Compressed:
    """By SciPy's counting sort."""
    import scipy.sparse  # This takes a while, so it waits until it is needed.

    arrays = np.arange(len(cols), dtype=np.uint32), cols, starts.astype(np.int32)
    csc = scipy.sparse.csr_array(arrays, (len(starts) - 1, width)).tocsc()
    return Compressed(
        csc.indptr.astype(np.uint32), csc.indices.astype(np.int32, copy=False), csc.data
    )


def _starts_in_program(bins: jax.Array, n: int) -> jax.Array:
    """Where each bin would begin if they were sorted, and where the last would end."""
    counts = bin_sum(jnp.ones_like(bins), Lookup(bins, Indexing(0, DROP)), (n,))
    return jnp.pad(jnp.cumsum(counts), (1, 0)).astype(np.uint32)
