"""Reading a grid at coordinates and depositing on it, through B-splines of order 0 to 5."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxext import _compat
from jaxext._arguments.arrays import as_array, in_one_precision
from jaxext._arguments.updates import as_updates, fit_updates
from jaxext._core.definition import AnyArray
from jaxext._core.dtypes import summing_dtype
from jaxext._core.index_rules import DROP
from jaxext._core.ops import Op
from jaxext._core.shapes import may_exceed, mesh_axes_in, sharded_like
from jaxext._lookup.fallback import filled
from jaxext._lookup.places import Indexing, Lookup
from jaxext._lookup.primitives import gather
from jaxext._types import ArrayLike, Scalar, Shape
from jaxext._window import fallback, on_coordinates, points, primitives
from jaxext._window.arguments import (
    as_coordinates,
    as_order,
    check_sides,
    rounded_fill,
    wide_fill,
)
from jaxext._window.modes import SPLINE_MODES, EdgeMode, ModeNames, Modes, parse_modes
from jaxext._window.places import Basis, Framing, Windows, fill_in
from jaxext._window.points import Edges, Stackable
from jaxext._window.spline_filter import filter_axis

_jit = functools.partial(jax.jit, inline=_compat.tracing.INLINE)
Coordinates = ArrayLike | Sequence[ArrayLike]

# As SciPy does, the filter of a mode that does not repeat first adds this many cells at each end,
# and then treats the new ends as these modes would.
_MARGIN = 12
_FILTERED_AS = {EdgeMode.DROP: EdgeMode.MIRROR, EdgeMode.CLIP: EdgeMode.REFLECT}
_CELLS_FOR_A_PATCH = 8  # So many are converted to floats in the time that one is cut out.


class Settings(NamedTuple):
    """The static part of reading a grid."""

    shape: Shape
    dtype: np.dtype
    order: int
    edges: Edges
    fill: bytes
    whole_fill: bytes  # `cval` as an element of a grid of integers, and otherwise empty.
    prefilters: bool

    @classmethod
    def of(
        cls, x: AnyArray, rank: int, order: int, mode: ModeNames, cval: Scalar, prefilter: bool
    ) -> "Settings":
        fill, dtype = wide_fill(cval, "cval", x, "input"), jax.dtypes.canonicalize_dtype(x.dtype)
        # Any weight, even 0, would carry a NaN into the grid.
        edges = Edges.of(mode, rank, order > 0 and not np.isfinite(np.frombuffer(fill)).all())
        whole = b"" if jnp.issubdtype(dtype, jnp.inexact) else rounded_fill(cval, dtype)
        return cls(x.shape, dtype, order, edges, fill, whole, prefilter and order > 1)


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
    settings = Settings.of(input, len(coordinates), order, mode, cval, bool(prefilter))
    return read_at(input, None, coordinates, settings)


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

    They are for `map_coordinates` with `prefilter=False`. In modes "constant" and "nearest" that
    differs near the edges from `prefilter=True`, which pads `input` first, as `spline` does too.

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


@functools.partial(_jit, static_argnums=3)
def read_at(x: Any, filtered: jax.Array | None, given: Stackable, settings: Settings) -> jax.Array:
    """`filtered` is what `prefiltered` gave, if anything. A grid of floats then needs no `x`."""
    shape, dtype, order, edges, fill, whole_fill, prefilters = settings
    if whole_fill and all(points.are_whole(given)) and (prefilters or order < 2):
        order, prefilters = 0, False  # The spline passes through the cells.
    cval = np.frombuffer(whole_fill, dtype).reshape(()) if whole_fill else fill_in(fill, dtype)
    like = jax.ShapeDtypeStruct(shape, dtype)
    with points.exact_cells(like, given, edges):
        coordinates = points.stacked(given, like, edges, order)
        reach = (order + 1) / 2 + _MARGIN * prefilters if whole_fill else None
        is_outside = points.outside(coordinates, shape, edges, reach)
        if whole_fill and order == 0:  # Labels would not survive a trip through floats.
            windows, rank = _windows_at(coordinates, edges.modes, x)[0], len(edges.modes)
            found = primitives.patches(x, windows, [1] * rank, whole_fill)
            found = found.squeeze(range(coordinates.ndim - 1, coordinates.ndim - 1 + rank))
        else:
            if prefilters and (
                filtered is None or (whole_fill and filtered.dtype != coordinates.dtype)
            ):
                filtered = prefiltered(x.astype(coordinates.dtype) if whole_fill else x, settings)
            grid = filtered if prefilters else x
            found = _read_spline(grid, points.held(is_outside, coordinates), settings)
            found = (lax.round(found) if jnp.issubdtype(dtype, jnp.integer) else found).astype(
                dtype
            )
    return found if is_outside is None else points.unless(is_outside, cval, found)


@functools.partial(_jit, static_argnums=1)
def prefiltered(x: jax.Array, settings: Settings) -> jax.Array:
    """The spline's coefficients, with a margin along each axis that does not repeat."""
    modes = settings.edges.modes
    x = x.astype(summing_dtype(x.dtype) if jnp.issubdtype(x.dtype, jnp.inexact) else np.float32)
    if x.size == 0:
        return x
    pad = functools.partial(_padded, modes, _extra_cells(x), fill_in(settings.fill, x.dtype))
    return _spline_filter(sharded_like(pad, x)(x), settings.order, modes)


