"""Weighted windows in JAX's own operations, for platforms without kernels."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxext._core.dtypes import summing_dtype
from jaxext._core.ops import Op
from jaxext._lookup import fallback as lookup_fallback
from jaxext._window.places import Windows


def interpolate(windows: Windows, grid: jax.Array, *weights: jax.Array) -> jax.Array:
    return _weighted_cells(grid, weights, windows).sum(_window_axes(windows)).astype(grid.dtype)


def spread(windows: Windows, grid: jax.Array, values: jax.Array, *weights: jax.Array) -> jax.Array:
    lookup = windows.as_lookup(windows.cells_of(grid), [w.shape[-1] for w in weights])
    terms = _times_weights(lax.expand_dims(values, _window_axes(windows)), weights, windows)
    return lookup_fallback.scatter(Op.ADD, grid.astype(terms.dtype), terms, lookup).astype(
        grid.dtype
    )


def weight_gradient(
    windows: Windows, axis: int, size: int, grid: jax.Array, values: jax.Array, *others: jax.Array
) -> jax.Array:
    ones, axes = np.ones((*windows.starts.shape[:-1], size), np.float16), _window_axes(windows)
    cells = _weighted_cells(grid, [*others[:axis], ones, *others[axis:]], windows)
    terms = cells * lax.expand_dims(values, axes)
    summed = [each for each in range(axes[0], terms.ndim) if each != axes[axis]]
    return terms.real.sum(summed).astype(jnp.finfo(grid.dtype).dtype)


def _window_axes(windows: Windows) -> Sequence[int]:
    return tuple(range(windows.starts.ndim - 1, windows.starts.ndim - 1 + windows.rank))


def _times_weights(terms: jax.Array, weights: Sequence[jax.Array], windows: Windows) -> jax.Array:
    terms, axes = terms.astype(summing_dtype(terms.dtype)), _window_axes(windows)
    for own, each in zip(axes, weights, strict=True):
        terms *= lax.expand_dims(each, [axis for axis in range(axes[0], terms.ndim) if axis != own])
    return terms


def _weighted_cells(grid: jax.Array, weights: Sequence[jax.Array], windows: Windows) -> jax.Array:
    lookup = windows.as_lookup(windows.cells_of(grid), [w.shape[-1] for w in weights])
    terms = _times_weights(lookup_fallback.gather(grid, lookup, b""), weights, windows)
    return jnp.where(lookup.indexing.as_values(lookup.indices >= 0, terms.ndim), terms, 0)
