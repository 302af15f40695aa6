"""Blocks of a grid in one to four dimensions: cut out, added back, interpolated and spread."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxext import _compat
from jaxext._arguments.arrays import as_array, as_size, fill_bytes, in_one_precision
from jaxext._arguments.updates import as_updates, fit_updates, promote_for_update
from jaxext._core.index_rules import OutOfRange
from jaxext._core.ops import Op
from jaxext._types import ArrayLike, Scalar, Shape
from jaxext._window import primitives, weighted
from jaxext._window.arguments import (
    as_weights,
    as_windows,
    fitted_weights,
    parse_starts,
    window_mode,
)

_jit = functools.partial(jax.jit, inline=_compat.tracing.INLINE)


def patches(
    x: ArrayLike,
    starts: ArrayLike,
    size: int | Sequence[int],
    *,
    mode: str = "fill",
    fill_value: Scalar = 0,
) -> jax.Array:
    """The blocks of `x` that begin at `starts`, of shape `(..., *size, *x.shape[d:])`.

    Args:
        x: the grid, over its first `d` axes. Further axes are channels.
        starts: `(..., d)` integers. A negative one lies before the grid. No block is shifted.
        size: `d` sizes, or one for all axes.
        mode: a cell outside is `fill_value` ("fill"), periodic ("wrap") or the edge's ("clip").
        fill_value: one static number.

    >>> jaxext.patches([1, 2, 3, 4], [[0], [3]], 2).tolist()
    [[1, 2], [4, 0]]
    """
    x, is_one = as_array(x, "x"), not isinstance(size, Sequence) and np.ndim(size) == 0
    starts = parse_starts(starts, x.shape, None if is_one else len(size), "size")  # type: ignore[arg-type]
    sides: Any = [size] * starts.shape[-1] if is_one else size
    size = tuple(as_size(side, "size") for side in sides)
    return _patches(x, starts, size, window_mode(mode), fill_bytes(fill_value, x.dtype))


def add_patches(
    x: ArrayLike, starts: ArrayLike, updates: ArrayLike, *, mode: str = "drop"
) -> jax.Array:
    """`x` plus blocks that begin at `starts`, in the fixed order. It is the transpose of `patches`.

    Args:
        x: the grid, over its first `d` axes. Further axes are channels.
        starts: `(..., d)` integers.
        updates: `(..., *size, *x.shape[d:])`. All but `size` may broadcast.
        mode: a cell outside is left out ("drop"), periodic ("wrap") or the edge's ("clip").

    >>> jaxext.add_patches([0, 0, 0], [[0], [1]], [[1, 2], [10, 20]]).tolist()
    [1, 12, 20]
    """
    x = as_array(x, "x")
    starts = parse_starts(starts, x.shape, None, "")
    return _add_patches(x, starts, as_updates(updates, x), window_mode(mode))


def interpolate(
    grid: ArrayLike, starts: ArrayLike, weights: Sequence[ArrayLike], *, mode: str = "fill"
) -> jax.Array:
    """Each block of `grid`, contracted with a vector for each axis: `(..., *grid.shape[d:])`.

    Args:
        grid: real or complex, over its first `d` axes. Further axes are channels.
        starts: `(..., d)` integers.
        weights: `d` real arrays `(..., size_a)`, each at most 64 wide.
        mode: a cell outside is left out ("fill"), periodic ("wrap") or the edge's ("clip").

    >>> jaxext.interpolate([0.0, 10.0, 20.0], [[1]], [jnp.array([[0.75, 0.25]])]).tolist()
    [12.5]
    """
    grid, weights = as_array(grid, "grid"), as_weights(weights)
    starts = parse_starts(starts, grid.shape, len(weights), "weights")
    return _interpolate(grid, starts, weights, window_mode(mode))


def spread(
    grid: ArrayLike,
    starts: ArrayLike,
    weights: Sequence[ArrayLike],
    values: ArrayLike,
    *,
    mode: str = "drop",
) -> jax.Array:
    """`grid` plus each value times its weights, in the fixed order: `interpolate`'s transpose.

    Args:
        grid, starts, weights: as for `interpolate`.
        values: `(..., *grid.shape[d:])`, or anything that broadcasts to it.
        mode: a cell outside is left out ("drop"), periodic ("wrap") or the edge's ("clip").

    >>> jaxext.spread(jnp.zeros(3), [[1]], [jnp.array([[0.75, 0.25]])], 8.0).tolist()
    [0.0, 6.0, 2.0]
    """
    grid, weights = as_array(grid, "grid"), as_weights(weights)
    starts = parse_starts(starts, grid.shape, len(weights), "weights")
    return _spread(grid, starts, weights, as_updates(values, grid), window_mode(mode))


@functools.partial(_jit, static_argnums=(2, 3, 4))
def _patches(
    x: jax.Array, starts: jax.Array, size: Shape, mode: OutOfRange, fill: bytes
) -> jax.Array:
    return primitives.patches(x, as_windows(starts, x.shape, size, mode), size, fill)


@functools.partial(_jit, static_argnums=3)
def _add_patches(
    x: jax.Array, starts: jax.Array, updates: jax.Array, mode: OutOfRange
) -> jax.Array:
    *points, rank = starts.shape
    if updates.ndim < x.ndim:
        raise ValueError(
            f"updates must have shape (*{tuple(points)}, *size, *{x.shape[rank:]}), "
            f"with {rank} axes for the size, but has shape {updates.shape}"
        )
    size = updates.shape[-x.ndim :][:rank]
    promoted, updates = promote_for_update(x, updates)
    updates = fit_updates(updates, (*points, *size, *x.shape[rank:]), "updates")
    windows = as_windows(starts, x.shape, size, mode)
    result = primitives.add_patches(Op.ADD, promoted, updates, windows)
    return _compat.promotion.convert(result, x.dtype, jax.typeof(x).weak_type)


@functools.partial(_jit, static_argnums=3)
def _interpolate(
    grid: jax.Array, starts: jax.Array, weights: Sequence[jax.Array], mode: OutOfRange
) -> jax.Array:
    grid, *weights = in_one_precision("interpolation", grid=grid, **fitted_weights(weights, starts))
    windows = as_windows(starts, grid.shape, (), mode)
    return weighted.interpolate(grid, weights, windows)


@functools.partial(_jit, static_argnums=4)
def _spread(
    grid: jax.Array,
    starts: jax.Array,
    weights: Sequence[jax.Array],
    values: jax.Array,
    mode: OutOfRange,
) -> jax.Array:
    grid, values, *weights = in_one_precision(
        "spreading", grid=grid, values=values, **fitted_weights(weights, starts)
    )
    grid, values = _compat.promotion.promote_dtypes(grid, values)
    values = fit_updates(values, (*starts.shape[:-1], *grid.shape[len(weights) :]), "values")
    return weighted.spread(grid, values, weights, as_windows(starts, grid.shape, (), mode))