def _read_spline(x: jax.Array, coordinates: jax.Array, settings: Settings) -> jax.Array:
    order, modes = settings.order, settings.edges.modes
    rank, fill = len(modes), settings.fill if EdgeMode.DROP in modes else b""
    cells, read = math.prod(x.shape[:rank]), math.prod(coordinates.shape[1:]) * (order + 1) ** rank
    has_margins = settings.prefilters and x.size != 0
    origins = tuple(_MARGIN * (has_margins and not mode.repeats) for mode in modes)
    windows = Windows(None, Framing(modes))
    if not jnp.issubdtype(x.dtype, jnp.inexact):
        if isinstance(cells - read, int) and cells > _CELLS_FOR_A_PATCH * read:
            x, coordinates = _patches_at(x, coordinates, order, modes, fill)
            axis, origins = coordinates.ndim - 1, (order // 2,) * rank
            windows = Windows(None, Framing((EdgeMode.CLIP,) * rank, axis, axis))
        x = x.astype(coordinates.dtype)
    elif x.dtype.itemsize == 1 or not may_exceed(cells, read):
        x = x.astype(summing_dtype(x.dtype))  # Widening each cell once beats doing so at each use.
    return on_coordinates.read(x, coordinates, windows, Basis.of(order, origins), fill)


def _patches_at(
    x: jax.Array, coordinates: jax.Array, order: int, modes: Modes, fill: bytes
) -> tuple[jax.Array, jax.Array]:
    """Each point's window as a grid of floats of its own, and where the point lies in that."""
    windows, fractions = _windows_at(coordinates, modes, x, order)
    size = [order + 1] * len(modes)
    cells = primitives.patches(x, windows, size).astype(coordinates.dtype)
    if fill:
        indices, indexing, _ = windows.as_lookup(windows.cells_of(x), size)
        cells = filled(indices < 0, fill_in(fill, cells.dtype).tobytes(), cells, indexing)
    return cells, fractions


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


def _windows_at(
    coordinates: jax.Array, modes: Modes, grid: jax.Array, order: int = 0
) -> tuple[Windows, jax.Array]:
    """Also gives the coordinates less their anchors."""
    # A mode gives every coordinate a meaning, so `checkify` has nothing to report.
    windows = Windows(None, Framing(modes, may_overhang=True))
    spline, located = (
        Basis.of(order, (0,) * len(modes)),
        points.comparable(coordinates, grid.shape),
    )
    starts, fractions = fallback.locate(located, windows, windows.cells_of(grid), spline)
    return windows._replace(starts=starts), fractions.astype(coordinates.dtype)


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
            windows, _ = _windows_at(coordinates, edges.modes, grid)
            return primitives.add_patches(Op.ADD, grid, patches, windows)
        windows, coordinates = (
            Windows(None, Framing(edges.modes)),
            points.held(is_outside, coordinates),
        )
        return on_coordinates.deposit(
            grid, values, coordinates, windows, Basis.of(order, (0,) * rank)
        )
