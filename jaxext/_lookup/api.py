"""Gathers and scatters along one axis."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxext import _compat
from jaxext._arguments.arrays import as_array, as_axis, fill_bytes, with_out_sharding
from jaxext._arguments.intake import taken_in
from jaxext._arguments.updates import as_updates, fit_updates, promote_for_update
from jaxext._compat.tracing import ConcreteArray
from jaxext._core.ops import Op
from jaxext._lookup.arguments import (
    Packed,
    call_gather,
    mask_positions,
    pack_for_jit,
    unpack_lookup,
)
from jaxext._lookup.modes import at_mode, take_mode
from jaxext._lookup.places import Indexing, Lookup
from jaxext._lookup.plans import IndicesLike
from jaxext._lookup.primitives import gather
from jaxext._lookup.scatter import scatter
from jaxext._types import Array, ArrayFunction, ArrayLike, ModeLike, OutSharding, Scalar


def take(
    a: ArrayLike,
    indices: IndicesLike,
    axis: int | None = None,
    *,
    mode: str | None = None,
    unique_indices: bool = False,
    indices_are_sorted: bool = False,
    fill_value: Scalar | None = None,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """As `jnp.take`. Its gradient is a scatter-add in jaxext's summation order.

    Args:
        a: `(*before, n, *after)`. The result is `(*before, *indices.shape, *after)`.
        indices: integers of any shape, as an array, a list or a `jaxext.plan`.
        axis: the one of size `n`. None flattens `a`.
        mode: for an index out of range: "fill" (the default), "clip" or "wrap".
        unique_indices, indices_are_sorted: promises, which save a GPU the gradient's sort.
        fill_value: what "fill" reads. By default NaN, or an extreme integer.
        out_sharding: the result's, on an explicit mesh.

    >>> jaxext.take([[1, 2, 3], [4, 5, 6]], [0, -1], axis=1).tolist()
    [[1, 3], [4, 6]]
    """
    x = as_array(a, "a")
    # A small eager call costs microseconds, so the commonest arguments skip the conversions.
    if axis is not None and (type(axis) is not int or not 0 <= axis < len(x.shape)):
        axis = as_axis(axis, x.ndim)
    if type(indices) is not ConcreteArray or taken_in(indices, "indices") is not indices:
        n = x.size if axis is None else x.shape[axis]
        indices = pack_for_jit(indices, n, take_mode(mode).write)
    if mode is not None:
        take_mode(mode)
    fill = None if fill_value is None else fill_bytes(fill_value, x.dtype)
    hints = bool(indices_are_sorted), bool(unique_indices)
    jitted = _compiled_take(axis, mode, hints, fill, out_sharding)
    return jitted(x, indices) if type(x) is ConcreteArray else call_gather(jitted, x, indices)


# A call with no static arguments takes jit's fastest path.
@functools.lru_cache(maxsize=1024)
def _compiled_take(
    axis: int | None,
    mode: str | None,
    hints: tuple[bool, bool],
    fill: bytes | None,
    out_sharding: OutSharding,
) -> ArrayFunction:
    def take(a: jax.Array, indices: Packed) -> jax.Array:
        a = a.ravel() if axis is None and a.ndim != 1 else a
        # As in NumPy, booleans are 0 and 1 here, not a mask.
        if isinstance(indices, jax.Array) and indices.dtype.kind == "b":
            indices = indices.astype(int)
        indexing = Indexing(axis or 0, take_mode(mode), 0, *hints)
        lookup = unpack_lookup(indices, indexing, error=ValueError)
        if a.shape[indexing.axis] == 0 and lookup.indices.size != 0:
            raise IndexError(
                f"cannot take from axis {indexing.axis} of shape {a.shape}: it is empty"
            )
        return gather(a, lookup, fill or fill_bytes(None, a.dtype))

    return jax.jit(with_out_sharding(take, out_sharding), inline=_compat.tracing.INLINE)


_BY_PRODUCT = {"divide": jnp.divide, "power": jnp.power}


def scatter_add(
    operand: ArrayLike,
    indices: IndicesLike,
    updates: ArrayLike,
    axis: int = 0,
    *,
    mode: ModeLike = None,
    unique_indices: bool = False,
    indices_are_sorted: bool = False,
    out_sharding: OutSharding = None,
) -> jax.Array:
    """As `operand.at[:, ..., indices].add(updates)` with `indices` at `axis`, in a fixed order.

    Args:
        operand: `(*before, n, *after)`. So is the result.
        indices: integers of any shape, as an array, a list or a `jaxext.plan`.
        updates: broadcast to `(*before, *indices.shape, *after)`.
        axis: the one of size `n`.
        mode: for an index out of range: "drop" (the default), "clip" or "wrap".
        unique_indices, indices_are_sorted: promises, which save a GPU its sort.
        out_sharding: the result's, on an explicit mesh.

    >>> jaxext.scatter_add([0, 0, 0], [0, 0, 4], [1, 2, 5], mode="wrap").tolist()
    [3, 5, 0]
    """
    operand = as_array(operand, "operand")
    axis = as_axis(axis, operand.ndim)
    hints = bool(indices_are_sorted), bool(unique_indices)
    indexing = Indexing(axis, at_mode(mode, wrap_negative=True), 0, *hints)
    return scatter_along("add", operand, indices, updates, indexing, out_sharding)


def scatter_along(
    method: str,
    operand: Array,
    indices: IndicesLike,
    updates: ArrayLike,
    indexing: Indexing,
    out_sharding: OutSharding,
) -> jax.Array:
    """`method` is one of the updating methods of `at`."""
    indices = pack_for_jit(indices, operand.shape[indexing.axis], indexing.mode.write)
    if getattr(indices, "dtype", None) == np.bool_:
        indices = mask_positions(indices, operand.shape[indexing.axis])
    return _compiled_scatter(method, indexing, out_sharding)(
        operand, indices, as_updates(updates, operand)
    )


@functools.lru_cache(maxsize=1024)
def _compiled_scatter(method: str, indexing: Indexing, out_sharding: OutSharding) -> ArrayFunction:
    def update(operand: jax.Array, indices: Packed, updates: jax.Array) -> jax.Array:
        lookup = unpack_lookup(indices, indexing)
        if method not in _BY_PRODUCT:
            return _update(method, operand, updates, lookup)
        # As in JAX, the divisors or exponents of an element are first multiplied together.
        products = _update("multiply", jnp.ones_like(operand), updates, lookup)
        return _BY_PRODUCT[method](operand, products)

    return jax.jit(with_out_sharding(update, out_sharding), inline=_compat.tracing.INLINE)


def _update(method: str, operand: jax.Array, updates: jax.Array, lookup: Lookup) -> jax.Array:
    promoted, updates = promote_for_update(operand, updates)
    shape = lookup.indexing.values_of(operand.shape, lookup.indices.shape)
    updates = fit_updates(updates, shape, "updates")
    if method == "subtract":
        op, updates = Op.ADD, lax.neg(updates)
    else:
        op = Op[method.upper()]
    result = scatter(op, promoted, updates, lookup)
    return _compat.promotion.convert(result, operand.dtype, jax.typeof(operand).weak_type)
