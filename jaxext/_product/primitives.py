"""`sparse_matmul` and `sampled_dot`, whose derivatives are made of each other.

dense arrays      (*batch, n, *heads, *inner)
weights and dots  (*batch, m, *heads)
"""

import dataclasses
from collections.abc import Callable
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.core import ShapedArray
from jax.extend.mlir import ir

from jaxext._core.definition import (
    INDICES,
    AnyArray,
    Argument,
    Axis,
    AxisGroup,
    Call,
    Group,
    OutOfBounds,
)
from jaxext._core.index_rules import Mode, OutOfRange
from jaxext._core.ops import Op
from jaxext._core.registry import registered
from jaxext._core.shapes import may_exceed
from jaxext._core.shares import Share
from jaxext._lookup.order import ORDER
from jaxext._lookup.places import Indexing, Lookup
from jaxext._lookup.primitives import gather
from jaxext._lookup.scatter import scatter
from jaxext._lowering.values import Context
from jaxext._product import calls, fallback
from jaxext._product.definition import Product, own_starts
from jaxext._product.places import BY_COLUMN, BY_ENTRY, BY_ROW, Pattern, ProductGroup, Side
from jaxext._types import Params

_ROWS_FOR_A_TERM = 2  # Of a total, which are zeroed and added in the time that a term is stored.


def sparse_matmul(weights: jax.Array | None, pattern: Pattern, x: jax.Array, n: int) -> jax.Array:
    """The weights are None, or have the precision of `x`, or 32 bits for its 64."""
    if weights is None:
        return NEIGHBOUR_SUM.bind([x], pattern, n=n)
    return SPARSE_MATMUL.bind([x, weights], pattern, n=n)


def sampled_dot(a: jax.Array, b: jax.Array, pattern: Pattern, real: bool = False) -> jax.Array:
    """`real` keeps only the real part of a complex result."""
    return SAMPLED_DOT.bind([a, b], pattern, real=real)


def _with_a_column_for_each_entry(x: AnyArray, pattern: Pattern) -> tuple[Lookup, Pattern]:
    """What gathers the rows of `x` that the entries name, and the pattern that reads the result."""
    rows, cols, axis = pattern.rows, pattern.cols, pattern.batch_rank
    # A matrix's padding is on purpose, so `checkify` must not see it dropped.
    is_matrix = rows.compressed and not cols.reads_zeros
    rule = cols.rule._replace(out_of_range=OutOfRange.CLIP) if is_matrix else cols.rule
    indexing = Indexing(axis, Mode(rule, rule), axis, cols.sorted, known=cols.known)
    m, n = cols.indices.shape[-1], x.shape[axis]
    entries = lax.broadcasted_iota(np.int32, cols.indices.shape, axis)
    if not cols.reads_zeros:
        entries = jnp.where(cols.rule.bins(cols.indices, n, jnp) == n, m, entries)
    if rows.compressed and rows.compressed.partners is not None:
        partners = rows.compressed.positions
        rows = dataclasses.replace(rows, compressed=rows.compressed._replace(partners=partners))
    pattern = dataclasses.replace(
        pattern, rows=rows, cols=Side(entries, reads_zeros=cols.reads_zeros)
    )
    return Lookup(cols.indices, indexing, cols.order), pattern


class _OverPattern(Product[Pattern]):
    _read_by_index: ClassVar = [BY_COLUMN]

    def index_arguments(self, call: Call[Pattern]) -> list[Argument]:
        sides = {
            ProductGroup.ROW_STARTS: call.places.rows,
            ProductGroup.COLUMN_STARTS: call.places.cols,
        }
        return [
            Argument(name, INDICES)
            if name == "indices"
            else Argument(name, (Group.BATCH, starts) if name == "starts" else ORDER)
            for starts, side in sides.items()
            for name, _ in side.named_arrays()
        ]

    def with_one_more(self, group: AxisGroup, places: Pattern) -> Pattern:
        if group is Group.BATCH:
            rows, cols = (dataclasses.replace(s, known=None) for s in (places.rows, places.cols))
            places = dataclasses.replace(places, rows=rows, cols=cols)
        return super().with_one_more(group, places)

    def out_of_bounds(self, call: Call[Pattern]) -> list[OutOfBounds]:
        """A matrix that has been compressed has set its padding aside on purpose."""
        pattern, axis, found = call.places, call.places.batch_rank, []
        for side, layout in [(pattern.rows, BY_ROW), (pattern.cols, BY_COLUMN)]:
            shape = self.shape_of(call, layout)
            mask = side.rule.bins(side.indices, shape[axis], jnp) == shape[axis]
            found.append(OutOfBounds(mask, shape, axis, side.indices))
        return [] if pattern.rows.compressed or pattern.cols.compressed else found

    def sparsely_read(self, call: Call[Pattern]) -> list[str]:
        axis, m = call.places.batch_rank, call.places.rows.indices.shape[-1]
        named = zip(self.data.items(), call.data, strict=True)
        return [
            name
            for (name, layout), x in named
            if layout in self._read_by_index and may_exceed(x.shape[axis], m)
        ]

    def narrowed(self, name: str) -> Callable[[Call], Call]:
        return lambda call: self._narrowed(call, name, gather)[0]

    def add_transpose(
        self, call: Call[Pattern], cotangent: jax.Array, name: str, total: jax.Array
    ) -> jax.Array | None:
        axis, m = call.places.batch_rank, call.places.rows.indices.shape[-1]
        is_fixed = name in self.sparsely_read(call) and isinstance(total.shape[axis] - m, int)
        if not is_fixed or total.shape[axis] < _ROWS_FOR_A_TERM * m:
            return None

        def shaped(x: ShapedArray, lookup: Lookup) -> ShapedArray:
            return ShapedArray(lookup.indexing.values_of(x.shape, lookup.indices.shape), x.dtype)

        narrow, lookup = self._narrowed(call, name, shaped)
        return scatter(Op.ADD, total, self.transpose(narrow, cotangent, name), lookup)

    def _narrowed(
        self, call: Call[Pattern], name: str, read: Callable[[AnyArray, Lookup], AnyArray]
    ) -> tuple[Call[Pattern], Lookup]:
        number, by_row = list(self.data).index(name), self.data[name] == BY_ROW
        data, pattern = list(call.data), call.places.transposed if by_row else call.places
        lookup, pattern = _with_a_column_for_each_entry(data[number], pattern)
        data[number] = read(data[number], lookup)
        return Call(tuple(data), pattern.transposed if by_row else pattern, call.params), lookup


