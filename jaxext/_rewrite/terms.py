"""Recognises the ways in which JAX writes weights times gathered rows."""

import itertools
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from jax.core import ShapedArray
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

from jaxext._lowering.values import number_in, shape_of
from jaxext._rewrite import real_weights
from jaxext._rewrite.nodes import Node

IsGather: TypeAlias = Callable[[Node], bool]


class Weights(NamedTuple):
    node: Node  # From before they were broadcast.
    aval: ShapedArray
    head_rank: int | None  # As a Pattern's, or None if they vary along other axes than those.


class Terms(NamedTuple):
    gathered: Node
    weights: Weights | None


def terms_of(node: Node, aval: ShapedArray, is_gather: IsGather) -> Terms | None:
    if is_gather(node):
        return Terms(node, None)
    whole, (name, op, operands) = list(range(aval.ndim)), node.step()
    if name in ("multiply", "dot_general"):
        all_axes = [whole, whole] if name == "multiply" else _axes_in_dot(op)
        factors = [
            _before_spreading(x, axes, aval) for x, axes in zip(operands, all_axes, strict=False)
        ]
        for (gathered, axes, dtype), weights in zip(factors[::-1], factors, strict=True):
            if (
                is_gather(gathered)
                and axes == whole
                and (dtype, shape_of(gathered.value)) == (aval.dtype, aval.shape)
            ):
                return Terms(gathered, _as_weights(*weights, aval))
    if aval.dtype.kind == "c" and (found := real_weights.factors_of(node, is_gather)):
        real = aval.update(dtype=np.finfo(aval.dtype).dtype)
        first, second = (_before_spreading(x, whole, real) for x in found[1:])
        numbers = [number_in(factor[0].resolved().value) for factor in (first, second)]
        if first == second or numbers[0] == numbers[1] is not None:
            return Terms(found[0], _as_weights(*first, aval))
    return None


def _axes_in_dot(op: ir.Operation) -> list[list[int]]:
    """Where each operand's axes go, if the `dot_general` sums nothing, as in "e,ed->ed"."""
    numbers = stablehlo.DotDimensionNumbers(op.attributes["dot_dimension_numbers"])
    batches = list(numbers.lhs_batching_dimensions), list(numbers.rhs_batching_dimensions)
    types = {x.type.element_type for x in (*op.operands, op.result)}
    rounds = len(types) > 1 or "algorithm" in op.attributes
    if numbers.lhs_contracting_dimensions or rounds:
        return []
    free = itertools.count(len(batches[0]))
    return [
        [batch.index(axis) if axis in batch else next(free) for axis in range(x.type.rank)]
        for x, batch in zip(op.operands, batches, strict=True)
    ]


def _before_spreading(
    node: Node, axes: list[int], terms: ShapedArray
) -> tuple[Node, list[int], np.dtype]:
    """Goes back through broadcasts, and from complex to real. `axes` are its axes in the terms."""
    dtype, real = (
        terms.dtype,
        np.finfo(terms.dtype).dtype if terms.dtype.kind == "c" else terms.dtype,
    )
    while True:
        name, op, operands = node.step()
        if name not in ("broadcast_in_dim", "convert") or not operands[0].can_be_copied():
            return node, axes, dtype
        if name == "broadcast_in_dim":
            axes = [axes[i] for i in ir.DenseI64ArrayAttr(op.attributes["broadcast_dimensions"])]
        elif op.operands[0].type.element_type == mlir.dtype_to_ir_type(real):
            dtype = real
        elif op.operands[0].type != op.result.type:
            return node, axes, dtype
        node = operands[0]


def _as_weights(node: Node, axes: list[int], dtype: np.dtype, terms: ShapedArray) -> Weights:
    shape = shape_of(node.value)
    varying = {axis for axis, size in zip(axes, shape, strict=True) if size > 1}
    head_rank = max(varying, default=0)
    leading = {axis for axis in range(head_rank + 1) if terms.shape[axis] > 1}
    fits = axes == sorted(axes) and (not head_rank or varying == leading) and node.can_be_copied()
    return Weights(node, ShapedArray(shape, dtype), head_rank if fits else None)
