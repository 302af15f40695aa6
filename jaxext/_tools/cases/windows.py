"""Cases of windows. CUDA has a kernel for each width of an element, and each way to combine two."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import jaxext
from jaxext._tools import reference, window_reference
from jaxext._tools.cases.case import (
    MULTIPLIED,
    Case,
    as_factors,
    random_values,
    random_words,
)

# A grid and a window for each rank. The last has a window that is larger than the grid.
_SHAPES = [
    ((300,), (40,)),
    ((19, 23), (6, 6)),
    ((9, 6, 7), (2, 3, 2)),
    ((3, 4, 2, 5), (2, 2, 3, 2)),
]
_POINTS = 300


def windows(
    operation: str, dtype: str, rank: int = 2, mode: str = "drop", channels: int = 1
) -> Case:
    """The operation is a function's name, "weight gradient", or a method of `at` on slices."""
    name = f"{operation} {dtype}: windows of rank {rank}, {mode}, {channels} channels"

    def inputs() -> tuple[np.ndarray, ...]:
        """Half of the points start in one corner."""
        cells, size = _SHAPES[rank - 1]
        words = random_words(f"{name} starts", _POINTS * rank).reshape(_POINTS, -1)
        starts = (words % 2**20).astype(np.int32) % np.add(cells, size) - size
        starts[::2] %= 2
        is_weighted = operation in ("interpolate", "spread", "weight gradient")
        shapes = [cells, (_POINTS, *(() if is_weighted else size))]
        grid, values = (random_values(f"{name} {s}", (*s, channels), dtype) for s in shapes)
        weights = [
            random_values(f"{name} {axis}", (_POINTS, side), jnp.finfo(dtype).dtype)
            for axis, side in enumerate(size if is_weighted else ())
        ]
        return (
            grid,
            starts,
            as_factors(values) if operation == "multiply" else values,
            *weights,
        )

    def compute(
        grid: jax.Array, starts: jax.Array, values: jax.Array, *weights: jax.Array
    ) -> jax.Array:
        def interpolate(last: jax.Array) -> jax.Array:
            return jaxext.interpolate(grid, starts, [*weights[:-1], last], mode=mode)

        match operation:
            case "patches":
                return jaxext.patches(grid, starts, values.shape[1:-1], mode=mode, fill_value=1)
            case "add_patches":
                return jaxext.add_patches(grid, starts, values, mode=mode)
            case "interpolate":
                return interpolate(weights[-1])
            case "spread":
                return jaxext.spread(grid, starts, weights, values, mode=mode)
            case "weight gradient":
                return jax.vjp(interpolate, weights[-1])[1](values)[0]
        selection = jaxext.at(grid)[lax.abs(starts[:, 0]), : values.shape[2]]
        return getattr(selection, operation)(values[:, 0])

    def expected(
        grid: np.ndarray, starts: np.ndarray, values: np.ndarray, *weights: np.ndarray
    ) -> np.ndarray:
        match operation:
            case "patches":
                return window_reference.patches(grid, starts, values.shape[1:-1], mode, 1)
            case "add_patches":
                return window_reference.add_patches(grid, starts, values, mode)
            case "interpolate":
                return window_reference.interpolate(grid, starts, weights, mode)
            case "spread":
                return window_reference.spread(grid, starts, weights, values, mode)
            case "weight gradient":
                picks = np.eye(weights[-1].shape[1], dtype=weights[-1].dtype)[:, None]
                lines = [
                    window_reference.interpolate(grid, starts, [*weights[:-1], each], mode)
                    for each in picks
                ]
                points = np.arange(_POINTS)
                return np.stack(
                    [reference.sampled_dot(x, points, values, points, 0).real for x in lines], 1
                )
        return window_reference.add_patches(
            grid, abs(starts) * [1, 0], values[:, :1], "drop", operation
        )

    return Case(name, inputs, compute, expected)


def digested() -> Iterator[Case]:
    modes = "drop", "wrap", "clip"
    for number, dtype in enumerate(["complex128", "float32", "float16", "bfloat16"]):
        for i, operation in enumerate(["interpolate", "spread"]):
            yield windows(
                operation, dtype, (number + 1) % 4 + 1, modes[(number + i) % 3], 1 + number // 2
            )
    yield windows("weight gradient", "complex64", channels=37)
    for number, dtype in enumerate(["int8", "int16", "int32", "int64", "complex128"]):
        yield windows("patches", dtype, number % 4 + 1, modes[number % 3])
        yield windows("add_patches", dtype, number % 4 + 1, modes[(number + 1) % 3])
    for dtype in ("bool", "float16", "float32", "int64"):
        yield from (windows(operation, dtype) for operation in ("set", "max"))
    yield from (windows("min", dtype) for dtype in ("complex64", "complex128"))
    yield from (windows("multiply", dtype) for dtype in MULTIPLIED)


def others() -> Iterator[Case]:
    yield from (windows("spread", dtype) for dtype in ("complex64", "float64"))
    yield windows("interpolate", "float64", 4)
    for mode in ("mirror", "reflect"):
        for operation in ("patches", "add_patches", "interpolate", "spread"):
            yield windows(operation, "float32", 3 + (mode == "mirror"), mode)
