"""JAX's own indexing."""

from typing import Any

import jax
from jax._src.numpy.indexing import IndexingStrategy, rewriting_take

_BY_GATHER = IndexingStrategy.GATHER


def get_by_gather(
    x: jax.Array, index: object, *, wrap_negative_indices: bool, **options: Any
) -> jax.Array:
    """`x.at[index].get(...)`, never rewritten as a slice."""
    return rewriting_take(
        x, index, normalize_indices=wrap_negative_indices, strategy=_BY_GATHER, **options
    )
