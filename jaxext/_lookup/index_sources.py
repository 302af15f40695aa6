"""Saves a call the copy that XLA would make of its indices.

The kernels can themselves wrap negative indices, and a product's can read one column of `(m, 2)`
pairs. Where the program takes those steps, the call is given the array from before them.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from jax.core import ShapedArray
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo

from jaxext._core.index_rules import IndexRule
from jaxext._lowering.values import Typed, made_by, number_in, shape_of


class IndexSource(NamedTuple):
    array: Typed
    rule: IndexRule
    column: int = -1  # Of pairs, if that is what the array holds.


def sources_of(sides: Sequence[tuple[Typed, IndexRule, int]]) -> list[IndexSource]:
    """For indices, each with its rule and the size of its axis. All or none come from pairs."""
    plain = [unwrapped(*side) for side in sides]
    paired = [found for source in plain if (found := _before_slicing(source))]
    return paired if len(paired) == len(plain) else plain


def unwrapped(x: Typed, rule: IndexRule, n: int) -> IndexSource:
    """JAX writes `select(i < 0, i + n, i)`. The indices keep their shape."""
    select = made_by(_before_reshaping(x), "select")
    if select is None or rule.wrap_negative or not isinstance(x.aval.size, int):
        return IndexSource(x, rule)
    test, moved, indices = select.operands

    def is_applied(value: ir.Value, name: str, constant: int) -> bool:
        op = made_by(value, name)
        return (
            op is not None and op.operands[0] == indices and number_in(op.operands[1]) == constant
        )

    if not (is_applied(test, "compare", 0) and is_applied(moved, "add", n)):
        return IndexSource(x, rule)
    direction = stablehlo.ComparisonDirectionAttr(test.owner.attributes["comparison_direction"])
    if direction.value != "LT":
        return IndexSource(x, rule)
    given = Typed(stablehlo.reshape(x.value.type, indices), x.aval)
    return IndexSource(given, rule._replace(wrap_negative=True))


def _before_reshaping(x: Typed) -> ir.Value:
    """Goes back through the steps that keep every index in its place."""
    value = x.value
    while op := made_by(value, "reshape") or made_by(value, "broadcast_in_dim"):
        axes = op.attributes["broadcast_dimensions"] if "broadcast" in op.name else ()
        if math.prod(shape_of(op.operands[0])) != x.aval.size or list(axes) != sorted(axes):
            break
        value = op.operands[0]
    return value


def _before_slicing(source: IndexSource) -> IndexSource | None:
    x = source.array
    op = made_by(_before_reshaping(x), "slice") if x.ndim == 1 else None
    shapes = op and (shape_of(op.operands[0]), shape_of(op.result))
    if op is None or shapes != ((*x.shape, 2), (*x.shape, 1)):
        return None
    column = ir.DenseI64ArrayAttr(op.attributes["start_indices"])[1]
    pairs = Typed(op.operands[0], ShapedArray((*x.shape, 2), x.aval.dtype))
    return IndexSource(pairs, source.rule, column)
