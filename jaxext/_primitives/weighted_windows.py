"""`interpolate`, `spread` and the gradient of their weights.

Take the real part of the sum of `values * interpolate(grid)`. It is linear in the grid, in the
values and in each axis's weights, and these three are its derivatives by them. So the derivatives
of each are the others.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxext._primitives import fallback, window_calls
from jaxext._primitives.definition import BINNED, VALUES, Axis, Call, Group, Layout
from jaxext._primitives.derivatives import multilinear_jvp
from jaxext._primitives.dtypes import summing_dtype
from jaxext._primitives.indexing import Op
from jaxext._primitives.patches import added_over_devices, zeros_like_grid
from jaxext._primitives.shapes import may_exceed
from jaxext._primitives.shares import Share, summed_over_devices
from jaxext._primitives.windows import TAPS, WindowDefinition, Windows


def interpolate(grid: jax.Array, weights: Sequence[Any], windows: Windows) -> jax.Array:
    """The weights have the dtype of the grid's real part."""
    return INTERPOLATE.bind([grid, *weights], windows)


def spread(
    grid: jax.Array, values: jax.Array, weights: Sequence[Any], windows: Windows
) -> jax.Array:
    return SPREAD.bind([grid, values, *weights], windows)


def _derivative(name: str, given: dict[str, Any], windows: Windows) -> jax.Array:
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

    def data_of(self, call: Call) -> dict[str, Layout]:
        weights = {f"weights {axis}": _weights_layout(axis) for axis in range(call.lookup.rank)}
        return self.data | {name: layout for name, layout in weights.items() if name != self.output}

    def result_like(self, call: Call) -> Any:
        return call.data[0].update(weak_type=False)

    def jvp(self, call: Call, tangents: Sequence[Any]) -> tuple[jax.Array, jax.Array]:
        return multilinear_jvp(self, call, tangents)

    def transpose(self, call: Call, cotangent: jax.Array, name: str) -> jax.Array:
        given = dict(zip(self.data_of(call), call.data, strict=True))
        return _derivative(name, given | {self.output: cotangent}, call.lookup)

    def window_size(self, call: Call) -> tuple[int, ...]:
        return self.shape_of(call, TAPS[: call.lookup.rank])

    def sparsely_read(self, call: Call) -> list[str]:
        cells, points = (
            math.prod(self.shape_of(call, (g,))) for g in (Group.BINS, Group.POSITIONS)
        )
        return ["grid"] * may_exceed(cells, points * math.prod(self.window_size(call)))

    def meeting_groups(self, call: Call) -> set[Group]:
        return {Group.INNER}

    def on_share(self, call: Call, share: Share) -> jax.Array:
        return summed_over_devices(
            functools.partial(self.bind, lookup=call.lookup, **call.params), call.data, share
        )


class _Interpolate(_Weighted):
    name, output = "jaxext_interpolate", "values"
    data: ClassVar = {"grid": BINNED}
    result = VALUES

    def title(self, **params: Any) -> str:
        return "interpolate"

    def custom_call(self, backend: str, ctx: Any, call: Call) -> Any:
        return window_calls.read(backend, ctx, call.lookup, call.data[0], call.data[1:])

    def fallback(self, call: Call) -> jax.Array:
        (grid, *weights), windows, _ = call
        terms = _weighted_cells(grid, weights, windows)
        return terms.sum(_window_axes(windows)).astype(grid.dtype)


class _Spread(_Weighted):
    name, output = "jaxext_spread", "grid"
    data: ClassVar = {"operand": BINNED, "values": VALUES}
    result = BINNED

    def title(self, **params: Any) -> str:
        return "spread"

    def jvp(self, call: Call, tangents: Sequence[Any]) -> tuple[jax.Array, jax.Array]:
        (grid, *factors), windows, _ = call
        total = tangents[0]
        for i, tangent in enumerate(tangents[1:]):
            if tangent is not None:
                total = jnp.zeros_like(grid) if total is None else total
                total = self.bind([total, *factors[:i], tangent, *factors[i + 1 :]], windows)
        return self.bind(call.data, windows), total

    def transpose(self, call: Call, cotangent: jax.Array, name: str) -> jax.Array:
        return cotangent if name == "operand" else super().transpose(call, cotangent, name)

    def meeting_groups(self, call: Call) -> set[Group]:
        return {Group.POSITIONS}

    def on_share(self, call: Call, share: Share) -> jax.Array:
        return added_over_devices(self, call, share)

    def custom_call(self, backend: str, ctx: Any, call: Call) -> Any:
        (grid, values, *weights), windows, _ = call
        return window_calls.add(backend, ctx, Op.ADD, windows, grid, values, weights)

    def fallback(self, call: Call) -> jax.Array:
        (grid, values, *weights), windows, _ = call
        lookup = windows.as_lookup(windows.cells_of(grid), [w.shape[-1] for w in weights])
        terms = _times_weights(lax.expand_dims(values, _window_axes(windows)), weights, windows)
        return fallback.scatter(Op.ADD, grid.astype(terms.dtype), terms, lookup).astype(grid.dtype)


class _WeightGradient(_Weighted):
    data: ClassVar = {"grid": BINNED, "values": VALUES}

    def __init__(self, axis: int) -> None:
        self.name, self.output = f"jaxext_weight_gradient_{axis}", f"weights {axis}"
        self.axis, self.result = axis, _weights_layout(axis)
        super().__init__()

    def title(self, **params: Any) -> str:
        return "gradient of weights"

    def result_like(self, call: Call) -> Any:
        return super().result_like(call).update(dtype=jnp.finfo(call.data[0].dtype).dtype)

    def given_sizes(self, call: Call) -> dict[Axis, Any]:
        return {Axis(TAPS[self.axis], 0): call.params["size"]}

    def custom_call(self, backend: str, ctx: Any, call: Call) -> Any:
        return window_calls.weight_gradient(backend, ctx, call.lookup, call.data, self.axis)

    def fallback(self, call: Call) -> jax.Array:
        (grid, values, *weights), windows, params = call
        weights.insert(self.axis, np.ones((*windows.starts.shape[:-1], params["size"]), np.float16))
        axes = _window_axes(windows)
        terms = _weighted_cells(grid, weights, windows) * lax.expand_dims(values, axes)
        others = [axis for axis in range(axes[0], terms.ndim) if axis != axes[self.axis]]
        return terms.real.sum(others).astype(jnp.finfo(grid.dtype).dtype)


def _window_axes(windows: Windows) -> Sequence[int]:
    return tuple(range(windows.starts.ndim - 1, windows.starts.ndim - 1 + windows.rank))


def _times_weights(terms: jax.Array, weights: Sequence[Any], windows: Windows) -> jax.Array:
    terms, axes = terms.astype(summing_dtype(terms.dtype)), _window_axes(windows)
    for own, each in zip(axes, weights, strict=True):
        terms *= lax.expand_dims(each, [axis for axis in range(axes[0], terms.ndim) if axis != own])
    return terms


def _weighted_cells(grid: jax.Array, weights: Sequence[Any], windows: Windows) -> jax.Array:
    lookup = windows.as_lookup(windows.cells_of(grid), [w.shape[-1] for w in weights])
    terms = _times_weights(fallback.gather(grid, lookup, b""), weights, windows)
    return jnp.where(lookup.indexing.as_values(lookup.indices >= 0, terms.ndim), terms, 0)


INTERPOLATE, SPREAD = _Interpolate(), _Spread()
WEIGHT_GRADIENTS = [_WeightGradient(axis) for axis in range(len(TAPS))]
