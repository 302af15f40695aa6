"""The products in JAX's own operations, for platforms without kernels."""

import jax
import jax.numpy as jnp
from jax import lax

from jaxext._core.dtypes import summing_dtype
from jaxext._core.index_rules import Mode
from jaxext._core.ops import Op
from jaxext._lookup import fallback as lookup_fallback
from jaxext._lookup.places import Indexing, Lookup
from jaxext._product.places import Pattern, Side


def _picked(x: jax.Array, side: Side, pattern: Pattern) -> tuple[jax.Array, jax.Array]:
    """The row of `x` for each entry, widened, and whether there is one."""
    rank = pattern.batch_rank
    indexing = Indexing(rank, Mode(side.rule, side.rule), rank)
    rows = lookup_fallback.gather(
        x.astype(summing_dtype(x.dtype)), Lookup(side.indices, indexing), b""
    )
    exists = side.rule.bins(side.indices, x.shape[rank], jnp) < x.shape[rank]
    return rows, indexing.as_values(exists, rows.ndim)


def sparse_matmul(
    pattern: Pattern, n: int, x: jax.Array, weights: jax.Array | None = None
) -> jax.Array:
    terms, exists = _picked(x, pattern.cols, pattern)
    if weights is not None:
        weights = weights.astype(jnp.promote_types(weights.dtype, jnp.finfo(x.dtype).dtype))
        terms = jnp.where(exists, terms * lax.expand_dims(weights, range(weights.ndim, x.ndim)), 0)
    rank, rule = pattern.batch_rank, pattern.rows.rule
    indexing = Indexing(rank, Mode(rule, rule), rank)
    zeros = jnp.zeros(indexing.operand_of(terms.shape, rank + 1, [n]), terms.dtype)
    return lookup_fallback.scatter(
        Op.ADD, zeros, terms, Lookup(pattern.rows.indices, indexing)
    ).astype(x.dtype)


def sampled_dot(pattern: Pattern, a: jax.Array, b: jax.Array) -> jax.Array:
    (left, has_row), (right, has_col) = map(
        _picked, (a, b), (pattern.rows, pattern.cols), [pattern] * 2
    )
    inner = range(pattern.batch_rank + 1 + pattern.head_rank, a.ndim)
    return jnp.where(has_row & has_col, left * right, 0).sum(tuple(inner)).astype(a.dtype)
