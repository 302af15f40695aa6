"""The product of two sparse matrices. Its size depends on their indices, which the host reads."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxext._arguments.arrays import in_one_precision
from jaxext._arguments.intake import aligned_empty
from jaxext._core.dtypes import summing_dtype
from jaxext._lookup.api import take
from jaxext._lookup.plans import is_readable
from jaxext._matrices.arithmetic import merge, times
from jaxext._matrices.compress import compress_on_host, pattern_by_row
from jaxext._matrices.formats import rows_from_starts
from jaxext._native.backends import kernels
from jaxext._product.arguments import MAX_PRODUCT_SIZE
from jaxext._product.places import Pattern, Side
from jaxext._types import Array

MAX_TRACED_TERMS = 2**27  # Each takes about 42 bytes while the program is traced.


class Rows(NamedTuple):
    """A matrix's entries, row by row. Padding comes after the last row's."""

    starts: np.ndarray
    cols: np.ndarray
    width: int
    positions: np.ndarray | None  # Of each among the values, if that is another order.
    values: jax.Array

    @classmethod
    def of(cls, values: jax.Array, pattern: Pattern, width: int) -> "Rows":
        assert pattern.rows.compressed
        starts, partners, positions = jax.tree.map(np.asarray, pattern.rows.compressed)
        cols = np.asarray(pattern.cols.indices) if partners is None else partners
        return cls(starts, cols, width, positions, values)

    def in_order(self, values: jax.Array) -> np.ndarray:
        return np.asarray(values)[... if self.positions is None else self.positions]

    def placed(self, entries: np.ndarray) -> np.ndarray:
        """Where among the values these entries are."""
        return entries if self.positions is None else self.positions[entries]


def matmul(a: Rows, b: Rows) -> tuple[Array, Pattern]:
    """Its values and pattern, sorted by row and column. Both ways give the same bits."""
    is_on_host = is_readable(a.values) and is_readable(b.values)
    return (_on_host if is_on_host else _term_by_term)(a, b)


def _on_host(a: Rows, b: Rows) -> tuple[Array, Pattern]:
    starts = np.empty_like(a.starts)
    if not kernels.count_product(a[:3], b[:3], MAX_PRODUCT_SIZE, starts):
        raise ValueError(
            f"this product would have more than {MAX_PRODUCT_SIZE} entries, which is the most. "
            "Apply the matrices in turn, as a @ (b @ x)."
        )
    cols = aligned_empty((int(starts[-1]),), np.int32)

    def product(dtype: DTypeLike, *factors: np.ndarray) -> np.ndarray:
        left, right = (np.ascontiguousarray(x, dtype) for x in factors)
        values = aligned_empty(cols.shape, dtype)
        kernels.multiply_matrices(a[:3], left, b[:3], right, starts, cols, values)
        return values

    given = [a.values, b.values]
    if not any(jnp.issubdtype(x.dtype, jnp.inexact) for x in given):
        values = product(np.uint64, *map(Rows.in_order, (a, b), given))
        values = values.astype(jnp.result_type(*given))
    else:
        with jax.ensure_compile_time_eval():
            given = in_one_precision("product", a=a.values, b=b.values)
        left, right = map(Rows.in_order, (a, b), given)
        if left.dtype == right.dtype:
            values = product(summing_dtype(left.dtype), left, right).astype(left.dtype, copy=False)
        else:  # A real times a complex is two products.
            values, real = aligned_empty(cols.shape, np.result_type(left, right)), left.real.dtype
            imaginary = (left.imag, right) if left.dtype.kind == "c" else (left, right.imag)
            values.real, values.imag = (
                product(real, left.real, right.real),
                product(real, *imaginary),
            )
    return values, pattern_by_row(rows_from_starts(starts, len(cols)), cols, starts, b.width)


def _term_by_term(a: Rows, b: Rows) -> tuple[Array, Pattern]:
    """Each entry of `a` is paired with every entry in the row of `b` that its column names."""
    a_cols, starts = a.cols[: a.starts[-1]], b.starts.astype(np.int64)
    counts = np.diff(starts)[a_cols]
    if (pairs := counts.sum()) > MAX_TRACED_TERMS:
        raise ValueError(
            f"with traced data, a product of two sparse matrices has at most {MAX_TRACED_TERMS} "
            f"terms, but this one has {pairs}. Multiply outside jit and grad, or apply them in "
            "turn, as a @ (b @ x)."
        )
    of_a = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    of_b = np.arange(pairs) + np.repeat(starts[a_cols] - (counts.cumsum() - counts), counts)
    of_b = of_b.astype(np.int32)
    a_rows, shape = rows_from_starts(a.starts, len(counts)), (len(a.starts) - 1, b.width)
    order, slots, rows, cols = merge(a_rows[of_a], b.cols[of_b], shape, np)
    pattern = Pattern(
        Side(jnp.asarray(slots), sorted=True), Side(jnp.asarray(b.placed(of_b[order])))
    )
    factors = take(a.values, a.placed(of_a[order]))
    return times(factors, pattern, b.values, len(rows)), compress_on_host(rows, cols, shape)[0]
