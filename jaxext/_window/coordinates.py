"""Reading a grid at coordinates and depositing on it, through B-splines of order 0 to 5."""

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxext import _compat
from jaxext._arguments.arrays import as_array, in_one_precision
from jaxext._arguments.updates import as_updates, fit_updates
from jaxext._core.dtypes import summing_dtype
from jaxext._core.index_rules import DROP
from jaxext._core.ops import Op
from jaxext._core.shapes import may_exceed, mesh_axes_in, sharded_like
from jaxext._lookup.places import Indexing, Lookup
from jaxext._lookup.primitives import gather
from jaxext._types import ArrayLike, Scalar
from jaxext._window import fallback, points, primitives, splines
from jaxext._window.arguments import (
    as_coordinates,
    as_order,
    check_sides,
    rounded_fill,
    wide_fill,
)
from jaxext._window.modes import SPLINE_MODES, EdgeMode, ModeNames, Modes, parse_modes
from jaxext._window.places import Framing, Spline, Windows, fill_in
from jaxext._window.points import Edges, Stackable
from jaxext._window.spline_filter import filter_axis

_jit = functools.partial(jax.jit, inline=_compat.tracing.INLINE)
Coordinates = ArrayLike | Sequence[ArrayLike]

# As SciPy does, the filter of a mode that does not repeat first adds this many cells at each end,
# and then treats the new ends as these modes would.
_MARGIN = 12
_FILTERED_AS = {EdgeMode.DROP: EdgeMode.MIRROR, EdgeMode.CLIP: EdgeMode.REFLECT}


def map_coordinates(
    input: ArrayLike,
    coordinates: Coordinates,
    order: int,
    mode: ModeNames = "constant",
    cval: Scalar = 0.0,
    *,
    prefilter: bool = True,
) -> jax.Array:
    """`input` between its cells: JAX's function for orders 0 and 1, and SciPy's for 2 to 5.

    The result has the dtype of `input`, and shape `(..., *input.shape[d:])`.

    Args:
        input: the grid, over its first `d` axes. Further axes are channels.
        coordinates: `d` real arrays of shape `(...)`, or their stack. Cell `i` lies at `i`.
        order: of the B-spline, from 0 to 5. 0 is the nearest cell, 1 linear and 3 cubic.
        mode: "constant", "nearest", "wrap", "mirror", "reflect" or "cut", or a tuple with one for
            each axis. SciPy's "grid-" names work too. Its default, "constant", is "cut" here.
        cval: one static number: what lies outside, in modes "constant" and "cut". From order 1 up,
            one that is not finite makes "constant" act as "cut".
        prefilter: whether the spline passes through `input`. Otherwise `input` is its coefficients.

    >>> jaxext.map_coordinates(jnp.array([[0.0, 10.0], [20.0, 30.0]]), [[0.5], [0.25]], 1).tolist()
    [12.5]
    """
    input, order = as_array(input, "input"), as_order(order)
    coordinates = as_coordinates(coordinates, input.shape)
    fill = wide_fill(cval, "cval", input, "input")
    # Any weight, even 0, would carry a NaN into the grid.
    edges = Edges.of(
        mode, len(coordinates), order > 0 and not np.isfinite(np.frombuffer(fill)).all()
    )
    whole = b"" if jnp.issubdtype(input.dtype, jnp.inexact) else rounded_fill(cval, input.dtype)
    prefilters = bool(prefilter) and order > 1
    return _map_coordinates(input, coordinates, order, edges, fill, whole, prefilters)


def deposit(
    grid: ArrayLike,
    coordinates: Coordinates,
    values: ArrayLike,
    order: int,
    mode: ModeNames = "constant",
) -> jax.Array:
    """`grid` plus each value, shared among the cells around its point, in the fixed order.

    It is the transpose of `map_coordinates` without the prefilter.

    Args:
        grid, coordinates, mode: as for `map_coordinates`. What falls outside is lost.
        values: `(..., *grid.shape[d:])`, or anything that broadcasts to it.
        order: from 0 to 5. The first four are known as NGP, CIC, TSC and PCS.

    >>> jaxext.deposit(jnp.zeros(4), [[3.25]], 8.0, 1, "wrap").tolist()
    [2.0, 0.0, 0.0, 6.0]
    """
    grid, order = as_array(grid, "grid"), as_order(order)
    coordinates = as_coordinates(coordinates, grid.shape)
    edges = Edges.of(mode, len(coordinates))
    return _deposit(grid, coordinates, as_updates(values, grid, "values"), order, edges)


