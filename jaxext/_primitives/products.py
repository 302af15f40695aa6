"""`sparse_matmul` and `sampled_dot`, whose derivatives are made of each other.

dense arrays      (*batch, n, *heads, *inner)
weights and dots  (*batch, m, *heads)
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxext._primitives import fallback, product_calls
from jaxext._primitives.definition import (
    INDICES,
    ORDER,
    Argument,
    Axis,
    Call,
    Definition,
    Group,
    Layout,
    Role,
    Stray,
)
from jaxext._primitives.derivatives import multilinear_jvp
from jaxext._primitives.gathers import gather
from jaxext._primitives.indexing import Indexing, Lookup, Mode, OutOfRange
from jaxext._primitives.mlir_values import Typed
from jaxext._primitives.pattern import Pattern, Side
from jaxext._primitives.shapes import may_exceed
from jaxext._primitives.shares import Share, summed_over_devices

_BY_ROW: Layout = Group.BATCH, Group.BINS, Group.HEADS, Group.INNER
_BY_COLUMN: Layout = Group.BATCH, Group.COLUMNS, Group.HEADS, Group.INNER
_BY_ENTRY: Layout = Group.BATCH, Group.POSITIONS, Group.HEADS


def sparse_matmul(weights: Any, pattern: Pattern, x: jax.Array, n: int) -> jax.Array:
    """The weights are None, or have the dtype of `x` or of its real part."""
    if weights is None:
        return NEIGHBOUR_SUM.bind([x], pattern, n=n)
    return SPARSE_MATMUL.bind([x, weights], pattern, n=n)


def sampled_dot(a: jax.Array, b: jax.Array, pattern: Pattern, real: bool = False) -> jax.Array:
    """`real` keeps only the real part of a complex result."""
    return SAMPLED_DOT.bind([a, b], pattern, real=real)


def _with_a_column_for_each_entry(x: jax.Array, pattern: Pattern) -> tuple[jax.Array, Pattern]:
    """The rows of `x` that the entries name, and the pattern that reads them from there."""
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
    return gather(x, Lookup(cols.indices, indexing, cols.order)), pattern


class _Product(Definition):
    """It is linear in each array of data."""

    def params_of(self, call: Call) -> dict[str, Any]:
        pattern = jax.tree.structure(call.lookup, lambda x: isinstance(x, Typed))
        return {"pattern": pattern, **call.params}

    def unpack(self, arrays: Sequence[Any], params: dict[str, Any]) -> Call:
        own, count = dict(params), len(self.data)
        return Call(tuple(arrays[:count]), own.pop("pattern").unflatten(arrays[count:]), own)

    def index_arguments(self, call: Call) -> list[Argument]:
        sides = {Group.ROW_STARTS: call.lookup.rows, Group.COLUMN_STARTS: call.lookup.cols}
        return [
            Argument(name, Role.INDICES, INDICES)
            if name == "indices"
            else Argument(name, Role.ORDER, (Group.BATCH, starts) if name == "starts" else ORDER)
            for starts, side in sides.items()
            for name, _ in side.named_arrays()
        ]

    def ranks(self, call: Call) -> dict[Group, int]:
        single = {group: 1 for group in Group if group is not Group.INNER}
        return single | {Group.BATCH: call.lookup.batch_rank, Group.HEADS: call.lookup.head_rank}

    def mapped_groups(self, mapped: Sequence[Argument]) -> Sequence[Group]:
        if any(argument.role is not Role.DATA for argument in mapped):
            return [Group.BATCH]
        layouts = [self.result, *(argument.layout for argument in mapped)]
        return [Group.INNER if all(Group.INNER in layout for layout in layouts) else Group.HEADS]

    def with_one_more(self, group: Group, lookup: Pattern) -> Pattern:
        if group is Group.BATCH:
            rows, cols = (dataclasses.replace(s, known=None) for s in (lookup.rows, lookup.cols))
            return Pattern(rows, cols, lookup.batch_rank + 1, lookup.head_rank)
        return dataclasses.replace(lookup, head_rank=lookup.head_rank + (group is Group.HEADS))

    def strays(self, call: Call) -> list[Stray]:
        """A matrix that has been compressed has set its padding aside on purpose."""
        pattern, axis, found = call.lookup, call.lookup.batch_rank, []
        for side, layout in [(pattern.rows, _BY_ROW), (pattern.cols, _BY_COLUMN)]:
            shape = self.shape_of(call, layout)
            mask = side.rule.bins(side.indices, shape[axis], jnp) == shape[axis]
            found.append(Stray(mask, shape, axis, side.indices))
        return [] if pattern.rows.compressed or pattern.cols.compressed else found

    def sparsely_read(self, call: Call) -> list[str]:
        axis, m = call.lookup.batch_rank, call.lookup.rows.indices.shape[-1]
        named = zip(self.data.items(), call.data, strict=True)
        return [
            name
            for (name, layout), x in named
            if layout != _BY_ENTRY and may_exceed(x.shape[axis], m)
        ]

    def narrowed(self, name: str) -> Callable[[Call], Call]:
        number, by_row = list(self.data).index(name), self.data[name] == _BY_ROW

        def narrow(call: Call) -> Call:
            data, pattern = list(call.data), call.lookup.transposed if by_row else call.lookup
            data[number], pattern = _with_a_column_for_each_entry(data[number], pattern)
            return Call(tuple(data), pattern.transposed if by_row else pattern, call.params)

        return narrow

    def result_like(self, call: Call) -> Any:
        return call.data[0].update(weak_type=False)

    def jvp(self, call: Call, tangents: Sequence[Any]) -> tuple[jax.Array, jax.Array]:
        return multilinear_jvp(self, call, tangents)

    def on_share(self, call: Call, share: Share) -> jax.Array:
        compute = functools.partial(self.bind, lookup=call.lookup, **call.params)
        return summed_over_devices(compute, call.data, share)


class _SparseMatmul(_Product):
    name = "jaxext_sparse_matmul"
    data: ClassVar = {"x": _BY_COLUMN, "weights": _BY_ENTRY}
    result = _BY_ROW

    def title(self, **params: Any) -> str:
        return "sparse_matmul"

    def given_sizes(self, call: Call) -> dict[Axis, Any]:
        return {Axis(Group.BINS, 0): call.params["n"]}

    def transpose(self, call: Call, cotangent: jax.Array, name: str) -> jax.Array:
        (x, *weights), pattern, _ = call
        if name == "x":
            n = x.shape[pattern.batch_rank]
            return self.bind([cotangent, *weights], pattern.transposed, n=n)
        return sampled_dot(cotangent, x, pattern, real=weights[0].dtype != x.dtype)

    def meeting_groups(self, call: Call) -> set[Group]:
        return {Group.POSITIONS}

    def on_share(self, call: Call, share: Share) -> jax.Array:
        pattern, rows = call.lookup, call.lookup.rows.plain()
        if any(share.bin_axes):
            indexing = Indexing(pattern.batch_rank, Mode(rows.rule, rows.rule), pattern.batch_rank)
            rows = Side(share.own(Lookup(rows.indices, indexing), rows.rule).indices)
        pattern = dataclasses.replace(pattern, rows=rows, cols=pattern.cols.plain())
        return super().on_share(Call(call.data, pattern, {"n": share.own_n[0]}), share)

    def custom_call(self, backend: str, ctx: Any, call: Call) -> Any:
        return product_calls.sparse_matmul(backend, ctx, call.lookup, *call.data)

    def fallback(self, call: Call) -> jax.Array:
        return fallback.sparse_matmul(call.lookup, call.params["n"], *call.data)


class _NeighbourSum(_SparseMatmul):
    """With all weights one."""

    name = "jaxext_neighbour_sum"
    data: ClassVar = {"x": _BY_COLUMN}


class _SampledDot(_Product):
    name = "jaxext_sampled_dot"
    data: ClassVar = {"a": _BY_ROW, "b": _BY_COLUMN}
    result = _BY_ENTRY

    def title(self, **params: Any) -> str:
        return "sampled_dot"

    def result_like(self, call: Call) -> Any:
        a = super().result_like(call)
        return a.update(dtype=np.finfo(a.dtype).dtype) if call.params["real"] else a

    def transpose(self, call: Call, cotangent: jax.Array, name: str) -> jax.Array:
        (a, b), pattern, _ = call
        if name == "b":
            a, b, pattern = b, a, pattern.transposed
        return sparse_matmul(cotangent, pattern, b, a.shape[pattern.batch_rank])

    def meeting_groups(self, call: Call) -> set[Group]:
        return {Group.INNER}

    def custom_call(self, backend: str, ctx: Any, call: Call) -> Any:
        return product_calls.sampled_dot(backend, ctx, call.lookup, *call.data)

    def fallback(self, call: Call) -> jax.Array:
        dots = fallback.sampled_dot(call.lookup, *call.data)
        return dots.real if call.params["real"] else dots


SPARSE_MATMUL, NEIGHBOUR_SUM, SAMPLED_DOT = _SparseMatmul(), _NeighbourSum(), _SampledDot()
