"""`interpolate`, `spread` and the gradient of their weights.

All three are derivatives of one number: the real part of the sum of `values * interpolate(grid)`.
By the values it is `interpolate`, by the grid `spread`, and by an axis's weights the third. That
number is linear in each of them, so the derivatives of each primitive are made of the others.
"""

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
from jaxext._core.derivatives import multilinear_jvp
from jaxext._core.ops import Op
from jaxext._core.registry import registered
from jaxext._core.shapes import may_exceed
from jaxext._core.shares import Share, summed_over_devices
from jaxext._lowering.values import Context
from jaxext._types import Params
from jaxext._window import calls, fallback
from jaxext._window.places import TAPS, Windows
from jaxext._window.primitives import WindowDefinition, added_over_devices, zeros_like_grid


def interpolate(grid: jax.Array, weights: Sequence[jax.Array], windows: Windows) -> jax.Array:
    """The weights have the dtype of the grid's real part."""
    return INTERPOLATE.bind([grid, *weights], windows)


def spread(
    grid: jax.Array, values: jax.Array, weights: Sequence[jax.Array], windows: Windows
) -> jax.Array:
    return SPREAD.bind([grid, values, *weights], windows)


def _derivative(name: str, given: dict[str, AnyArray], windows: Windows) -> jax.Array:
    """By the array with that name, of which only the shape is read."""
    grid, values = given["grid"], given["values"]
    weights = [given[f"weights {axis}"] for axis in range(windows.rank)]
    if name == "values":
        return interpolate(grid, weights, windows)
    if name == "grid":
        return spread(zeros_like_grid(grid, values), values, weights, windows)
    axis = int(name.removeprefix("weights "))
    size = weights.pop(axis).shape[-1]
    return WEIGHT_GRADIENTS[axis].bind([grid, values, *weights], windows, size=size)


def _weights_layout(axis: int) -> Layout:
    return Group.BATCH, Group.POSITIONS, TAPS[axis]


class _Weighted(WindowDefinition):
    output: str  # Which of the grid, the values and the weights its result stands for.

    def data_of(self, call: Call[Windows]) -> dict[str, Layout]:
        weights = {f"weights {axis}": _weights_layout(axis) for axis in range(call.places.rank)}
        return self.data | {name: layout for name, layout in weights.items() if name != self.output}

    def result_like(self, call: Call[Windows]) -> ShapedArray:
        return call.data[0].update(weak_type=False)

    def jvp(self, call: Call[Windows], tangents: Tangents) -> tuple[jax.Array, jax.Array]:
        return multilinear_jvp(self, call, tangents)

    def transpose(self, call: Call[Windows], cotangent: jax.Array, name: str) -> jax.Array:
        given = dict(zip(self.data_of(call), call.data, strict=True))
        return _derivative(name, given | {self.output: cotangent}, call.places)

    def window_size(self, call: Call[Windows]) -> tuple[int, ...]:
        return self.shape_of(call, TAPS[: call.places.rank])

    def sparsely_read(self, call: Call[Windows]) -> list[str]:
        cells, points = (
            math.prod(self.shape_of(call, (g,))) for g in (Group.BINS, Group.POSITIONS)
        )
        return ["grid"] * may_exceed(cells, points * math.prod(self.window_size(call)))

    def meeting_groups(self, call: Call[Windows]) -> set[AxisGroup]:
        return {Group.INNER}

    def on_share(self, call: Call[Windows], share: Share) -> jax.Array:
        return summed_over_devices(
            functools.partial(self.bind, places=call.places, **call.params), call.data, share
        )


class _Interpolate(_Weighted):
    name, output = "jaxext_interpolate", "values"
    data: ClassVar = {"grid": BINNED}
    result = VALUES

    def title(self, params: Params) -> str:
        return "interpolate"

    def custom_call(self, backend: str, ctx: Context, call: Call[Windows]) -> ir.Value:
        return calls.read(backend, ctx, call.places, call.data[0], call.data[1:])

    def fallback(self, call: Call[Windows]) -> jax.Array:
        return fallback.interpolate(call.places, *call.data)


class _Spread(_Weighted):
    name, output = "jaxext_spread", "grid"
    data: ClassVar = {"operand": BINNED, "values": VALUES}
    result = BINNED

    def title(self, params: Params) -> str:
        return "spread"

    def jvp(self, call: Call[Windows], tangents: Tangents) -> tuple[jax.Array, jax.Array]:
        (grid, *factors), windows, _ = call
        total = tangents[0]
        for i, tangent in enumerate(tangents[1:]):
            if tangent is not None:
                total = jnp.zeros_like(grid) if total is None else total
                total = self.bind([total, *factors[:i], tangent, *factors[i + 1 :]], windows)
        return self.bind(call.data, windows), total

    def transpose(self, call: Call[Windows], cotangent: jax.Array, name: str) -> jax.Array:
        return cotangent if name == "operand" else super().transpose(call, cotangent, name)

    def meeting_groups(self, call: Call[Windows]) -> set[AxisGroup]:
        return {Group.POSITIONS}

    def on_share(self, call: Call[Windows], share: Share) -> jax.Array:
        return added_over_devices(self, call, share)

    def custom_call(self, backend: str, ctx: Context, call: Call[Windows]) -> ir.Value:
        (grid, values, *weights), windows, _ = call
        return calls.add(backend, ctx, Op.ADD, windows, grid, values, weights)

    def fallback(self, call: Call[Windows]) -> jax.Array:
        return fallback.spread(call.places, *call.data)


class _WeightGradient(_Weighted):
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
        return calls.weight_gradient(backend, ctx, call.places, call.data, self.axis)

    def fallback(self, call: Call[Windows]) -> jax.Array:
        return fallback.weight_gradient(call.places, self.axis, call.params["size"], *call.data)


INTERPOLATE, SPREAD = registered(_Interpolate()), registered(_Spread())
WEIGHT_GRADIENTS = [registered(_WeightGradient(axis)) for axis in range(len(TAPS))]