def spline_filter(input: ArrayLike, order: int = 3, mode: ModeNames = "mirror") -> jax.Array:
    """SciPy's function: the coefficients of the spline through `input`, in float32 or wider.

    Make them once, for many calls of `map_coordinates` with `prefilter=False`. In modes "constant"
    and "nearest" that differs near the edges from `prefilter=True`, which pads `input` first.

    Args:
        input: real or complex.
        order: from 0 to 5. Orders 0 and 1 need no filter.
        mode: as for `map_coordinates`. One mode filters every axis. A tuple filters as many of the
            first axes as it has entries, and leaves the rest as channels.

    >>> coefficients = jaxext.spline_filter(jnp.array([1.0, 5.0, 2.0]), 3, "mirror")
    >>> found = jaxext.map_coordinates(coefficients, [[1.0]], 3, "mirror", prefilter=False)
    >>> round(found.item(), 4)
    5.0
    """
    input, order = as_array(input, "input"), as_order(order)
    rank = min(len(mode), input.ndim) if isinstance(mode, tuple | list) else input.ndim
    return _spline_filter(input, order, parse_modes(mode, rank, SPLINE_MODES))


@functools.partial(_jit, static_argnums=(1, 2))
def _spline_filter(x: jax.Array, order: int, modes: Modes) -> jax.Array:
    check_sides(x.shape[: len(modes)])
    x = x.astype(summing_dtype(x.dtype) if jnp.issubdtype(x.dtype, jnp.inexact) else float)
    for axis, mode in enumerate(modes if order > 1 else ()):
        x = filter_axis(x, axis, order, _FILTERED_AS.get(mode, mode))
    return x


@functools.partial(_jit, static_argnums=range(2, 7))
def _map_coordinates(
    x: jax.Array,
    given: Stackable,
    order: int,
    edges: Edges,
    fill: bytes,
    whole_fill: bytes,
    prefilters: bool,
) -> jax.Array:
    """`whole_fill` is `cval` as an element of a grid of integers, and otherwise empty."""
    if whole_fill and all(points.are_whole(given)) and (prefilters or order < 2):
        order, prefilters = 0, False  # The spline passes through the cells.
    cval = np.frombuffer(whole_fill, x.dtype).reshape(()) if whole_fill else fill_in(fill, x.dtype)
    with points.exact_cells(x, given, edges):
        coordinates = points.stacked(given, x, edges, order)
        reach = (order + 1) / 2 + _MARGIN * prefilters if whole_fill else None
        is_outside = points.outside(coordinates, x.shape, edges, reach)
        if whole_fill and order == 0:  # Labels would not survive a trip through floats.
            windows, rank = _nearest_cells(coordinates, edges.modes, x), len(edges.modes)
            found = primitives.patches(x, windows, [1] * rank, whole_fill)
            found = found.squeeze(range(coordinates.ndim - 1, coordinates.ndim - 1 + rank))
        else:
            fill = fill if EdgeMode.DROP in edges.modes else b""
            coordinates = points.held(is_outside, coordinates)
            found = _read_spline(x, coordinates, order, edges.modes, fill, prefilters)
    return found if is_outside is None else points.unless(is_outside, cval, found)


