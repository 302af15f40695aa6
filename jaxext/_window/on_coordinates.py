"""Weighted windows whose starts and weights come from coordinates.

    coordinates, directions   (d, *batch, *points)

A call with directions gives its derivative as each point moves along its own. That is linear in
them, so they take the part of the weights: see weighted.py.
"""

import functools
from collections.abc import Sequence
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.core import ShapedArray
from jax.extend.mlir import ir

from jaxext._core.definition import BINNED, VALUES, AnyArray, AxisGroup, Call, Layout, OutOfBounds
from jaxext._core.derivatives import added
from jaxext._core.dtypes import summing_dtype
from jaxext._core.registry import registered
from jaxext._lowering.values import Context, apply
from jaxext._types import Params, Shape
from jaxext._window import calls, fallback
from jaxext._window.places import COORDINATES, Basis, Windows
from jaxext._window.weighted import Adding, Weighted, total_in


def read(
    grid: jax.Array, coordinates: jax.Array, windows: Windows, spline: Basis, fill: bytes
) -> jax.Array:
    return READ.bind([grid, coordinates], windows, spline=spline, fill=fill)


def deposit(
    grid: jax.Array, values: jax.Array, coordinates: jax.Array, windows: Windows, spline: Basis
) -> jax.Array:
    return DEPOSIT.bind([grid, values, coordinates], windows, spline=spline, fill=b"")


def scaled(x: jax.Array, factors: jax.Array) -> jax.Array:
    """By real factors for the first axes. The parts of a complex value stay apart."""
    if x.dtype.kind == "c":
        return lax.complex(scaled(x.real, factors), scaled(x.imag, factors))
    factors = lax.expand_dims(factors, range(factors.ndim, x.ndim))
    return (x.astype(factors.dtype) * factors).astype(x.dtype)


def _real_dtype(grid: AnyArray) -> jnp.dtype:
    return summing_dtype(jnp.finfo(grid.dtype).dtype)


def _turned(params: Params, axis: int) -> Params:
    """With one more derivative along that axis."""
    spline = params["spline"]
    counts = tuple(count + (a == axis) for a, count in enumerate(spline.derivatives))
    return params | {"spline": spline._replace(derivatives=counts)}


class _OnSplines(Weighted):
    def factors(self, call: Call[Windows]) -> dict[str, Layout]:
        return dict.fromkeys(
            ["coordinates", "directions"][: len(call.data) - len(self.data)], COORDINATES
        )

    def points(self, call: Call[Windows]) -> Shape:
        return call.data[-1].shape[1:]

    def window_size(self, call: Call[Windows]) -> Shape:
        return (call.params["spline"].order + 1,) * call.places.rank

    def out_of_bounds(self, call: Call[Windows]) -> list[OutOfBounds]:
        return []  # A mode gives every coordinate a meaning.

    def whole_groups(self, call: Call[Windows]) -> set[AxisGroup]:
        return {COORDINATES[0]}

    def derivative(
        self, name: str, given: dict[str, AnyArray], windows: Windows, params: Params
    ) -> jax.Array:
        grid, values, coordinates = given["grid"], given["values"], given["coordinates"]
        if name == "directions":
            return GRADIENT.bind([grid, values, coordinates], windows, **params)
        factors = [coordinates, *([given["directions"]] if "directions" in given else [])]
        if name == "values":
            return READ.bind([grid, *factors], windows, **params)
        data = [total_in(given), values, *factors]
        return DEPOSIT.bind(data, windows, **params | {"fill": b""})

    def add_tangent(
        self, total: jax.Array | None, call: Call[Windows], name: str, tangent: jax.Array
    ) -> jax.Array:
        if name != "coordinates":
            return super().add_tangent(total, call, name, tangent)
        data, windows, params = call
        tangent = tangent.astype(_real_dtype(data[0]))
        if self.output != "directions" and not self.has_directions(call):
            return self.add_call(total, Call((*data, tangent), windows, params))
        for axis in range(windows.rank):
            along, turned = tangent[axis : axis + 1], _turned(params, axis)
            if self.output == "directions":
                total = added(total, self.bind(data, windows, **turned) * along)
            else:
                total = self.add_call(total, Call((*data[:-1], data[-1] * along), windows, turned))
        assert total is not None
        return total

    def has_directions(self, call: Call[Windows]) -> bool:
        return "directions" in self.factors(call)

    def custom_call(self, backend: str, ctx: Context, call: Call[Windows]) -> ir.Value:
        if not self.has_directions(call):
            return self.emit(backend, ctx, call)
        params = self.params_of(call)
        arrays = [typed for _, typed in self.arguments(call)]
        return apply(ctx, lambda *arrays: self.fallback(self.unpack(arrays, params)), arrays)

    def emit(self, backend: str, ctx: Context, call: Call[Windows]) -> ir.Value:
        """`custom_call`, with no directions."""
        return calls.read(backend, ctx, call.places, call.data[0], call.data[1:], **call.params)


