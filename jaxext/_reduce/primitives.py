"""`reduce`: a scatter into one bin, with its order and bits, but with no indices."""

import math
from collections.abc import Sequence
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.core import ShapedArray
from jax.extend.mlir import ir

from jaxext._core.bits import extreme_over_devices
from jaxext._core.definition import (
    BINNED,
    VALUES,
    AnyArray,
    Argument,
    AxisGroup,
    Call,
    Definition,
    Group,
    OutOfBounds,
    Tangents,
)
from jaxext._core.dtypes import in_dtype_of, in_kernel_dtype
from jaxext._core.ops import Op, check_combinable
from jaxext._core.registry import registered
from jaxext._core.shares import Share, merge_bits, summed_over_devices
from jaxext._core.small_work import Work
from jaxext._lowering.values import Context
from jaxext._reduce import calls, fallback
from jaxext._reduce.places import Span
from jaxext._types import Params


def reduce(op: Op, x: jax.Array, axes: Sequence[int]) -> jax.Array:
    """Takes adjacent axes together, the last first, so that nothing is transposed."""
    check_combinable(op, x)
    remaining = sorted(axes)
    while remaining:
        end = first = remaining.pop()
        while remaining and remaining[-1] == first - 1:
            first = remaining.pop()
        x = in_dtype_of(x, REDUCE.bind([in_kernel_dtype(x)], Span(first, end + 1 - first), op=op))
    return x


class _Reduce(Definition[Span]):
    name = "jaxext_reduce"
    data: ClassVar = {"values": VALUES}
    result = BINNED

    def params_of(self, call: Call[Span]) -> Params:
        return {"span": call.places, **call.params}

    def unpack(self, arrays: Sequence[AnyArray], params: Params) -> Call[Span]:
        return Call(tuple(arrays), params["span"], {"op": params["op"]})

    def index_arguments(self, call: Call[Span]) -> list[Argument]:
        return []

    def ranks(self, call: Call[Span]) -> dict[AxisGroup, int]:
        first, rank, _ = call.places
        return {Group.BATCH: 0, Group.OUTER: first, Group.BINS: 0, Group.POSITIONS: rank}

    def mapped_groups(self, mapped: Sequence[Argument]) -> Sequence[AxisGroup]:
        return Group.INNER, Group.OUTER

    def with_one_more(self, group: AxisGroup, places: Span) -> Span:
        return Span(places.first + (group is Group.OUTER), places.rank)

    def meeting_groups(self, call: Call[Span]) -> set[AxisGroup]:
        return {Group.POSITIONS}

    def out_of_bounds(self, call: Call[Span]) -> list[OutOfBounds]:
        return []

    def title(self, params: Params) -> str:
        return f"reduce-{params['op'].name.lower()}"

    def result_like(self, call: Call[Span]) -> ShapedArray:
        return call.data[0].update(weak_type=False)

    def is_piecewise_linear(self, call: Call[Span]) -> bool:
        return True

    def jvp(self, call: Call[Span], tangents: Tangents) -> tuple[jax.Array, jax.Array]:
        assert call.params["op"] == Op.ADD, "jaxext.max and min have a derivative of their own"
        result, tangent = (self.bind(x, call.places, op=Op.ADD) for x in (call.data, tangents))
        return result, tangent

    def transpose(self, call: Call[Span], cotangent: jax.Array, name: str) -> jax.Array:
        return jnp.broadcast_to(lax.expand_dims(cotangent, call.places.axes), call.data[0].shape)

    def on_share(self, call: Call[Span], share: Share) -> jax.Array:
        op, devices = call.params["op"], share.contributors
        if op == Op.ADD:
            return summed_over_devices(lambda x: self.bind(x, call.places, op=op), call.data, share)
        own = self.bind(call.data, call.places, op=op)
        if own.dtype.kind != "c":
            return extreme_over_devices(op, own, devices)
        # A complex value has no single key, so each device fills its own place in a list.
        places = lax.broadcasted_iota(np.int32, (lax.axis_size(devices), *own.shape), 0)
        listed = jnp.where(places == lax.axis_index(devices), own, 0)
        return reduce(op, merge_bits(listed, devices), [0])

    def custom_call(self, backend: str, ctx: Context, call: Call[Span]) -> ir.Value:
        return calls.reduce(backend, ctx, call.params["op"], call.data[0], call.places)

    def fallback(self, call: Call[Span]) -> jax.Array:
        return fallback.reduce(call.params["op"], call.data[0], call.places)

    def work(self, call: Call[Span]) -> Work:
        (x,), op = call.data, call.params["op"]
        return Work(op, x.aval.dtype, math.prod(x.shape[a] for a in call.places.axes), x.aval.size)

    def exactly(self, call: Call[Span]) -> jax.Array:
        return fallback.reduce_exactly(call.params["op"], call.data[0], call.places)


REDUCE = registered(_Reduce())
