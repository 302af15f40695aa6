"""Where points lie among a grid's cells: their coordinates as floats, and which are outside."""

import contextlib
import functools
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxext._arguments.indices import wrapped
from jaxext._core.shapes import may_exceed
from jaxext._types import Shape
from jaxext._window.modes import CUT, SPLINE_MODES, EdgeMode, ModeNames, Modes, parse_modes

Stackable: TypeAlias = jax.Array | Sequence[jax.Array]  # An array for each axis, or their stack.
_MOST_IN_FLOAT32 = 2**23  # Up to here it holds every cell's number, and the halves between.


class Edges(NamedTuple):
    modes: Modes
    cuts: tuple[bool, ...]  # Which axes are in mode "cut".

    @classmethod
    def of(cls, mode: ModeNames, rank: int, cuts_constant: bool = False) -> "Edges":
        modes = parse_modes(mode, rank, SPLINE_MODES)
        names = [mode] * rank if isinstance(mode, str) else mode
        cuts = tuple(name == CUT or (cuts_constant and name == "constant") for name in names)
        pairs = zip(modes, cuts, strict=True)
        return cls(tuple(SPLINE_MODES[CUT] if cut else each for each, cut in pairs), cuts)


def are_whole(arrays: Stackable) -> list[bool]:
    """For each array, whether its dtype holds only whole numbers."""
    return [not jnp.issubdtype(x.dtype, jnp.inexact) for x in jax.tree.leaves(arrays)]


def exact_cells(
    grid: jax.Array, coordinates: Stackable, edges: Edges
) -> contextlib.AbstractContextManager[object]:
    """Turns x64 on if a cell's number is to pass through a float, and float32 may not hold it."""
    periods = map(EdgeMode.period, edges.modes, grid.shape)
    is_long = any(may_exceed(period, _MOST_IN_FLOAT32) for period in periods)
    passes = any([*are_whole(coordinates), *are_whole(grid), *edges.cuts])
    return jax.enable_x64(True) if is_long and passes else contextlib.nullcontext()


def stacked(coordinates: Stackable, grid: jax.Array, edges: Edges, order: int) -> jax.Array:
    """In float32, or in float64 if they or the grid are. Order 0 has no slope."""
    dtypes = [x.dtype for x in [grid, *jax.tree.leaves(coordinates)]]
    is_double = any(jnp.issubdtype(d, jnp.inexact) and jnp.finfo(d).bits == 64 for d in dtypes)
    dtype = float if is_double or any(are_whole(coordinates)) else np.float32
    if any(are_whole(coordinates)):
        coordinates = list(map(_in_first_period, coordinates, grid.shape, *edges))
    if isinstance(coordinates, Sequence):
        try:
            shape = lax.broadcast_shapes(*(x.shape for x in coordinates))
        except ValueError:
            shapes = " and ".join(str(x.shape) for x in coordinates)
            raise ValueError(
                f"coordinates of shapes {shapes} cannot be broadcast together"
            ) from None
        coordinates = jnp.stack([jnp.broadcast_to(x.astype(dtype), shape) for x in coordinates])
    return coordinates.astype(dtype) if order else lax.stop_gradient(coordinates.astype(dtype))


def _in_first_period(x: jax.Array, n: int, mode: EdgeMode, is_cut: bool) -> jax.Array:
    """A far integer would be rounded to a float that names another cell."""
    is_periodic = mode.repeats and not is_cut
    return wrapped(x, mode.period(n)) if is_periodic and x.dtype.kind in "iu" else x


def comparable(coordinates: jax.Array, cells: Shape) -> jax.Array:
    """Wide enough to be compared with the number of any cell, or of any place in a period."""
    is_long = any(may_exceed(2 * n, _MOST_IN_FLOAT32) for n in cells[: len(coordinates)])
    return lax.stop_gradient(coordinates).astype(float if is_long else coordinates.dtype)


def outside(
    coordinates: jax.Array, cells: Shape, edges: Edges, reach: float | None = None
) -> jax.Array | None:
    """Which points lie beyond the ends of an axis in mode "cut", if there is one.

    For a grid of integers give `reach`, from how far away a point feels a cell. Those that feel
    none then count too, and so do those that are NaN, as such a grid has no NaN to give.
    """
    if reach is None and not any(edges.cuts):
        return None
    masks = []
    for x, n, mode, is_cut in zip(comparable(coordinates, cells), cells, *edges, strict=False):
        last = jnp.asarray(n - 1).astype(x.dtype)
        masks += [x < 0, x > last] * is_cut
        if reach is not None:
            masks.append(jnp.isnan(x))
            masks += [x <= -reach, x - last >= reach] * (mode == EdgeMode.DROP)
    return functools.reduce(jnp.logical_or, masks)


def unless(is_outside: jax.Array, other: np.ndarray, values: jax.Array) -> jax.Array:
    """The points' values, but `other` for those that are outside."""
    mask = lax.expand_dims(is_outside, range(is_outside.ndim, values.ndim))
    return jnp.where(mask, other, values)


def held(is_outside: jax.Array | None, coordinates: jax.Array) -> jax.Array:
    """Points that are outside get no gradient, even from a grid that is not finite."""
    if is_outside is None:
        return coordinates
    return jnp.where(is_outside, lax.stop_gradient(coordinates), coordinates)