def _as_weighted(call: Call[Windows], params: Params) -> tuple[Windows, Sequence[jax.Array]]:
    grid, windows, spline = call.data[0], call.places, params["spline"]
    starts, fractions = fallback.locate(call.data[-1], windows, windows.cells_of(grid), spline)
    weights = fallback.weights_of(fractions, spline)
    return windows._replace(starts=starts), [each.astype(_real_dtype(grid)) for each in weights]


class _Read(_OnSplines):
    name, output = "jaxext_map_coordinates", "values"
    data: ClassVar = {"grid": BINNED}
    result = VALUES

    def title(self, params: Params) -> str:
        return "map_coordinates"

    def fallback(self, call: Call[Windows]) -> jax.Array:
        data, windows, params = call
        if not self.has_directions(call):
            windows, weights = _as_weighted(call, params)
            return fallback.interpolate(windows, params["fill"], data[0], *weights)
        terms = [
            scaled(self.bind(data[:-1], windows, **_turned(params, axis)), data[-1][axis])
            for axis in range(windows.rank)
        ]
        # The barrier keeps XLA from contracting the products into the sum.
        return functools.reduce(lax.add, lax.optimization_barrier(terms))


class _Deposit(Adding, _OnSplines):
    name = "jaxext_deposit"

    def title(self, params: Params) -> str:
        return "deposit"

    def emit(self, backend: str, ctx: Context, call: Call[Windows]) -> ir.Value:
        (grid, values, *factors), windows, params = call
        return calls.add(backend, ctx, windows, grid, values, factors, spline=params["spline"])

    def fallback(self, call: Call[Windows]) -> jax.Array:
        (grid, values, coordinates, *directions), windows, params = call
        if not directions:
            windows, weights = _as_weighted(call, params)
            return fallback.spread(windows, grid, values, *weights)
        for axis in range(windows.rank):
            data = [grid, scaled(values, directions[0][axis]), coordinates]
            grid = self.bind(data, windows, **_turned(params, axis))
        return grid


class _Gradient(_OnSplines):
    name, output = "jaxext_coordinate_gradient", "directions"
    data: ClassVar = {"grid": BINNED, "values": VALUES}
    result = COORDINATES

    def title(self, params: Params) -> str:
        return "gradient of coordinates"

    def result_like(self, call: Call[Windows]) -> ShapedArray:
        return super().result_like(call).update(dtype=_real_dtype(call.data[0]))

    def emit(self, backend: str, ctx: Context, call: Call[Windows]) -> ir.Value:
        return calls.weight_gradient(backend, ctx, call.places, call.data, 0, **call.params)

    def fallback(self, call: Call[Windows]) -> jax.Array:
        (grid, values, coordinates), windows, params = call
        slopes = [
            READ.bind([grid, coordinates], windows, **_turned(params, a))
            for a in range(windows.rank)
        ]
        terms = jnp.stack([(each * values).real for each in slopes]).astype(_real_dtype(grid))
        return terms.sum(range(coordinates.ndim, terms.ndim))


READ, DEPOSIT, GRADIENT = registered(_Read()), registered(_Deposit()), registered(_Gradient())
