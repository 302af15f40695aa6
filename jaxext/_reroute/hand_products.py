"""Finds `segment_sum(w * x[cols], rows)` among the operations that have been lowered so far."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.core import ShapedArray
from jax.extend.mlir import ir
from jax.interpreters import mlir

from jaxext import _compat
from jaxext._arguments.arrays import fill_bytes
from jaxext._arguments.entries import MAX_PRODUCT_SIZE
from jaxext._arguments.indices import at_least_32_bits
from jaxext._arguments.modes import at_mode
from jaxext._primitives import OutOfRange, products
from jaxext._primitives.mlir_values import (
    Typed,
    constant_behind,
    is_all_zeros,
    is_argument,
    made_by,
    shape_of,
)
from jaxext._primitives.pattern import Pattern, Side
from jaxext._reroute import real_weights
from jaxext._reroute.translate import Equation


class _Gather(NamedTuple):
    equation: Equation
    values: Sequence[Any]


class _Weights(NamedTuple):
    array: Typed
    head_rank: int


class HandProduct(NamedTuple):
    scatter: Equation
    rows: Any
    gather: _Gather
    weights: _Weights | None

    def lower(self, ctx: Any) -> Any:
        inputs = [
            Typed(self.rows, self.scatter.indices),
            *map(Typed, self.gather.values, self.gather.equation.inputs),
            *([self.weights.array] if self.weights else []),
        ]
        values, avals = zip(*inputs, strict=True)
        return mlir.lower_fun(partial(_compute, self), False)(ctx.replace(avals_in=avals), *values)


def remember_gather(ctx: Any, equation: Equation, values: Sequence[Any], result: Any) -> None:
    _compat.lowering.memory_of_module(ctx, "gathers")[result] = _Gather(equation, values)


def find(ctx: Any, scatter: Equation, values: Sequence[Any]) -> HandProduct | str:
    """The product, or why what looks like one is not fused, or nothing if it does not look so."""
    if scatter.primitive is not lax.scatter_add_p:
        return ""
    operand, rows, updates = values
    gathers = _compat.lowering.memory_of_module(ctx, "gathers")
    factors, dtype = _factors_of(updates, scatter.values, gathers)
    gathered = next((factor for factor in reversed(factors) if factor in gathers), None)
    if gathered is None:
        hidden = any("take" in _callee_of(factor) for factor in factors)
        return "its gather is inside jnp.take; write x[i]" * hidden
    gather = gathers[gathered]
    if why := why_not_fused(ctx, scatter.output) or _misfit(scatter, gather.equation):
        return why
    read = gather.equation.values.size
    if why := why_table_is_too_large(ctx, Typed(gather.values[0], gather.equation.inputs[0]), read):
        return why
    if not is_all_zeros(ctx, operand):
        return "it does not start from zeros"
    if len(factors) == 1:
        return HandProduct(scatter, rows, gather, None)
    factors.remove(gathered)
    weights = _weights_behind(factors[0], scatter.values.update(dtype=dtype))
    return HandProduct(scatter, rows, gather, weights) if weights else "its weights would be copied"


def why_not_fused(ctx: Any, result: ShapedArray) -> str:
    """What stands in the way of any product that JAX has written."""
    if _compat.lowering.spans_devices(ctx) or result.sharding.mesh.explicit_axes:
        return "it may be sharded; call sparse_matmul, or use shard_map"
    if not jnp.issubdtype(result.dtype, jnp.inexact) or result.dtype.itemsize < 4:
        return f"in {result.dtype}, no product kernel has JAX's bits"
    sizes = [aval.size for aval in (*ctx.avals_in, result)]
    if not all(isinstance(size, int) and 0 < size for size in sizes):
        return "a size is symbolic or zero"
    return ""


def why_table_is_too_large(ctx: Any, table: Typed, read: int, moves: bool = False) -> str:
    """XLA computes only the `read` values of a table, whereas a call needs all of it in memory.

    An argument of the program lies there already, unless the call `moves` its axes.
    """
    if table.aval.size <= 2 * read or (is_argument(ctx, table.value) and not moves):
        return ""
    return "it reads little of its table, all of which would have to be computed"


def _misfit(scatter: Equation, gather: Equation) -> str:
    for equation in (scatter, gather):
        form, rank = equation.form, equation.values.ndim
        is_by_row = form.span == list(form.collapsed) == list(form.index_map) == [0]
        if not is_by_row or form.batch or form.value_order() != list(range(rank)):
            return "it does not index whole rows of the first axis"
        if equation.indices.ndim != 2 or equation.obstacle():
            return "its indices are not one plain vector"
        sizes = form.n, form.row_size, form.starts_per_batch
        if not all(isinstance(size, int) and size <= MAX_PRODUCT_SIZE for size in sizes):
            return "it is too large, or a size is symbolic"
    drops = at_mode(gather.params["mode"], False).read.out_of_range == OutOfRange.DROP
    if drops and any(fill_bytes(gather.params["fill_value"], gather.output.dtype)):
        return "its gather fills with something other than zero"
    return ""


def _factors_of(value: Any, product: ShapedArray, gathers: Any) -> tuple[list[Any], Any]:
    """The two factors of a product and the dtype of its weights, or the value alone."""
    if (multiply := made_by(value, "multiply")) is not None:
        return list(multiply.operands), product.dtype
    if product.dtype.kind == "c" and (found := real_weights.factors_of(value, gathers)):
        real = product.update(dtype=np.finfo(product.dtype).dtype)
        first, second = (_weights_behind(weights, real) for weights in found[1:])
        is_scalar = first and second and first.array.shape == second.array.shape == ()
        text = is_scalar and constant_behind(found[1])
        if first == second or (text and text == constant_behind(found[2])):
            return [found[1], found[0]], real.dtype
    return [value], product.dtype


def _callee_of(value: Any) -> str:
    is_call = isinstance(value, ir.OpResult) and "callee" in value.owner.attributes
    return value.owner.attributes["callee"].value if is_call else ""


def _weights_behind(value: Any, product: ShapedArray) -> _Weights | None:
    """Goes back through broadcasts, and through a step from real to complex."""
    axes, dtype = list(range(product.ndim)), product.dtype
    real = np.finfo(dtype).dtype
    while True:
        if (op := made_by(value, "broadcast_in_dim")) is not None:
            axes = [axes[i] for i in ir.DenseI64ArrayAttr(op.attributes["broadcast_dimensions"])]
        elif (op := made_by(value, "convert")) is not None and dtype != real:
            if op.operands[0].type.element_type != mlir.dtype_to_ir_type(real):
                break
            dtype = real
        else:
            break
        value = op.operands[0]
    shape = shape_of(value)
    varying = {axis for axis, size in zip(axes, shape, strict=True) if size > 1}
    head_rank = max(varying, default=0)
    leading = {axis for axis in range(head_rank + 1) if product.shape[axis] > 1}
    if axes != sorted(axes) or (head_rank and varying != leading):
        return None
    return _Weights(Typed(value, ShapedArray(shape, dtype)), head_rank)


def _compute(
    found: HandProduct, rows: jax.Array, x: jax.Array, cols: jax.Array, weights: Any = None
) -> jax.Array:
    rows, cols = (at_least_32_bits(indices).reshape(-1) for indices in (rows, cols))
    head_rank = found.weights.head_rank if found.weights else 0
    if found.weights:
        shape = found.scatter.values.shape[: head_rank + 1]
        weights = jnp.broadcast_to(weights.reshape(-1, *shape[1:]), shape)
    pattern = Pattern(
        Side(rows, rule=at_mode(found.scatter.params["mode"], False).write),
        Side(
            cols, rule=at_mode(found.gather.equation.params["mode"], False).read, reads_zeros=True
        ),
        head_rank=head_rank,
    )
    return products.sparse_matmul(weights, pattern, x, found.scatter.form.n)
