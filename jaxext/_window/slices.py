"""Slices with traced bounds, padded to a static shape. `window` is one window along one axis."""

import functools
import operator

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxext import _compat
from jaxext._arguments.arrays import as_array, as_axis
from jaxext._arguments.indices import check_integers, clamped_to_int32, parse_indices
from jaxext._arguments.updates import as_updates
from jaxext._core.index_rules import Mode, OutOfRange
from jaxext._lookup.places import Indexing, Lookup
from jaxext._lookup.primitives import gather
from jaxext._types import Array, ArrayLike, Scalar
from jaxext._window.modes import EdgeMode
from jaxext._window.places import MAX_SIDE, Framing, Windows
from jaxext._window.primitives import patches


def prefix(x: ArrayLike, length: ArrayLike, axis: int = 0, fill_value: Scalar = 0) -> jax.Array:
    """`x[:length]`, padded. What is masked out affects neither values nor gradients.

    Args:
        x: an array of any shape. The result has that shape.
        length: one integer, which may be traced. A negative one counts from the end.
        axis: the one to cut.
        fill_value: what follows the prefix.

    >>> jax.jit(jaxext.prefix)(jnp.array([5, 6, 7]), 2).tolist()
    [5, 6, 0]
    """
    x = as_array(x, "x")
    return _prefix(x, _as_bound(length, "length"), _as_fill(fill_value, x), as_axis(axis, x.ndim))


def window(
    x: ArrayLike,
    start: ArrayLike,
    size: int,
    axis: int = 0,
    *,
    length: ArrayLike | None = None,
    fill_value: Scalar = 0,
) -> jax.Array:
    """`x[start:start + length]`, padded. Unlike `lax.dynamic_slice`, it is never shifted.

    Args:
        x: `(*before, n, *after)`. The result is `(*before, size, *after)`.
        start: one integer, which may be traced. A negative one counts from the end.
        size: static.
        axis: the one of size `n`.
        length: one integer, which may be traced. By default `size`.
        fill_value: for what lies past `length`, or outside `x`.

    >>> jaxext.window([5, 6, 7], 1, 3).tolist()
    [6, 7, 0]
    """
    x = as_array(x, "x")
    if isinstance(size, jax.core.Tracer):
        raise TypeError("size is the result's static size. Pass a traced one as length=.")
    if not jax.export.is_symbolic_dim(size):
        size = operator.index(size)
    if size < 0:
        raise ValueError(f"size must not be negative, but got {size}")
    start, length = (
        _as_bound(start, "start"),
        None if length is None else _as_bound(length, "length"),
    )
    fill = None if type(fill_value) is int and fill_value == 0 else _as_fill(fill_value, x)
    return _window(x, start, length, fill, size, as_axis(axis, x.ndim))


def _as_bound(bound: ArrayLike, name: str) -> Array:
    bound = parse_indices(bound, name=name)
    check_integers(bound, name)
    if bound.shape not in ((), (1,)):
        raise TypeError(
            f"{name} must be one integer, but has shape {bound.shape}. For several, use jax.vmap."
        )
    return bound


def _as_fill(given: Scalar, x: Array) -> Scalar:
    if shape := np.shape(fill_value := as_updates(given, x, "fill_value")):
        raise ValueError(f"fill_value must be one number, but has shape {shape}")
    return fill_value


def _signed(bound: jax.Array, n: int) -> jax.Array:
    return clamped_to_int32(bound.reshape(()), (n,)).astype(int)


def _masked(keep: jax.Array, x: jax.Array, fill_value: Scalar, axis: int) -> jax.Array:
    keep = lax.expand_dims(keep, [other for other in range(x.ndim) if other != axis])
    return jnp.where(keep, x, jnp.asarray(fill_value).astype(x.dtype))


@functools.partial(jax.jit, static_argnums=3, inline=_compat.tracing.INLINE)
def _prefix(x: jax.Array, length: jax.Array, fill_value: Scalar, axis: int) -> jax.Array:
    n = x.shape[axis]
    length = _signed(length, n)
    return _masked(jnp.arange(n) < jnp.where(length < 0, length + n, length), x, fill_value, axis)


@functools.partial(jax.jit, static_argnums=(4, 5), inline=_compat.tracing.INLINE)
def _window(
    x: jax.Array, start: jax.Array, length: jax.Array | None, fill: Scalar, size: int, axis: int
) -> jax.Array:
    """A fill of None is zero, which is what lies outside `x` anyway."""
    n, steps = x.shape[axis], jnp.arange(size)
    start = _signed(start, n)
    start = jnp.where(start < 0, start + n, jnp.minimum(start, n))
    positions = start + steps
    if any(isinstance(side, int) and side > MAX_SIDE for side in (n, size)):
        values = gather(x, Lookup(positions, Indexing(axis, Mode.of(False, OutOfRange.CLIP))))
    else:
        first = jnp.maximum(start, -MAX_SIDE).astype(np.int32).reshape(1)
        values = patches(
            x, Windows(first, Framing((EdgeMode.DROP,), axis, may_overhang=True)), [size]
        )
        if length is None and fill is None:
            return values
    keep = (positions >= 0) & (positions < n)
    keep = keep if length is None else keep & (steps < _signed(length, size))
    return _masked(keep, values, 0 if fill is None else fill, axis)
