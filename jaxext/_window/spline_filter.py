"""The filter that turns samples along one axis into the coefficients of a spline through them."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.mlir import ir

from jaxext._core.definition import (
    BINNED,
    AnyArray,
    Argument,
    AxisGroup,
    Call,
    Definition,
    Group,
    OutOfBounds,
    Tangents,
)
from jaxext._core.derivatives import multilinear_jvp
from jaxext._core.registry import registered
from jaxext._core.shares import Share
from jaxext._lowering.values import Context
from jaxext._types import Params
from jaxext._window import calls, fallback
from jaxext._window.modes import EdgeMode
from jaxext._window.on_coordinates import scaled


class Along(NamedTuple):
    axis: int

    @property
    def arrays(self) -> tuple[AnyArray, ...]:
        return ()


def filter_axis(x: jax.Array, axis: int, order: int, mode: EdgeMode) -> jax.Array:
    """The mode is one that repeats, and the dtype is float32 or wider."""
    return FILTER.bind([x], Along(axis), order=order, mode=mode)


class _Filter(Definition[Along]):
    name = "jaxext_spline_filter"
    data: ClassVar = {"input": BINNED}
    result = BINNED

    def params_of(self, call: Call[Along]) -> Params:
        return {"axis": call.places.axis, **call.params}

    def unpack(self, arrays: Sequence[AnyArray], params: Params) -> Call[Along]:
        own = dict(params)
        return Call(tuple(arrays), Along(own.pop("axis")), own)

    def index_arguments(self, call: Call[Along]) -> list[Argument]:
        return []

    def ranks(self, call: Call[Along]) -> dict[AxisGroup, int]:
        return {Group.BATCH: 0, Group.OUTER: call.places.axis, Group.BINS: 1}

    def mapped_groups(self, mapped: Sequence[Argument]) -> Sequence[AxisGroup]:
        return Group.INNER, Group.OUTER

    def with_one_more(self, group: AxisGroup, places: Along) -> Along:
        return Along(places.axis + (group is Group.OUTER))

    def meeting_groups(self, call: Call[Along]) -> set[AxisGroup]:
        return set()

    def out_of_bounds(self, call: Call[Along]) -> list[OutOfBounds]:
        return []

    def title(self, params: Params) -> str:
        return "spline_filter"

    def is_piecewise_linear(self, call: Call[Along]) -> bool:
        return True

    def jvp(self, call: Call[Along], tangents: Tangents) -> tuple[jax.Array, jax.Array]:
        return multilinear_jvp(self, call, tangents)

    def transpose(self, call: Call[Along], cotangent: jax.Array, name: str) -> jax.Array:
        """Its matrix is symmetric, except that a mirror has each end cell half as often."""
        if call.params["mode"] != EdgeMode.MIRROR:
            return self.bind([cotangent], call.places, **call.params)
        axis, real = call.places.axis, jnp.finfo(cotangent.dtype).dtype
        n = cotangent.shape[axis]
        cells = lax.broadcasted_iota(np.int32, (*[1] * axis, n), axis)
        doubled = 1 + ((cells == 0) | (cells == n - 1)).astype(real)
        return scaled(
            self.bind([scaled(cotangent, doubled)], call.places, **call.params), 1 / doubled
        )

    def on_share(self, call: Call[Along], share: Share) -> jax.Array:
        """The devices trade parts of lines for whole ones, and back."""
        (names,), x = share.bin_axes, jnp.moveaxis(call.data[0], call.places.axis, 0)
        lines = x.reshape(len(x), -1)
        padded = jnp.pad(lines, [(0, 0), (0, -lines.shape[1] % lax.axis_size(names))])
        whole = self.bind(
            [lax.all_to_all(padded, names, 1, 0, tiled=True)], Along(0), **call.params
        )
        own = lax.all_to_all(whole, names, 0, 1, tiled=True)[:, : lines.shape[1]]
        return jnp.moveaxis(own.reshape(x.shape), 0, call.places.axis)

    def custom_call(self, backend: str, ctx: Context, call: Call[Along]) -> ir.Value:
        return calls.spline_filter(backend, ctx, call.data[0], call.places.axis, **call.params)

    def fallback(self, call: Call[Along]) -> jax.Array:
        return fallback.spline_filter(call.data[0], call.places.axis, **call.params)


FILTER = registered(_Filter())
