"""Windows in JAX's own operations, for small loops and for platforms without kernels."""

import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxext._core.dtypes import summing_dtype
from jaxext._core.ops import Op
from jaxext._lookup import fallback as lookup_fallback
from jaxext._window.modes import EdgeMode
from jaxext._window.places import MAX_SIDE, Basis, Windows, fill_in

_FILTER_REACH = 46  # Cells, beyond which no filter's response shows in a double.


def patches(grid: jax.Array, windows: Windows, size: Sequence[int], fill: bytes) -> jax.Array:
    starts, at = windows.starts, windows.indexing
    if not windows.framing.are_slices or grid.size == 0:
        return lookup_fallback.gather(grid, windows.as_lookup(windows.cells_of(grid), size), fill)
    if starts.size == windows.rank:
        sides = at.operand_of(grid.shape, at.batch_rank + at.span, size)
        values = lax.dynamic_slice(
            grid, _corner(grid, windows), sides, allow_negative_indices=False
        )
        values = values.reshape(at.values_of(grid.shape, (*starts.shape[:-1], *size)))
    else:
        values = lookup_fallback.read_slices(grid, starts, at, size)
    return lookup_fallback.filled(starts[..., 0] < 0, fill, values, at)


def combine_slices(op: Op, grid: jax.Array, updates: jax.Array, windows: Windows) -> jax.Array:
    """With the kernels' bits: on a CPU, or for one slice that is set."""
    starts, at = windows.starts, windows.indexing
    if op != Op.SET or starts.size != windows.rank:
        return lookup_fallback.combine_slices(
            lookup_fallback.exactly(op), grid, updates, starts, at
        )
    sides = at.operand_of(grid.shape, at.batch_rank + at.span, windows.size_of(updates))
    corner = _corner(grid, windows)
    held = lax.dynamic_slice(grid, corner, sides, allow_negative_indices=False)
    block = lax.select(corner[at.axis] < 0, held, updates.reshape(sides))
    return lax.dynamic_update_slice(grid, block, corner, allow_negative_indices=False)


def _corner(grid: jax.Array, windows: Windows) -> list[Any]:
    """Of the only window, along every axis."""
    before = [np.int32(0)] * windows.framing.axis + [*windows.starts.ravel()]
    return before + [np.int32(0)] * (grid.ndim - len(before))


def interpolate(windows: Windows, fill: bytes, grid: jax.Array, *weights: jax.Array) -> jax.Array:
    return (
        _weighted_cells(grid, weights, windows, fill).sum(_window_axes(windows)).astype(grid.dtype)
    )


def spread(windows: Windows, grid: jax.Array, values: jax.Array, *weights: jax.Array) -> jax.Array:
    lookup = windows.as_lookup(windows.cells_of(grid), [w.shape[-1] for w in weights])
    terms = _times_weights(lax.expand_dims(values, _window_axes(windows)), weights, windows)
    return lookup_fallback.scatter(Op.ADD, grid.astype(terms.dtype), terms, lookup).astype(
        grid.dtype
    )


def weight_gradient(
    windows: Windows,
    axis: int,
    size: int,
    fill: bytes,
    grid: jax.Array,
    values: jax.Array,
    *others: jax.Array,
) -> jax.Array:
    ones, axes = np.ones((*windows.starts.shape[:-1], size), np.float16), _window_axes(windows)
    cells = _weighted_cells(grid, [*others[:axis], ones, *others[axis:]], windows, fill)
    terms = cells * lax.expand_dims(values, axes)
    summed = [each for each in range(axes[0], terms.ndim) if each != axes[axis]]
    return terms.real.sum(summed).astype(jnp.finfo(grid.dtype).dtype)


def locate(
    coordinates: jax.Array, windows: Windows, cells: Sequence[int], spline: Basis
) -> tuple[jax.Array, jax.Array]:
    """The starts, and each coordinate less its anchor, by the steps of csrc/core/spline.h."""
    order, starts, fractions = spline.order, [], []
    for axis, (n, mode) in enumerate(zip(cells, windows.framing.modes, strict=True)):
        x = jnp.clip(coordinates[axis], -(2.0**62), 2.0**62)
        anchor = lax.round(x) if order == 0 else jnp.floor(x)
        if order in (2, 4):
            anchor += (x - anchor >= 0.5).astype(x.dtype)
        near = lax.rem(anchor, jnp.asarray(mode.period(n), x.dtype)) if mode.repeats else anchor
        start = (
            jnp.clip(near, -MAX_SIDE, MAX_SIDE).astype(np.int32) - order // 2 + spline.origins[axis]
        )
        starts.append(jnp.where(jnp.isnan(x), 0, start))
        fractions.append(x - anchor)
    return jnp.stack(starts, -1), jnp.stack(fractions)


def weights_of(fractions: jax.Array, spline: Basis) -> list[jax.Array]:
    pairs = zip(spline.derivatives, fractions, strict=True)
    return [jnp.stack(_spline_weights(spline.order, *pair), -1) for pair in pairs]


def spline_filter(x: jax.Array, axis: int, order: int, mode: EdgeMode) -> jax.Array:
    """As a convolution with the inverse of the B-spline's samples."""
    if x.size == 0:
        return x
    spectrum = np.fft.rfft(_spline_weights(order, 0, 0.0), 8 * _FILTER_REACH)
    response, n = np.fft.irfft(1 / abs(spectrum)), x.shape[axis]
    cells = mode.cells(jnp.arange(n + 2 * _FILTER_REACH) - _FILTER_REACH, n)
    longer = jnp.take(x, cells, axis)
    return sum(
        response[k].item()
        * lax.slice_in_dim(longer, k + _FILTER_REACH, k + _FILTER_REACH + n, axis=axis)
        for k in range(-_FILTER_REACH, _FILTER_REACH + 1)
    )


def _spline_weights(order: int, derivative: int, fraction: Any) -> list[Any]:
    after, degree = fraction + 0.5 * (order % 2 == 0), order - derivative
    weights = [0 * fraction + float(degree >= 0)]
    for step in range(1, order + 1):
        pairs = enumerate(itertools.pairwise([0 * after, *weights, 0 * after]))
        weights = [
            ((1 - after + j) * own + (after + step - j) * last) / step
            if step <= degree
            else last - own
            for j, (last, own) in pairs
        ]
    return weights


def _window_axes(windows: Windows) -> Sequence[int]:
    return tuple(range(windows.starts.ndim - 1, windows.starts.ndim - 1 + windows.rank))


def _times_weights(terms: jax.Array, weights: Sequence[jax.Array], windows: Windows) -> jax.Array:
    terms, axes = terms.astype(summing_dtype(terms.dtype)), _window_axes(windows)
    for own, each in zip(axes, weights, strict=True):
        terms *= lax.expand_dims(each, [axis for axis in range(axes[0], terms.ndim) if axis != own])
    return terms


def _weighted_cells(
    grid: jax.Array, weights: Sequence[jax.Array], windows: Windows, fill: bytes
) -> jax.Array:
    lookup = windows.as_lookup(windows.cells_of(grid), [w.shape[-1] for w in weights])
    cells = lookup_fallback.gather(grid, lookup, fill and fill_in(fill, grid.dtype).tobytes())
    terms = _times_weights(cells, weights, windows)
    return jnp.where(
        lookup.indexing.as_values(lookup.indices >= 0, terms.ndim) | bool(fill), terms, 0
    )
