"""Starts together with an order in which to visit them that is kind to the cache."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxext._arguments.arrays import on_whole_arrays
from jaxext._types import Array, ArrayLike, Shape
from jaxext._window.arguments import as_sides, in_32_bits, parse_starts
from jaxext._window.modes import WINDOW_MODES, EdgeMode, ModeNames, Modes

_LEAST_TILE_SIDE = 4


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class PointPlan:
    """What `jaxext.plan_points` returns: a pytree that stands in for the starts.

    It has their `shape`, the `starts`, and the `cells`, `size` and `modes` that it is for.

    >>> points = jaxext.plan_points([[5, 0], [1, 2]], (8, 8), 3, mode="wrap")
    >>> points.shape, points.cells, points.size
    ((2, 2), (8, 8), (3, 3))
    """

    __module__ = "jaxext"

    starts: jax.Array
    visits: jax.Array  # The points' numbers, tile by tile.
    cells: Shape = jax.tree.static()
    size: Shape = jax.tree.static()
    modes: tuple[str, ...] = jax.tree.static()

    @property
    def shape(self) -> Shape:
        return self.starts.shape


StartsLike: TypeAlias = ArrayLike | PointPlan


def plan_points(
    starts: ArrayLike, shape: Sequence[int], size: int | Sequence[int], *, mode: ModeNames = "fill"
) -> PointPlan:
    """Sorts fixed points by where they lie, so that reading at them misses the cache less.

    Pass the plan in place of the starts. Results have the same bits with or without it.

    Args:
        starts: `(..., d)` integers.
        shape: the grid's.
        size: of a window: `d` sizes, or one for all axes.
        mode: that of the calls.

    >>> points = jaxext.plan_points([[2], [0]], (3,), 1)
    >>> jaxext.interpolate([5.0, 6.0, 7.0], points, [jnp.ones(1)]).tolist()
    [7.0, 5.0]
    """
    shape = as_sides(shape, 1, "shape")
    starts, modes = parse_starts(starts, shape, None, "", mode)
    rank, size = len(modes), as_sides(size, len(modes), "size")
    if len(size) != rank:
        raise ValueError(f"size has {len(size)} entries, but starts has {rank} columns")
    cells = shape[:rank]
    starts, visits = _sorted(starts, cells, size, modes)
    return PointPlan(starts, visits, cells, size, _names(modes))


def planned_starts(
    starts: StartsLike, shape: Shape, rank: int | None, what: str, mode: ModeNames
) -> tuple[Array | PointPlan, Modes]:
    """`parse_starts`, for starts that may be a plan."""
    if not isinstance(starts, PointPlan):
        return parse_starts(starts, shape, rank, what, mode)
    _, modes = parse_starts(starts.starts, shape, rank, what, mode)
    if (starts.cells, starts.modes) != (shape[: len(modes)], _names(modes)):
        raise ValueError(
            f"this plan is for a grid of {starts.cells} cells in modes {starts.modes}, "
            f"but the call has {shape[: len(modes)]} and {_names(modes)}"
        )
    return starts, modes


def _names(modes: Sequence[EdgeMode]) -> tuple[str, ...]:
    names = {mode: name for name, mode in WINDOW_MODES.items()}
    return tuple(names[mode] for mode in modes)


@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def _sorted(
    starts: jax.Array, cells: Shape, size: Shape, modes: Modes
) -> tuple[jax.Array, jax.Array]:
    def visits(starts: jax.Array) -> jax.Array:
        columns = starts.reshape(-1, len(modes)).T
        tiles = [
            mode.cells(column, n) // jax.core.max_dim(side, _LEAST_TILE_SIDE)
            for column, n, side, mode in zip(columns, cells, size, modes, strict=True)
        ]
        return lax.sort([*tiles, lax.iota(np.uint32, columns.shape[1])], num_keys=len(modes))[-1]

    starts = in_32_bits(jnp.asarray(starts), cells, modes)
    return starts, on_whole_arrays(visits, starts)
