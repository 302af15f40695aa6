"""The CPU's two calls that take JAX's own starts, an array for each axis, and find the bins.

Were XLA to find them, the arithmetic would often wake its threads, which takes longer than the
scatter. Only lowering rules use this, so it needs no other rule.
"""

from collections.abc import Mapping

import jax
import numpy as np
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.interpreters import mlir

from jaxext._core.ops import Op
from jaxext._lookup.calls import indexing_attributes
from jaxext._lookup.index_sources import unwrapped
from jaxext._lookup.places import Indexing
from jaxext._lowering.custom_call import emit, updates_in_place
from jaxext._lowering.values import Context, Typed, is_all_zeros, number_in

MOST_AXES = 8  # As in csrc/core/slices.h.
ADD_SUMS, SCATTER_SLICES = "add_sums", "scatter_slices"

_update_p = Primitive("jaxext_update_slices")
_update_p.def_abstract_eval(lambda operand, *_, **params: operand)


def update_slices(
    call: str,
    op: Op,
    operand: jax.Array,
    updates: jax.Array,
    starts: Mapping[int, jax.Array],
    indexing: Indexing,
) -> jax.Array:
    """`starts` are by the axis of n. The updates have the axes of a slice after those of m."""
    axes = tuple(sorted(starts))
    arrays = operand, updates, *(starts[axis] for axis in axes)
    return _update_p.bind(*arrays, call=call, op=op, indexing=indexing, axes=axes)


def _lower(
    ctx: Context, *values: ir.Value, call: str, op: Op, indexing: Indexing, axes: tuple[int, ...]
) -> list[ir.Value]:
    operand, updates, *given = map(Typed, values, ctx.avals_in)
    rule, sides = indexing.mode.write, indexing.n_of(operand.shape)
    sources = [unwrapped(x, rule, sides[axis]) for axis, x in zip(axes, given, strict=True)]
    others = [number_in(x.array.value) for x in sources if not x.rule.wrap_negative]
    if all(number is not None and number >= 0 for number in others):  # One rule serves all axes.
        given, rule = [x.array for x in sources], rule._replace(wrap_negative=True)
    starts = {axis: x for axis, x in zip(axes, given, strict=True) if number_in(x.value) != 0}
    starts = starts or {axes[0]: given[0]}
    attributes = indexing_attributes(indexing, rule)
    attributes |= {"op": np.int32(op), "indexed": np.int32(sum(1 << axis for axis in starts))}
    inputs = [updates, *starts.values()]
    if call == SCATTER_SLICES and op == Op.ADD and is_all_zeros(ctx, operand.value):
        return [emit("cpu", call, ctx, inputs, attributes)]
    in_place = call == ADD_SUMS or updates_in_place("cpu", ctx, operand)
    table = len(inputs) if in_place else None
    return [emit("cpu", call, ctx, [*inputs, operand], attributes, table=table, in_place=in_place)]


mlir.register_lowering(_update_p, _lower, cacheable=False)
