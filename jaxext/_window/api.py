"""Blocks of a grid in one to four dimensions: cut out, added back, interpolated and spread."""

import functools
from collections.abc import Sequence

import jax

from jaxext import _compat
from jaxext._arguments.arrays import as_array, fill_bytes, in_one_precision
from jaxext._arguments.updates import as_updates, fit_updates, promote_for_update
from jaxext._core.ops import Op
from jaxext._types import ArrayLike, Scalar, Shape
from jaxext._window import primitives, weighted
from jaxext._window.arguments import (
    as_sides,
    as_weights,
    check_sides,
    fitted_weights,
    in_32_bits,
    is_one_number,
    wide_fill,
)
from jaxext._window.modes import ModeNames, Modes
from jaxext._window.places import Framing, Windows
from jaxext._window.plans import PointPlan, StartsLike, planned_starts

_jit = functools.partial(jax.jit, inline=_compat.tracing.INLINE)


def patches(
    x: ArrayLike,
    starts: StartsLike,
    size: int | Sequence[int],
    *,
    mode: ModeNames = "fill",
    fill_value: Scalar = 0,
) -> jax.Array:
    """The blocks of `x` that begin at `starts`, of shape `(..., *size, *x.shape[d:])`.

    Args:
        x: the grid, over its first `d` axes. Further axes are channels.
        starts: `(..., d)` integers, or a plan of them. A negative one lies before the grid.
            No block is shifted.
        size: `d` sizes, or one for all axes.
        mode: a cell outside is `fill_value` ("fill"), periodic ("wrap"), the edge's ("clip"),
            or an image about the edge's cell ("mirror") or beyond it ("reflect"). A tuple has
            one mode for each axis.
        fill_value: one static number.

    >>> jaxext.patches([1, 2, 3, 4], [[0], [3]], 2).tolist()
    [[1, 2], [4, 0]]
    """
    x, rank = as_array(x, "x"), None if is_one_number(size) else len(size)  # type: ignore[arg-type]
    starts, modes = planned_starts(starts, x.shape, rank, "size", mode)
    size = as_sides(size, len(modes), "size")
    return _patches(x, starts, size, modes, fill_bytes(fill_value, x.dtype))


def add_patches(
    x: ArrayLike, starts: StartsLike, updates: ArrayLike, *, mode: ModeNames = "drop"
) -> jax.Array:
    """`x` plus blocks that begin at `starts`, in the fixed order. It is the transpose of `patches`.

    Args:
        x: the grid, over its first `d` axes. Further axes are channels.
        starts: `(..., d)` integers, or a plan of them.
        updates: `(..., *size, *x.shape[d:])`. All but `size` may broadcast.
        mode: as for `patches`. With "drop", a cell outside is left out.

    >>> jaxext.add_patches([0, 0, 0], [[0], [1]], [[1, 2], [10, 20]]).tolist()
    [1, 12, 20]
    """
    x = as_array(x, "x")
    starts, modes = planned_starts(starts, x.shape, None, "", mode)
    return _add_patches(x, starts, as_updates(updates, x), modes)


def interpolate(
    grid: ArrayLike,
    starts: StartsLike,
    weights: Sequence[ArrayLike],
    *,
    mode: ModeNames = "fill",
    fill_value: Scalar = 0,
) -> jax.Array:
    """Each block of `grid`, contracted with a vector for each axis: `(..., *grid.shape[d:])`.

    Args:
        grid: real or complex, over its first `d` axes. Further axes are channels.
        starts: `(..., d)` integers, or a plan of them.
        weights: `d` real arrays `(..., size_a)`, each at most 64 wide.
        mode: as for `patches`.
        fill_value: one static number. If it is 0, a cell outside is left out, whatever its weight.

    >>> jaxext.interpolate([0.0, 10.0, 20.0], [[1]], [jnp.array([[0.75, 0.25]])]).tolist()
    [12.5]
    """
    grid, weights = as_array(grid, "grid"), as_weights(weights)
    starts, modes = planned_starts(starts, grid.shape, len(weights), "weights", mode)
    fill = wide_fill(fill_value, "fill_value", grid, "grid")
    return _interpolate(grid, starts, weights, modes, fill)


def spread(
    grid: ArrayLike,
    starts: StartsLike,
    weights: Sequence[ArrayLike],
    values: ArrayLike,
    *,
    mode: ModeNames = "drop",
) -> jax.Array:
    """`grid` plus each value times its weights, in the fixed order: `interpolate`'s transpose.

    Args:
        grid, starts, weights: as for `interpolate`.
        values: `(..., *grid.shape[d:])`, or anything that broadcasts to it.
        mode: as for `patches`. With "drop", a cell outside is left out.

    >>> jaxext.spread(jnp.zeros(3), [[1]], [jnp.array([[0.75, 0.25]])], 8.0).tolist()
    [0.0, 6.0, 2.0]
    """
    grid, weights = as_array(grid, "grid"), as_weights(weights)
    starts, modes = planned_starts(starts, grid.shape, len(weights), "weights", mode)
    return _spread(grid, starts, weights, as_updates(values, grid), modes)


def _windows(starts: jax.Array | PointPlan, shape: Shape, size: Shape, modes: Modes) -> Windows:
    cells = shape[: len(modes)]
    check_sides(cells + size)
    if not isinstance(starts, PointPlan):
        return Windows(in_32_bits(starts, cells, modes), Framing(modes))
    if starts.size != size:
        raise ValueError(f"this plan is for windows of size {starts.size}, not of size {size}")
    # A stack of plans, used outside vmap, has no order of its own.
    permutation = starts.visits if starts.visits.ndim == 1 else None
    return Windows(starts.starts, Framing(modes), permutation=permutation)


@functools.partial(_jit, static_argnums=(2, 3, 4))
def _patches(
    x: jax.Array, starts: jax.Array | PointPlan, size: Shape, modes: Modes, fill: bytes
) -> jax.Array:
    return primitives.patches(x, _windows(starts, x.shape, size, modes), size, fill)


@functools.partial(_jit, static_argnums=3)
def _add_patches(
    x: jax.Array, starts: jax.Array | PointPlan, updates: jax.Array, modes: Modes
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
    windows = _windows(starts, x.shape, size, modes)
    result = primitives.add_patches(Op.ADD, promoted, updates, windows)
    return _compat.promotion.convert(result, x.dtype, jax.typeof(x).weak_type)


@functools.partial(_jit, static_argnums=(3, 4))
def _interpolate(
    grid: jax.Array,
    starts: jax.Array | PointPlan,
    weights: Sequence[jax.Array],
    modes: Modes,
    fill: bytes,
) -> jax.Array:
    grid, *weights = in_one_precision(
        "interpolation", grid=grid, **fitted_weights(weights, starts.shape[:-1])
    )
    windows = _windows(starts, grid.shape, tuple(w.shape[-1] for w in weights), modes)
    return weighted.interpolate(grid, weights, windows, fill)


@functools.partial(_jit, static_argnums=4)
def _spread(
    grid: jax.Array,
    starts: jax.Array | PointPlan,
    weights: Sequence[jax.Array],
    values: jax.Array,
    modes: Modes,
) -> jax.Array:
    grid, values, *weights = in_one_precision(
        "spreading", grid=grid, values=values, **fitted_weights(weights, starts.shape[:-1])
    )
    grid, values = _compat.promotion.promote_dtypes(grid, values)
    values = fit_updates(values, (*starts.shape[:-1], *grid.shape[len(weights) :]), "values")
    return weighted.spread(
        grid,
        values,
        weights,
        _windows(starts, grid.shape, tuple(w.shape[-1] for w in weights), modes),
    )