class SparseMatmul(_OverPattern):
    name = "jaxext_sparse_matmul"
    data: ClassVar = {"x": BY_COLUMN, "weights": BY_ENTRY}
    result = BY_ROW

    def title(self, params: Params) -> str:
        return "sparse_matmul"

    def given_sizes(self, call: Call[Pattern]) -> dict[Axis, int]:
        return {Axis(Group.BINS, 0): call.params["n"]}

    def transpose(self, call: Call[Pattern], cotangent: jax.Array, name: str) -> jax.Array:
        (x, *weights), pattern, _ = call
        if name == "x":
            n = x.shape[pattern.batch_rank]
            return self.bind([cotangent, *weights], pattern.transposed, n=n)
        dtype = weights[0].dtype
        return sampled_dot(cotangent, x, pattern, real=dtype.kind != x.dtype.kind).astype(dtype)

    def writes_little(self, call: Call[Pattern]) -> bool:
        return len(call.data) <= 2 and call.places.rows.is_mostly_empty(call.params["n"])

    def meeting_groups(self, call: Call[Pattern]) -> set[AxisGroup]:
        return {Group.POSITIONS}

    def on_share(self, call: Call[Pattern], share: Share) -> jax.Array:
        pattern, rows = call.places, call.places.rows.plain()
        # With its own starts, a device still has the indices of the whole, so it may not read them.
        reads_indices = share.contributors or pattern.rows.is_mostly_empty(share.own_n[0])
        if (compressed := pattern.rows.compressed) and not reads_indices:
            compressed = compressed._replace(starts=own_starts(compressed.starts, share))
            rows = dataclasses.replace(pattern.rows, compressed=compressed)
        elif any(share.bin_axes):
            indexing = Indexing(pattern.batch_rank, Mode(rows.rule, rows.rule), pattern.batch_rank)
            rows = Side(Lookup(rows.indices, indexing).own(share, rows.rule).indices)
        pattern = dataclasses.replace(pattern, rows=rows, cols=pattern.cols.plain())
        return super().on_share(Call(call.data, pattern, {"n": share.own_n[0]}), share)

    def custom_call(self, backend: str, ctx: Context, call: Call[Pattern]) -> ir.Value:
        return calls.sparse_matmul(backend, ctx, call.places, *call.data)

    def fallback(self, call: Call[Pattern]) -> jax.Array:
        return fallback.sparse_matmul(call.places, call.params["n"], *call.data)


class _NeighbourSum(SparseMatmul):
    """With all weights one."""

    name = "jaxext_neighbour_sum"
    data: ClassVar = {"x": BY_COLUMN}


class _SampledDot(_OverPattern):
    name = "jaxext_sampled_dot"
    data: ClassVar = {"a": BY_ROW, "b": BY_COLUMN}
    result = BY_ENTRY
    _read_by_index: ClassVar = [BY_ROW, BY_COLUMN]

    def title(self, params: Params) -> str:
        return "sampled_dot"

    def result_like(self, call: Call[Pattern]) -> ShapedArray:
        a = super().result_like(call)
        return a.update(dtype=np.finfo(a.dtype).dtype) if call.params["real"] else a

    def transpose(self, call: Call[Pattern], cotangent: jax.Array, name: str) -> jax.Array:
        (a, b), pattern, _ = call
        if name == "b":
            a, b, pattern = b, a, pattern.transposed
        return sparse_matmul(cotangent, pattern, b, a.shape[pattern.batch_rank])

    def meeting_groups(self, call: Call[Pattern]) -> set[AxisGroup]:
        return {Group.INNER}

    def custom_call(self, backend: str, ctx: Context, call: Call[Pattern]) -> ir.Value:
        return calls.sampled_dot(backend, ctx, call.places, *call.data)

    def fallback(self, call: Call[Pattern]) -> jax.Array:
        dots = fallback.sampled_dot(call.places, *call.data)
        return dots.real if call.params["real"] else dots


SPARSE_MATMUL, NEIGHBOUR_SUM, SAMPLED_DOT = map(
    registered, (SparseMatmul(), _NeighbourSum(), _SampledDot())
)
