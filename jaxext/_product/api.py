"""Gather, multiply and scatter in one pass."""

import dataclasses
import functools
import operator
from collections.abc import Sequence

import jax
from jax import lax

from jaxext import _compat
from jaxext._arguments.arrays import as_array, as_size, in_one_precision
from jaxext._lookup.plans import IndicesLike
from jaxext._product import primitives
from jaxext._product.arguments import (
    PackedSide,
    as_dense,
    fit_weights,
    pack_side,
    unpack_pattern,
)
from jaxext._product.multiply_add import MULTIPLY_ADD
from jaxext._product.places import Addend, Pattern
from jaxext._types import ArrayLike


def sparse_matmul(
    weights: ArrayLike | None,
    rows: IndicesLike,
    cols: IndicesLike,
    x: ArrayLike,
    num_rows: int,
    *,
    indices_are_sorted: bool = False,
) -> jax.Array:
    """`out[rows[k]] += weights[k] * x[cols[k]]`, from zeros, with no product stored.

    Args:
        weights: None for ones, `(m,)`, or `(m, *x.shape[1:r])`, as for attention heads.
        rows, cols: `(m,)` integers, or plans. An entry with either out of range is padding.
        x: `(n, ...)`, real or complex.
        num_rows: the length of the result, which is `(num_rows, ...)`.
        indices_are_sorted: a promise that `rows` ascend, which saves a GPU its sort.

    >>> jaxext.sparse_matmul([2.0, 3.0], [0, 0], [1, 2], [1.0, 10.0, 100.0], 2).tolist()
    [320.0, 0.0]
    """
    x, n = as_dense(x, "x"), as_size(num_rows, "num_rows")
    weights = None if weights is None else as_array(weights, "weights")
    sides = pack_side(rows, n, "rows"), pack_side(cols, x.shape[0], "cols")
    return _sparse_matmul(weights, sides, x, n, bool(indices_are_sorted))


def sampled_dot(
    a: ArrayLike, rows: IndicesLike, b: ArrayLike, cols: IndicesLike, *, keep: int = 0
) -> jax.Array:
    """`a[rows[k]] * b[cols[k]]`, summed over all but its first `keep` axes. Nothing is conjugated.

    Args:
        a, b: `(n_a, ...)` and `(n_b, ...)`, with the same further axes.
        rows, cols: `(m,)` integers, or plans. An entry with either out of range gives 0.
        keep: how many of the further axes stay. The result is `(m, *a.shape[1:keep + 1])`.

    >>> jaxext.sampled_dot([[1.0, 2.0]], [0, 0], [[1.0, 1.0], [0.0, 5.0]], [0, 1]).tolist()
    [3.0, 10.0]
    """
    a, b, keep = as_dense(a, "a"), as_dense(b, "b"), operator.index(keep)
    if a.shape[1:] != b.shape[1:]:
        raise ValueError(
            f"a and b must agree after their first axis, but have shapes {a.shape} and {b.shape}"
        )
    if not 0 <= keep < a.ndim:
        raise ValueError(f"keep must be from 0 to {a.ndim - 1} for shape {a.shape}, but is {keep}")
    sides = pack_side(rows, a.shape[0], "rows"), pack_side(cols, b.shape[0], "cols")
    return _sampled_dot(a, b, sides, keep)


@functools.partial(jax.jit, static_argnums=(3, 4), inline=_compat.tracing.INLINE)
def _sparse_matmul(
    weights: jax.Array | None, sides: Sequence[PackedSide], x: jax.Array, n: int, is_sorted: bool
) -> jax.Array:
    return multiply(weights, unpack_pattern(*sides, rows_are_sorted=is_sorted), x, n)


@functools.partial(jax.jit, static_argnums=3, inline=_compat.tracing.INLINE)
def _sampled_dot(a: jax.Array, b: jax.Array, sides: Sequence[PackedSide], keep: int) -> jax.Array:
    pattern = dataclasses.replace(unpack_pattern(*sides), head_rank=keep)
    a, b = in_one_precision("product", a=a, b=b)
    if a.dtype == b.dtype:
        return primitives.sampled_dot(a, b, pattern)
    # The real one is not made complex, because a zero imaginary part would turn inf into NaN.
    pairs = [(a.real, b), (a.imag, b)] if a.dtype.kind == "c" else [(a, b.real), (a, b.imag)]
    return lax.complex(*(primitives.sampled_dot(*pair, pattern) for pair in pairs))


def multiply(
    weights: jax.Array | None, pattern: Pattern, x: jax.Array, n: int, addend: Addend | None = None
) -> jax.Array:
    """`sparse_matmul` for a pattern that is ready, and arrays of any dtypes.

    With an addend, `x` must have the result's dtype already.
    """
    if weights is None:
        return primitives.sparse_matmul(None, pattern, in_one_precision("product", x=x)[0], n)
    weights = fit_weights(weights, pattern.rows.indices.shape[0], x.shape)
    pattern = dataclasses.replace(pattern, head_rank=weights.ndim - 1)
    promoted, x = in_one_precision("product", weights=weights, x=x)
    is_single = weights.dtype.name in ("float32", "complex64") and not jax.typeof(weights).weak_type
    weights = weights if is_single else promoted  # The kernels widen single ones as they go.
    if addend:
        return MULTIPLY_ADD.bind([x, weights, *addend], pattern, n=n)
    if weights.dtype.kind == "c" and x.dtype.kind != "c":
        parts = weights.real, weights.imag
        return lax.complex(*(primitives.sparse_matmul(part, pattern, x, n) for part in parts))
    return primitives.sparse_matmul(weights, pattern, x, n)
