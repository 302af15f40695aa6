"""`take_along_axis`, whose index arithmetic is JAX's own."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from jaxext import _compat
from jaxext._arguments.arrays import as_array, as_axis, fill_bytes, with_out_sharding
from jaxext._arguments.indices import check_integers, clamped_to_int32, parse_indices, wrapped
from jaxext._lookup.modes import at_mode
from jaxext._lookup.plans import Plan
from jaxext._translate.retrace import translated
from jaxext._types import ArrayLike, ModeLike, OutSharding, Scalar


def take_along_axis(
    arr: ArrayLike,
    indices: ArrayLike,
    axis: int | None = -1,
    mode: ModeLike = None,
    fill_value: Scalar | None = None,
    *,
    wrap_negative_indices: bool | None = None,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """As `jnp.take_along_axis`: each row along `axis` has indices of its own.

    Args:
        arr: `(*before, n, *after)`.
        indices: `(*before, m, *after)` integers, whose other axes broadcast. So is the result.
        axis: the one of size `n`. None flattens `arr`.
        mode: for an index out of range: "fill" (the default), "clip", "wrap" or another of JAX's.
        fill_value: what "fill" reads. By default NaN, or an extreme integer.
        wrap_negative_indices: whether they count from the end. The default is JAX's.
        out_sharding: the result's, on an explicit mesh.

    >>> jaxext.take_along_axis([[1, 2, 3], [4, 5, 6]], [[2], [0]]).tolist()
    [[3], [4]]
    """
    arr = as_array(arr, "arr")
    axis = None if axis is None else as_axis(axis, arr.ndim)
    n = arr.size if axis is None else arr.shape[axis]
    indices = parse_indices(indices.indices if isinstance(indices, Plan) else indices, n)
    if mode != "one_hot":
        at_mode(mode, True)
    fill = None if fill_value is None else fill_bytes(fill_value, arr.dtype)
    return _take_along_axis(arr, indices, axis, mode, fill, wrap_negative_indices, out_sharding)


@functools.partial(jax.jit, static_argnums=range(2, 7), inline=_compat.tracing.INLINE)
def _take_along_axis(
    arr: jax.Array,
    indices: jax.Array,
    axis: int | None,
    mode: ModeLike,
    fill: bytes | None,
    wrap_negative: bool | None,
    out_sharding: OutSharding,
) -> jax.Array:
    check_integers(indices, "indices")
    if mode == "wrap":
        indices, mode = wrapped(indices, arr.size if axis is None else arr.shape[axis]), None
    options: Any = {} if wrap_negative is None else {"wrap_negative_indices": wrap_negative}

    def with_jax(arr: jax.Array, indices: jax.Array) -> jax.Array:
        indices = clamped_to_int32(indices, (arr.size,) if axis is None else arr.shape)
        return jnp.take_along_axis(arr, indices, axis, mode, **options)

    return with_out_sharding(translated(with_jax, fill), out_sharding)(arr, indices)
