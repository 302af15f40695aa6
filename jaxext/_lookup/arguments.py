"""Indices as users write them. A jitted function takes them packed, and makes a Lookup."""

import dataclasses
from typing import TypeAlias

import jax
import numpy as np

from jaxext import _compat
from jaxext._arguments.indices import at_least_32_bits, check_integers, parse_indices
from jaxext._core.index_rules import IndexRule
from jaxext._lookup.order import KnownIndices
from jaxext._lookup.places import Indexing, Lookup
from jaxext._lookup.plans import IndicesLike, Plan, is_readable
from jaxext._types import Array


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class _Constant:
    """Indices from the host, whose values stay known inside a `jit`."""

    indices: np.ndarray
    known: KnownIndices = jax.tree.static()


Packed: TypeAlias = Array | Plan | _Constant


def pack_for_jit(indices: IndicesLike, n: int, rule: IndexRule, name: str = "indices") -> Packed:
    """For an axis of size `n` whose scatters follow `rule`."""
    if isinstance(indices, Plan):
        indices.check_size(n)
        if indices.order_for(rule) or not (
            is_readable(indices.indices) and _compat.tracing.is_staging()
        ):
            return indices
        indices = np.asarray(indices.indices)
    indices = parse_indices(indices, n, name)
    is_table = isinstance(indices, np.ndarray) and indices.dtype.kind in "iu" and indices.size > 1
    if is_table and _compat.tracing.is_staging():
        return _Constant(indices, KnownIndices(indices))
    return indices


def unpack_lookup(
    packed: Packed, indexing: Indexing, name: str = "indices", error: type[Exception] = TypeError
) -> Lookup:
    if isinstance(packed, Plan):
        order = packed.order_for(indexing.mode.write)
        return Lookup(at_least_32_bits(packed.indices), indexing, order)
    if isinstance(packed, _Constant):
        indexing, packed = dataclasses.replace(indexing, known=packed.known), packed.indices
    check_integers(packed, name, error)
    return Lookup(at_least_32_bits(packed), indexing)


def call_gather(jitted: jax.stages.Wrapped, x: Array, indices: Packed) -> jax.Array:
    """In a traced program, leaves out the `jit`, which would hide a gradient's running total."""
    is_traced = isinstance(x, jax.core.Tracer) and isinstance(indices, jax.Array)
    return (jitted.__wrapped__ if is_traced and _compat.tracing.is_staging() else jitted)(
        x, indices
    )


def mask_positions(mask: Array, n: int) -> Array:
    if isinstance(mask, jax.core.Tracer):
        raise jax.errors.NonConcreteBooleanIndexError(jax.typeof(mask))
    if mask.shape != (n,):
        raise IndexError(f"a boolean mask for an axis of size {n} cannot have shape {mask.shape}")
    return parse_indices(np.flatnonzero(mask))
