"""What every operation needs while it is traced."""

from types import UnionType
from typing import Any

import jax
from jax._src.array import ArrayImpl
from jax._src.core import auto_insert_reshard, trace_ctx, unsafe_get_trace_stack
from jax._src.interpreters.ad import LinearizeTrace
from jax._src.interpreters.batching import AxisData, matchaxis
from jax._src.interpreters.partial_eval import DynamicJaxprTrace, JaxprTrace

ConcreteArray = ArrayImpl

# Inlines a jitted function as it is traced, so that lowering sees where its operands come from.
INLINE: Any = jax.Inline.JAX_EARLY if hasattr(jax, "Inline") else True

# Inside shard_map, makes arrays vary over the same mesh axes.
match_varying_axes = auto_insert_reshard


def place_mapped_axis(axis_data: AxisData, x: jax.Array, source: int | None, to: int) -> jax.Array:
    """Moves vmap's axis, or broadcasts along it if `source` is None."""
    return matchaxis(axis_data, source, to, x)


def is_staging() -> bool:
    """Whether a program is being built, by `jit` or `scan` say, rather than run."""
    return _is_inside(DynamicJaxprTrace)


def is_deferring() -> bool:
    """Whether some of this runs only later: a program, or a gradient's backward pass."""
    return _is_inside(DynamicJaxprTrace | LinearizeTrace | JaxprTrace)


def _is_inside(kind: type | UnionType) -> bool:
    return any(isinstance(trace, kind) for trace in unsafe_get_trace_stack(trace_ctx.trace))
