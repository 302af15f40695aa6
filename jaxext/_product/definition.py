"""What the products' primitives have in common, however their entries are stored."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import TypeVar

import jax
from jax import lax
from jax.core import ShapedArray

from jaxext._core.definition import (
    AnyArray,
    Argument,
    AxisGroup,
    Call,
    Definition,
    Group,
    Tangents,
)
from jaxext._core.derivatives import multilinear_jvp
from jaxext._core.shapes import check_limit
from jaxext._core.shares import Share, summed_over_devices
from jaxext._lookup.order import LookupGroup
from jaxext._lowering.values import Typed
from jaxext._product.arguments import MAX_PRODUCT_SIZE
from jaxext._product.places import CodedPattern, Pattern, ProductGroup
from jaxext._types import Params

P = TypeVar("P", Pattern, CodedPattern)


class Product(Definition[P]):
    """It is linear in each array of data."""

    entries: AxisGroup = Group.POSITIONS

    def params_of(self, call: Call[P]) -> Params:
        pattern = jax.tree.structure(call.places, lambda x: isinstance(x, Typed))
        return {"pattern": pattern, **call.params}

    def unpack(self, arrays: Sequence[AnyArray], params: Params) -> Call[P]:
        own, count = dict(params), len(self.data)
        return Call(tuple(arrays[:count]), own.pop("pattern").unflatten(arrays[count:]), own)

    def ranks(self, call: Call[P]) -> dict[AxisGroup, int]:
        single = dict.fromkeys([*Group, *LookupGroup, *ProductGroup], 1)
        return single | {
            Group.BATCH: call.places.batch_rank,
            ProductGroup.HEADS: call.places.head_rank,
        }

    def mapped_groups(self, mapped: Sequence[Argument]) -> Sequence[AxisGroup]:
        if any(not argument.is_data for argument in mapped):
            return [Group.BATCH]
        layouts = [self.result, *(argument.layout for argument in mapped)]
        return [
            Group.INNER if all(Group.INNER in layout for layout in layouts) else ProductGroup.HEADS
        ]

    def with_one_more(self, group: AxisGroup, places: P) -> P:
        return dataclasses.replace(
            places,
            batch_rank=places.batch_rank + (group is Group.BATCH),
            head_rank=places.head_rank + (group is ProductGroup.HEADS),
        )

    def check_limits(self, call: Call[P]) -> None:
        layouts = {
            "rows": (Group.BINS,),
            "columns": (ProductGroup.COLUMNS,),
            "entries": (self.entries,),
            "values in a row": (ProductGroup.HEADS, Group.INNER),
        }
        for what, layout in layouts.items():
            check_limit("a product", math.prod(self.shape_of(call, layout)), MAX_PRODUCT_SIZE, what)

    def result_like(self, call: Call[P]) -> ShapedArray:
        return call.data[0].update(weak_type=False)

    def jvp(self, call: Call[P], tangents: Tangents) -> tuple[jax.Array, jax.Array]:
        return multilinear_jvp(self, call, tangents)

    def on_share(self, call: Call[P], share: Share) -> jax.Array:
        compute = functools.partial(self.bind, places=call.places, **call.params)
        return summed_over_devices(compute, call.data, share)


def own_starts(starts: jax.Array, share: Share) -> jax.Array:
    """Those of this device's rows, which then reads no other entries."""
    (n,) = share.own_n
    return lax.dynamic_slice_in_dim(starts, lax.axis_index(share.bin_axes[0]) * n, n + 1, -1)
