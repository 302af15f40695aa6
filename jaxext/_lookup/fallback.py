"""The primitives in JAX's own operations, for platforms without kernels. The order is JAX's."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxext._core.ops import Op
from jaxext._lookup.places import Indexing, Lookup


def _over_batch(function: Callable[..., jax.Array], indexing: Indexing) -> Callable[..., jax.Array]:
    for _ in range(indexing.batch_rank):
        function = jax.vmap(function)
    return function


def _merged(operand: jax.Array, indexing: Indexing) -> jax.Array:
    """With a single axis of size n."""
    shape, n = operand.shape, math.prod(indexing.n_of(operand.shape))
    return operand.reshape(*shape[: indexing.axis], n, *shape[indexing.axis + indexing.span :])


def _at(x: jax.Array, bins: jax.Array, indexing: Indexing) -> Any:
    return x.at[(*[slice(None)] * (indexing.axis - indexing.batch_rank), bins)]


def gather(operand: jax.Array, lookup: Lookup, fill: bytes) -> jax.Array:
    indices, indexing, _ = lookup
    value = np.frombuffer(fill, operand.dtype)[0] if fill else np.zeros((), operand.dtype)[()]
    if operand.size == 0:
        return jnp.full(indexing.values_of(operand.shape, indices.shape), value)

    def one_batch(x: jax.Array, bins: jax.Array) -> jax.Array:
        return _at(x, bins, indexing).get(mode="fill", fill_value=value)

    merged = _merged(operand, indexing)
    bins = indexing.mode.read.bins(indices, merged.shape[indexing.axis], jnp)
    return _over_batch(one_batch, indexing)(merged, bins)


def scatter(op: Op, operand: jax.Array, updates: jax.Array, lookup: Lookup) -> jax.Array:
    indices, indexing, _ = lookup
    if operand.size == 0:
        return operand
    merged = _merged(operand, indexing)
    n = merged.shape[indexing.axis]

    def one_batch(x: jax.Array, values: jax.Array, bins: jax.Array) -> jax.Array:
        if op == Op.SET:  # JAX may keep any duplicate, so all but the last are dropped.
            positions = jnp.arange(bins.size).reshape(bins.shape)
            last = jnp.zeros(n, positions.dtype).at[bins].max(positions, mode="drop")
            bins = jnp.where(last[bins] == positions, bins, n)
        return getattr(_at(x, bins, indexing), op.name.lower())(values, mode="drop")

    bins = indexing.mode.write.bins(indices, n, jnp)
    return _over_batch(one_batch, indexing)(merged, updates, bins).reshape(operand.shape)
