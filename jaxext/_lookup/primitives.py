"""`gather` and its transpose, `bin_sum`, and what all primitives on a Lookup share.

Transposes do not conjugate.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.core import ShapedArray
from jax.extend.mlir import ir

from jaxext._core.definition import (
    BINNED,
    INDICES,
    VALUES,
    AnyArray,
    Argument,
    Axis,
    AxisGroup,
    Call,
    Definition,
    Group,
    OutOfBounds,
    Tangents,
)
from jaxext._core.dtypes import in_dtype_of, in_kernel_dtype, kernel_fill, summing_dtype
from jaxext._core.index_rules import OutOfRange
from jaxext._core.ops import Op, check_combinable
from jaxext._core.registry import registered
from jaxext._core.shares import Share, merge_bits
from jaxext._core.small_work import Work
from jaxext._lookup import calls, fallback
from jaxext._lookup.order import ORDER, LookupGroup, Order
from jaxext._lookup.places import Lookup
from jaxext._lowering.values import Context, is_computed
from jaxext._types import Params


class LookupDefinition(Definition[Lookup]):
    """Its arrays are its data, the indices, and if `planned` the two of their Order."""

    def params_of(self, call: Call[Lookup]) -> Params:
        planned = call.places.order is not None
        return {"indexing": call.places.indexing, "planned": planned, **call.params}

    def unpack(self, arrays: Sequence[AnyArray], params: Params) -> Call[Lookup]:
        own = dict(params)
        indices, *order = arrays[len(self.data) :]
        lookup = Lookup(indices, own.pop("indexing"), Order(*order) if own.pop("planned") else None)
        return Call(tuple(arrays[: len(self.data)]), lookup, own)

    def index_arguments(self, call: Call[Lookup]) -> list[Argument]:
        order = [Argument(name, ORDER) for name in Order._fields if call.places.order]
        return [Argument("indices", INDICES), *order]

    def ranks(self, call: Call[Lookup]) -> dict[AxisGroup, int]:
        indexing = call.places.indexing
        return {
            Group.BATCH: indexing.batch_rank,
            Group.OUTER: indexing.axis - indexing.batch_rank,
            Group.BINS: indexing.span,
            Group.POSITIONS: call.places.indices.ndim - indexing.batch_rank,
            LookupGroup.SLOTS: 1,
        }

    def mapped_groups(self, mapped: Sequence[Argument]) -> Sequence[AxisGroup]:
        is_data = [argument.is_data for argument in mapped]
        if all(is_data):
            return Group.INNER, Group.OUTER
        # With one operand for all, these are just more indices.
        more_indices = not any(is_data) and Group.POSITIONS in self.result
        return [Group.POSITIONS if more_indices else Group.BATCH]

    def with_one_more(self, group: AxisGroup, places: Lookup) -> Lookup:
        indexing = places.indexing
        changes: dict[AxisGroup, Params] = {
            Group.BATCH: {
                "axis": indexing.axis + 1,
                "batch_rank": indexing.batch_rank + 1,
                "known": None,
            },
            Group.OUTER: {"axis": indexing.axis + 1},
            Group.POSITIONS: {"sorted": False, "unique": False, "known": None},
            Group.INNER: {},
        }
        order = None if group is Group.POSITIONS else places.order
        return Lookup(places.indices, replace(indexing, **changes[group]), order)

    def same_axes(self, call: Call[Lookup]) -> dict[Axis, Axis]:
        positions = self.axes(call)((Group.POSITIONS,))
        return {positions[p]: Axis(Group.BINS, b) for b, p in call.places.indexing.whole_axes}

    def meeting_groups(self, call: Call[Lookup]) -> set[AxisGroup]:
        return {Group.BINS, *[Group.POSITIONS] * self.sums_positions(call)}

    def out_of_bounds(self, call: Call[Lookup]) -> list[OutOfBounds]:
        indices, indexing, _ = call.places
        shape = self.shape_of(call, BINNED)
        n = math.prod(indexing.n_of(shape))
        mask = indexing.mode.write.bins(indices, n, jnp) == n
        return [OutOfBounds(mask, shape, indexing.axis if indexing.span == 1 else None, indices)]

    def is_piecewise_linear(self, call: Call[Lookup]) -> bool:
        return True

    def sums_positions(self, call: Call[Lookup]) -> bool:
        """Whether devices can each take some of the positions, and add up what they get."""
        return False

    def moved(self, op: Op, call: Call[Lookup]) -> Work:
        """The work of combining each of the values with its bin."""
        terms, values = (math.prod(self.shape_of(call, x)) for x in [(Group.POSITIONS,), VALUES])
        return Work(op, call.data[0].aval.dtype, terms, values)


def gather(operand: jax.Array, lookup: Lookup, fill: bytes = b"") -> jax.Array:
    """`fill` is the element that a dropped index reads. Empty means zero."""
    wide, fill = in_kernel_dtype(operand), kernel_fill(fill, operand)
    return in_dtype_of(operand, GATHER.bind([wide], lookup, fill=fill))


def bin_sum(updates: jax.Array, lookup: Lookup, n: tuple[int, ...]) -> jax.Array:
    """A scatter-add that writes its own zeros, in bins of shape `n`."""
    check_combinable(Op.ADD, updates)
    return in_dtype_of(updates, BIN_SUM.bind([in_kernel_dtype(updates)], lookup, n=n))


def bin_sum_of_share(updates: jax.Array, lookup: Lookup, share: Share) -> jax.Array:
    """Half precision stays widened if several devices contribute, so that it is rounded once."""
    lookup = lookup.own(share, lookup.indexing.mode.write)
    if not share.contributors:
        return bin_sum(updates, lookup, share.own_n)
    wide = updates.astype(summing_dtype(updates.dtype))
    return lax.psum(bin_sum(wide, lookup, share.own_n), share.contributors)


class _Gather(LookupDefinition):
    name = "jaxext_gather"
    data: ClassVar = {"operand": BINNED}
    result = VALUES
    computes = False

    def title(self, params: Params) -> str:
        return "gather"

    def jvp(self, call: Call[Lookup], tangents: Tangents) -> tuple[jax.Array, jax.Array]:
        return gather(call.data[0], call.places, **call.params), gather(tangents[0], call.places)

    def transpose(self, call: Call[Lookup], cotangent: jax.Array, name: str) -> jax.Array:
        return bin_sum(cotangent, call.places, call.places.indexing.n_of(call.data[0].shape))

    def on_share(self, call: Call[Lookup], share: Share) -> jax.Array:
        (operand,), lookup, params = call
        rule, fill = lookup.indexing.mode.read, params["fill"]
        if not share.owners:
            return gather(operand, lookup.own(share, rule), fill)
        values = merge_bits(gather(operand, lookup.own(share, rule)), share.owners)
        if not fill or rule.out_of_range != OutOfRange.DROP:
            return values
        dropped = lookup.bins_among_all(share, rule) == math.prod(share.n)
        return fallback.filled(dropped, fill, values, lookup.indexing)

    def custom_call(self, backend: str, ctx: Context, call: Call[Lookup]) -> ir.Value:
        return calls.gather(backend, ctx, call.data[0], call.places, **call.params)

    def fallback(self, call: Call[Lookup]) -> jax.Array:
        return fallback.gather(call.data[0], call.places, **call.params)

    def work(self, call: Call[Lookup]) -> Work:
        (table,), (indices, *_), work = call.data, call.places, self.moved(Op.SET, call)
        return work.as_read(table.aval, indices.aval.size, is_computed(indices.value))


class _BinSum(LookupDefinition):
    name = "jaxext_bin_sum"
    data: ClassVar = {"updates": VALUES}
    result = BINNED

    def title(self, params: Params) -> str:
        return "scatter-add"

    def result_like(self, call: Call[Lookup]) -> ShapedArray:
        return call.data[0].update(weak_type=False)

    def given_sizes(self, call: Call[Lookup]) -> dict[Axis, int]:
        return {Axis(Group.BINS, number): size for number, size in enumerate(call.params["n"])}

    def jvp(self, call: Call[Lookup], tangents: Tangents) -> tuple[jax.Array, jax.Array]:
        (updates,), lookup, params = call
        return bin_sum(updates, lookup, **params), bin_sum(tangents[0], lookup, **params)

    def transpose(self, call: Call[Lookup], cotangent: jax.Array, name: str) -> jax.Array:
        return gather(cotangent, call.places)

    def sums_positions(self, call: Call[Lookup]) -> bool:
        return True

    def on_share(self, call: Call[Lookup], share: Share) -> jax.Array:
        return in_dtype_of(call.data[0], bin_sum_of_share(call.data[0], call.places, share))

    def custom_call(self, backend: str, ctx: Context, call: Call[Lookup]) -> ir.Value:
        return calls.scatter(backend, ctx, Op.ADD, None, call.data[0], call.places)

    def fallback(self, call: Call[Lookup]) -> jax.Array:
        return fallback.scatter(Op.ADD, self._zeros(call), call.data[0], call.places)

    def work(self, call: Call[Lookup]) -> Work:
        return self.moved(Op.ADD, call)

    def exactly(self, call: Call[Lookup]) -> jax.Array:
        add = fallback.exactly(Op.ADD)
        return fallback.in_order(add, self._zeros(call), call.data[0], call.places)

    def _zeros(self, call: Call[Lookup]) -> jax.Array:
        return jnp.zeros(self.shape_of(call, BINNED), call.data[0].dtype)


GATHER, BIN_SUM = registered(_Gather()), registered(_BinSum())
