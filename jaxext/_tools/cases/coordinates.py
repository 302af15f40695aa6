"""Cases of the functions on coordinates."""

import itertools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

import jaxext
from jaxext._core.dtypes import summing_dtype
from jaxext._tools import reference, spline_reference, window_reference
from jaxext._tools.cases.case import (
    Case,
    random_values,
    random_words,
)

_CELLS = [(150,), (70, 23), (9, 16, 17), (3, 4, 1, 5)]  # For each rank.
_POINTS = 300
_MODES = {"constant": "drop", "nearest": "clip"} | {x: x for x in ("wrap", "mirror", "reflect")}


def spline(
    operation: str, dtype: str, order: int, mode: str, rank: int = 2, channels: int = 1
) -> Case:
    """The operation is a function's name, or "coordinate gradient"."""
    name = f"{operation} {dtype}: order {order}, {mode}, rank {rank}, {channels} channels"

    def inputs() -> tuple[np.ndarray, ...]:
        """Half of the points lie in one corner, and a few on a cell or half way between two."""
        cells = _CELLS[rank - 1]
        shares = (random_words(f"{name} where", rank * _POINTS) % 2**20 / 2**20).reshape(rank, -1)
        where = (1.5 * shares - 0.25) * np.array(cells)[:, None]
        where[:, ::2] %= 2
        where[:, ::7] = np.round(2 * where[:, ::7]) / 2
        grid, values = (
            random_values(f"{name} {shape}", (*shape, channels), dtype)
            for shape in (cells, (_POINTS,))
        )
        return grid, where.astype(summing_dtype(jnp.finfo(dtype).dtype)), values

    def compute(grid: jax.Array, where: jax.Array, values: jax.Array) -> jax.Array:
        def read(where: jax.Array) -> jax.Array:
            return jaxext.map_coordinates(grid, where, order, mode, prefilter=False)

        match operation:
            case "map_coordinates":
                return read(where)
            case "deposit":
                return jaxext.deposit(grid, where, values, order, mode)
            case "spline_filter":
                return jaxext.spline_filter(grid, order, (mode,) * rank)
        return jax.vjp(read, where)[1](values)[0]

    def expected(grid: np.ndarray, where: np.ndarray, values: np.ndarray) -> np.ndarray:
        edge, axes = _MODES[mode], range(rank)

        def windows(turned: int | None = None) -> tuple[np.ndarray, list[np.ndarray]]:
            return spline_reference.windows(where, order, where.dtype, [a == turned for a in axes])

        match operation:
            case "map_coordinates":
                return window_reference.interpolate(grid, *windows(), edge)
            case "deposit":
                return window_reference.spread(grid, *windows(), values, edge)
            case "spline_filter":
                parts = grid.view(where.dtype)
                for axis in axes:
                    parts = spline_reference.spline_filter(parts.swapaxes(0, axis), order, edge)
                    parts = parts.swapaxes(0, axis)
                return np.ascontiguousarray(parts).view(grid.dtype)
        slopes = [window_reference.interpolate(grid, *windows(axis), edge) for axis in axes]
        points = np.arange(_POINTS)
        dots = np.stack([reference.sampled_dot(x, points, values, points, 0).real for x in slopes])
        cells = window_reference.patches(
            np.ones(grid.shape, bool), windows()[0], [order + 1] * rank, edge
        )
        return np.where(cells.reshape(_POINTS, -1).any(1), dots, 0)

    return Case(name, inputs, compute, expected)


def others() -> Iterator[Case]:
    modes, operations = list(_MODES), ["map_coordinates", "deposit", "coordinate gradient"]
    for order, dtype in enumerate("float32 float32 complex64 float64 complex128 float32".split()):
        for i, operation in enumerate(operations[: 2 + (order > 0)], order):
            yield spline(operation, dtype, order, modes[i % 5], i % 4 + 1, 1 + order // 4)
        if order > 1:
            yield spline("spline_filter", dtype, order, modes[2 + order % 3])
    yield from (spline("map_coordinates", x, 1, "mirror", 3) for x in ("float16", "bfloat16"))
    for dtype, order, rank in itertools.product(("float32", "float64"), (0, 1, 3), (1, 2, 3)):
        yield spline("map_coordinates", dtype, order, "constant", rank, rank - 1 or 3)
