"""Carries a user's indices into a jitted function, where they become a primitive's Lookup."""

import dataclasses
from typing import Any

import jax
import numpy as np

from jaxext import _compat
from jaxext._arguments.indices import at_least_32_bits, check_integers, parse_indices
from jaxext._arguments.plans import Plan, is_readable
from jaxext._primitives import Indexing, Lookup, Rule
from jaxext._primitives.order import KnownIndices


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class _Constant:
    """Indices from the host, whose values stay known inside a `jit`."""

    indices: Any
    known: KnownIndices = dataclasses.field(metadata={"static": True})


def pack_for_jit(indices: Any, n: int, rule: Rule, name: str = "indices") -> Any:
    """An array, a plan or a constant, for an axis of size `n` whose scatters follow `rule`."""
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
    packed: Any, indexing: Indexing, name: str = "indices", error: type[Exception] = TypeError
) -> Lookup:
    if isinstance(packed, Plan):
        order = packed.order_for(indexing.mode.write)
        return Lookup(at_least_32_bits(packed.indices), indexing, order)
    if isinstance(packed, _Constant):
        packed, indexing = packed.indices, dataclasses.replace(indexing, known=packed.known)
    check_integers(packed, name, error)
    return Lookup(at_least_32_bits(packed), indexing)


def call_gather(jitted: Any, x: Any, indices: Any) -> jax.Array:
    """In a traced program, leaves out the `jit`, which would hide a gradient's running total."""
    is_traced = isinstance(x, jax.core.Tracer) and isinstance(indices, jax.Array)
    return (jitted.__wrapped__ if is_traced and _compat.tracing.is_staging() else jitted)(
        x, indices
    )
