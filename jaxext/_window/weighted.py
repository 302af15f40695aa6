"""`interpolate`, `spread` and the gradient of their weights.

All three are derivatives of one number: the real part of the sum of `values * interpolate(grid)`.
By the values it is `interpolate`, by the grid `spread`, and by an axis's weights the third. That
number is linear in each of them, so the derivatives of each primitive are made of the others.
"""

import abc
import functools
import math
from collections.abc import Sequence
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax.core import ShapedArray
from jax.extend.mlir import ir

from jaxext._core.definition import (
    BINNED,
    VALUES,
    AnyArray,
    Axis,
    AxisGroup,
    Call,
    Group,
    Layout,
    Tangents,
)
from jaxext._core.derivatives import added
from jaxext._core.registry import registered
from jaxext._core.shapes import may_exceed
from jaxext._core.shares import Share, summed_over_devices
from jaxext._lowering.values import Context
from jaxext._types import Params
from jaxext._window import calls, fallback
from jaxext._window.places import TAPS, Windows
from jaxext._window.primitives import WindowDefinition, added_over_devices, zeros_like_grid


def interpolate(
    grid: jax.Array, weights: Sequence[jax.Array], windows: Windows, fill: bytes
) -> jax.Array:
    """The weights have the dtype of the grid's real part."""
    return INTERPOLATE.bind([grid, *weights], windows, fill=fill)


def spread(
    grid: jax.Array, values: jax.Array, weights: Sequence[jax.Array], windows: Windows
) -> jax.Array:
    return SPREAD.bind([grid, values, *weights], windows, fill=b"")


def total_in(given: dict[str, AnyArray]) -> jax.Array:
    """What the derivative by the grid is added to."""
    return given["total"] if "total" in given else zeros_like_grid(given["grid"], given["values"])


class Weighted(WindowDefinition):
    """Its data end in its factors, which give the weights. Each has the parameter `fill`."""

    output: str  # Which of the grid, the values and the factors its result stands for.

    @abc.abstractmethod
    def factors(self, call: Call[Windows]) -> dict[str, Layout]:
        """Those that this call takes."""

    @abc.abstractmethod
    def derivative(
        self, name: str, given: dict[str, AnyArray], windows: Windows, params: Params
    ) -> jax.Array:
        """Of the one number, by the array with that name, of which only the shape is read."""

    def data_of(self, call: Call[Windows]) -> dict[str, Layout]:
        return self.data | self.factors(call)

    def result_like(self, call: Call[Windows]) -> ShapedArray:
        return call.data[0].update(weak_type=False)

    def jvp(self, call: Call[Windows], tangents: Tangents) -> tuple[jax.Array, jax.Array]:
        total = None
        for name, tangent in zip(self.data_of(call), tangents, strict=True):
            if tangent is not None:
                total = (
                    tangent if name == "operand" else self.add_tangent(total, call, name, tangent)
                )
        assert total is not None
        return self.bind(call.data, call.places, **call.params), total

    def add_tangent(
        self, total: jax.Array | None, call: Call[Windows], name: str, tangent: jax.Array
    ) -> jax.Array:
        """Adds what the named array's tangent does to the result. None stands for zeros."""
        data = dict(zip(self.data_of(call), call.data, strict=True)) | {name: tangent}
        params = call.params | {"fill": b""} if name == "grid" else call.params
        return self.add_call(total, Call(tuple(data.values()), call.places, params))

    def add_call(self, total: jax.Array | None, call: Call[Windows]) -> jax.Array:
        return added(total, self.bind(call.data, call.places, **call.params))

    def transpose(self, call: Call[Windows], cotangent: jax.Array, name: str) -> jax.Array:
        if name == "operand":
            return cotangent
        given = dict(zip(self.data_of(call), call.data, strict=True))
        return self.derivative(name, given | {self.output: cotangent}, call.places, call.params)

    def add_transpose(
        self, call: Call[Windows], cotangent: jax.Array, name: str, total: jax.Array
    ) -> jax.Array | None:
        if name != "grid":
            return None
        given = dict(zip(self.data_of(call), call.data, strict=True))
        given |= {self.output: cotangent, "total": total}
        return self.derivative(name, given, call.places, call.params)

    def sparsely_read(self, call: Call[Windows]) -> list[str]:
        cells, points = (
            math.prod(self.shape_of(call, (g,))) for g in (Group.BINS, Group.POSITIONS)
        )
        return ["grid"] * may_exceed(cells, points * math.prod(self.window_size(call)))

    def meeting_groups(self, call: Call[Windows]) -> set[AxisGroup]:
        return {Group.INNER, Group.BINS}

    def on_share(self, call: Call[Windows], share: Share) -> jax.Array:
        compute = functools.partial(self.bind, places=call.places.own(share), **call.params)
        everyone = share._replace(contributors=share.contributors + share.owners)
        dtype = self.result_like(call._replace(data=(jax.typeof(call.data[0]),))).dtype
        return summed_over_devices(compute, call.data, everyone, dtype)


