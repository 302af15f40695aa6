"""The primitives in JAX's own operations, for platforms without kernels. The order is JAX's."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxext._primitives.indexing import Indexing, Op


def _over_batch(function: Callable[..., jax.Array], indexing: Indexing) -> Callable[..., jax.Array]:
    for _ in range(indexing.batch_rank):
        function = jax.vmap(function)
    return function


def _at(x: jax.Array, bins: jax.Array, indexing: Indexing) -> Any:
    return x.at[(*[slice(None)] * (indexing.axis - indexing.batch_rank), bins)]


def gather(
    operand: jax.Array, indices: jax.Array, *plan: jax.Array, indexing: Indexing, fill: bytes
) -> jax.Array:
    value = np.frombuffer(fill, operand.dtype)[0] if fill else np.zeros((), operand.dtype)[()]
    if operand.size == 0:
        return jnp.full(indexing.values_of(operand.shape, indices.shape), value)
    bins = indexing.mode.read.bins(indices, operand.shape[indexing.axis], jnp)
    return _over_batch(lambda x, i: _at(x, i, indexing).get(mode="fill", fill_value=value), indexing)(
        operand, bins
    )


def scatter(
    operand: jax.Array,
    updates: jax.Array,
    indices: jax.Array,
    *plan: jax.Array,
    indexing: Indexing,
    op: Op,
) -> jax.Array:
    if operand.size == 0:
        return operand
    n = operand.shape[indexing.axis]

    def one_batch(x: jax.Array, values: jax.Array, bins: jax.Array) -> jax.Array:
        if op == Op.SET:  # JAX may keep any duplicate, so all but the last are dropped.
            positions = jnp.arange(math.prod(bins.shape)).reshape(bins.shape)
            last = jnp.zeros(n, positions.dtype).at[bins].max(positions, mode="drop")
            bins = jnp.where(last[bins] == positions, bins, n)
        return getattr(_at(x, bins, indexing), op.name.lower())(values, mode="drop")

    return _over_batch(one_batch, indexing)(operand, updates, indexing.mode.write.bins(indices, n, jnp))


def bin_sum(
    updates: jax.Array, indices: jax.Array, *plan: jax.Array, indexing: Indexing, n: int
) -> jax.Array:
    zeros = jnp.zeros(indexing.operand_of(updates.shape, indices.ndim, n), updates.dtype)
    return scatter(zeros, updates, indices, indexing=indexing, op=Op.ADD)