def _read_spline(
    x: jax.Array, coordinates: jax.Array, order: int, modes: Modes, fill: bytes, prefilters: bool
) -> jax.Array:
    dtype, rank = x.dtype, len(modes)
    cells, read = math.prod(x.shape[:rank]), math.prod(coordinates.shape[1:]) * (order + 1) ** rank
    if not jnp.issubdtype(dtype, jnp.inexact):
        x = x.astype(coordinates.dtype)
    elif prefilters or dtype.itemsize == 1 or not may_exceed(cells, read):
        x = x.astype(summing_dtype(dtype))  # Widening each cell once beats doing so at each use.
    origins = (0,) * rank
    if prefilters and x.size:
        origins = tuple(_MARGIN * (not mode.repeats) for mode in modes)
        pad = functools.partial(_padded, modes, _extra_cells(x), fill_in(fill, x.dtype))
        x = _spline_filter(sharded_like(pad, x)(x), order, modes)
    windows = Windows(None, Framing(modes))
    found = splines.read(x, coordinates, windows, Spline.of(order, origins), fill)
    return (lax.round(found) if jnp.issubdtype(dtype, jnp.integer) else found).astype(dtype)


def _extra_cells(x: jax.Array) -> list[int]:
    """For each axis, what more it takes for an explicit mesh to divide the margins evenly."""
    mesh, spec = jax.typeof(x).sharding.mesh, jax.typeof(x).sharding.spec
    return [
        -2 * _MARGIN % math.prod(mesh.shape[name] for name in mesh_axes_in(each)) for each in spec
    ]


def _padded(modes: Modes, extra: Sequence[int], cval: np.ndarray, x: jax.Array) -> jax.Array:
    """The edges are repeated by a gather of ours, so that their gradient has a fixed order."""
    for axis, mode in enumerate(modes):
        if mode.repeats:
            continue
        n, widths = x.shape[axis], (_MARGIN, _MARGIN + extra[axis], 0)
        longer = lax.pad(x, cval, [widths if a == axis else (0, 0, 0) for a in range(x.ndim)])
        if mode == EdgeMode.CLIP:
            edges = gather(x, Lookup(jnp.array([0, n - 1], np.int32), Indexing(axis, DROP)))
            cells = lax.iota(np.int32, longer.shape[axis]) - _MARGIN
            ends = Lookup(
                jnp.where(cells < 0, 0, jnp.where(cells < n, -1, 1)), Indexing(axis, DROP)
            )
            longer = jnp.where(
                ends.indexing.as_values(ends.indices < 0, x.ndim), longer, gather(edges, ends)
            )
        x = longer
    return x


def _nearest_cells(coordinates: jax.Array, modes: Modes, grid: jax.Array) -> Windows:
    # A mode gives every coordinate a meaning, so `checkify` has nothing to report.
    windows = Windows(None, Framing(modes, may_overhang=True))
    spline, wide = Spline.of(0, (0,) * len(modes)), points.widest(coordinates)
    return windows._replace(
        starts=fallback.locate(wide, windows, windows.cells_of(grid), spline)[0]
    )


@functools.partial(_jit, static_argnums=(3, 4))
def _deposit(
    grid: jax.Array, given: Stackable, values: jax.Array, order: int, edges: Edges
) -> jax.Array:
    counts = order == 0 and all(jnp.issubdtype(x.dtype, jnp.integer) for x in (grid, values))
    if not counts:
        grid, values = in_one_precision("deposit", grid=grid, values=values)
    grid, values = _compat.promotion.promote_dtypes(grid, values)
    with points.exact_cells(grid, given, edges):
        coordinates, rank = points.stacked(given, grid, edges, order), len(edges.modes)
        shape = coordinates.shape[1:]
        values = fit_updates(values, shape + grid.shape[rank:], "values")
        is_outside = points.outside(coordinates, grid.shape, edges, 0.5 if counts else None)
        if is_outside is not None:
            values = points.unless(is_outside, np.zeros((), values.dtype), values)
        if counts:
            patches = lax.expand_dims(values, range(len(shape), len(shape) + rank))
            windows = _nearest_cells(coordinates, edges.modes, grid)
            return primitives.add_patches(Op.ADD, grid, patches, windows)
        windows, coordinates = (
            Windows(None, Framing(edges.modes)),
            points.held(is_outside, coordinates),
        )
        return splines.deposit(grid, values, coordinates, windows, Spline.of(order, (0,) * rank))