class Adding(Weighted):
    """Those that stand for the grid, and add to their operand."""

    output = "grid"
    data: ClassVar = {"operand": BINNED, "values": VALUES}
    result = BINNED

    def add_call(self, total: jax.Array | None, call: Call[Windows]) -> jax.Array:
        (operand, *factors), windows, params = call
        total = zeros_like_grid(operand, operand) if total is None else total
        return self.bind([total, *factors], windows, **params)

    def meeting_groups(self, call: Call[Windows]) -> set[AxisGroup]:
        return {Group.POSITIONS}

    def on_share(self, call: Call[Windows], share: Share) -> jax.Array:
        return added_over_devices(self, call, share)


def _weights_layout(axis: int) -> Layout:
    return Group.BATCH, Group.POSITIONS, TAPS[axis]


class _Stored(Weighted):
    def factors(self, call: Call[Windows]) -> dict[str, Layout]:
        weights = {f"weights {axis}": _weights_layout(axis) for axis in range(call.places.rank)}
        return {name: layout for name, layout in weights.items() if name != self.output}

    def derivative(
        self, name: str, given: dict[str, AnyArray], windows: Windows, params: Params
    ) -> jax.Array:
        grid, values, fill = given["grid"], given["values"], params["fill"]
        weights = [given[f"weights {axis}"] for axis in range(windows.rank)]
        if name == "values":
            return interpolate(grid, weights, windows, fill)
        if name == "grid":
            return spread(total_in(given), values, weights, windows)
        axis = int(name.removeprefix("weights "))
        size = weights.pop(axis).shape[-1]
        return WEIGHT_GRADIENTS[axis].bind([grid, values, *weights], windows, size=size, fill=fill)

    def window_size(self, call: Call[Windows]) -> tuple[int, ...]:
        return self.shape_of(call, TAPS[: call.places.rank])


class _Interpolate(_Stored):
    name, output = "jaxext_interpolate", "values"
    data: ClassVar = {"grid": BINNED}
    result = VALUES

    def title(self, params: Params) -> str:
        return "interpolate"

    def custom_call(self, backend: str, ctx: Context, call: Call[Windows]) -> ir.Value:
        return calls.read(backend, ctx, call.places, call.data[0], call.data[1:], **call.params)

    def fallback(self, call: Call[Windows]) -> jax.Array:
        return fallback.interpolate(call.places, call.params["fill"], *call.data)


class _Spread(Adding, _Stored):
    name = "jaxext_spread"

    def title(self, params: Params) -> str:
        return "spread"

    def custom_call(self, backend: str, ctx: Context, call: Call[Windows]) -> ir.Value:
        (grid, values, *weights), windows, _ = call
        return calls.add(backend, ctx, windows, grid, values, weights)

    def fallback(self, call: Call[Windows]) -> jax.Array:
        return fallback.spread(call.places, *call.data)


class _WeightGradient(_Stored):
    data: ClassVar = {"grid": BINNED, "values": VALUES}

    def __init__(self, axis: int) -> None:
        self.name, self.output = f"jaxext_weight_gradient_{axis}", f"weights {axis}"
        self.axis, self.result = axis, _weights_layout(axis)
        super().__init__()

    def title(self, params: Params) -> str:
        return "gradient of weights"

    def result_like(self, call: Call[Windows]) -> ShapedArray:
        return super().result_like(call).update(dtype=jnp.finfo(call.data[0].dtype).dtype)

    def given_sizes(self, call: Call[Windows]) -> dict[Axis, int]:
        return {Axis(TAPS[self.axis], 0): call.params["size"]}

    def custom_call(self, backend: str, ctx: Context, call: Call[Windows]) -> ir.Value:
        return calls.weight_gradient(
            backend, ctx, call.places, call.data, self.axis, fill=call.params["fill"]
        )

    def fallback(self, call: Call[Windows]) -> jax.Array:
        size, fill = call.params["size"], call.params["fill"]
        return fallback.weight_gradient(call.places, self.axis, size, fill, *call.data)


INTERPOLATE, SPREAD = registered(_Interpolate()), registered(_Spread())
WEIGHT_GRADIENTS = [registered(_WeightGradient(axis)) for axis in range(len(TAPS))]
