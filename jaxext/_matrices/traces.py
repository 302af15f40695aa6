"""Traces that read only the elements that they sum."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from jaxext import _compat
from jaxext._arguments.arrays import as_array, as_axis, on_whole_arrays
from jaxext._arguments.indices import check_integers, clamped_to_int32, parse_indices
from jaxext._core.index_rules import DROP
from jaxext._core.ops import Op
from jaxext._lookup.places import Indexing, Lookup
from jaxext._lookup.primitives import gather
from jaxext._product.arguments import MAX_PRODUCT_SIZE
from jaxext._reduce.primitives import reduce
from jaxext._translate.at import at
from jaxext._types import ArrayLike


def trace(
    a: ArrayLike,
    offset: ArrayLike = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DTypeLike | None = None,
) -> jax.Array:
    """As `jnp.trace`, in jaxext's summation order. It reads only the diagonal.

    Args:
        a: an array with two axes or more. The result has all but `axis1` and `axis2`.
        offset: the diagonal's distance above the main one. It may be traced.
        axis1, axis2: the axes of the rows and the columns.
        dtype: the sum's. By default that of `jnp.sum`.

    >>> jaxext.trace([[1, 2], [3, 4]]).item()
    5
    """
    a = as_array(a, "a")
    axis1, axis2 = as_axis(axis1, a.ndim, "axis1"), as_axis(axis2, a.ndim, "axis2")
    if axis1 == axis2:
        raise ValueError(f"axis1 and axis2 must differ, but both are axis {axis1}")
    offset = parse_indices(offset, name="offset")
    check_integers(offset, "offset", ValueError)
    if offset.ndim:
        raise ValueError(f"offset must be one integer, but has shape {offset.shape}")
    return _trace(a, offset, axis1, axis2, dtype)


def _sum_dtype(a: jax.Array, dtype: DTypeLike | None = None) -> np.dtype:
    return jax.eval_shape(functools.partial(jnp.sum, dtype=dtype), a).dtype


@functools.partial(jax.jit, static_argnums=(2, 3, 4), inline=_compat.tracing.INLINE)
def _trace(
    a: jax.Array, offset: jax.Array, axis1: int, axis2: int, dtype: DTypeLike | None
) -> jax.Array:
    dtype = _sum_dtype(a, dtype)
    if a.size == 0:
        return a.sum((axis1, axis2), dtype)
    rows, columns = a.shape[axis1], a.shape[axis2]
    offset = jnp.clip(clamped_to_int32(offset, a.shape).astype(int), -rows, columns)
    steps = jnp.arange(jax.core.min_dim(rows, columns))
    down, across = steps + jnp.maximum(-offset, 0), steps + jnp.maximum(offset, 0)
    index: list[Any] = [slice(None)] * a.ndim
    index[axis1], index[axis2] = down, across
    along = min(axis1, axis2) if abs(axis1 - axis2) == 1 else 0
    sharding = jax.typeof(a).sharding
    spec = [entry for axis, entry in enumerate(sharding.spec) if axis not in (axis1, axis2)]
    spec.insert(along, None)
    sharding = sharding.update(spec=jax.P(*spec)) if sharding.mesh.explicit_axes else None
    diagonal = (
        at(a)[tuple(index)]
        .get(mode="clip", wrap_negative_indices=False, out_sharding=sharding)
        .astype(dtype)
    )
    # Steps past the end give +0, which changes no sum that began with +0.
    others = [axis for axis in range(diagonal.ndim) if axis != along]
    is_inside = lax.expand_dims((down < rows) & (across < columns), others)
    return reduce(Op.ADD, jnp.where(is_inside, diagonal, np.zeros((), dtype)), [along])


def partial_trace(rho: ArrayLike, dims: Sequence[int], keep: int | Sequence[int]) -> jax.Array:
    """The reduced density matrix of some subsystems.

    Args:
        rho: `(..., D, D)`, where D is the product of `dims`. Or a state vector, `(D,)`, whose
            density matrix is never formed.
        dims: each subsystem's size.
        keep: the subsystems that remain, in that order. The result is `(..., K, K)`, where K is
            the product of their sizes. With `keep=()` it is the trace, of shape `(...)`.

    >>> jaxext.partial_trace(jnp.eye(6), [2, 3], keep=0).tolist()
    [[3.0, 0.0], [0.0, 3.0]]
    """
    rho = as_array(rho, "rho")
    try:
        dims = tuple(map(operator.index, dims))
    except TypeError:
        raise TypeError(f"dims must be a sequence of integers, but got {dims!r}") from None
    if any(size < 1 for size in dims):
        raise ValueError(f"dims must be positive, but got {dims}")
    size = math.prod(dims)
    is_vector = rho.shape == (size,)
    if not is_vector and rho.shape[-2:] != (size, size):
        raise ValueError(
            f"for dims {dims}, rho must be (..., {size}, {size}), or ({size},) for a state vector, "
            f"but is {rho.shape}"
        )
    if not is_vector and size**2 >= 2**31 and not jax.config.jax_enable_x64:
        raise ValueError("a rho of 2**31 elements or more needs jax_enable_x64")
    given: Any = sorted(keep) if isinstance(keep, set) else keep if np.ndim(keep) else [keep]
    kept = tuple(as_axis(each, len(dims), "keep") for each in given)
    if len(set(kept)) < len(kept):
        raise ValueError(f"keep names a subsystem twice: {keep}")
    return (_reduced_state if is_vector else _partial_trace)(rho, dims, kept)


@functools.partial(jax.jit, static_argnums=(1, 2), inline=_compat.tracing.INLINE)
def _reduced_state(state: jax.Array, dims: tuple[int, ...], keep: tuple[int, ...]) -> jax.Array:
    size = math.prod(dims[each] for each in keep)
    if size**2 > MAX_PRODUCT_SIZE:
        raise ValueError(f"keep leaves {size} states, whose matrix has 2**31 elements or more")

    def by_kept_state(state: jax.Array) -> jax.Array:
        return jnp.moveaxis(state.reshape(dims), keep, range(len(keep))).reshape(size, -1)

    is_inexact = jnp.issubdtype(state.dtype, jnp.inexact)
    parts = on_whole_arrays(by_kept_state, state if is_inexact else state.astype(float))
    reduced = jnp.matmul(parts, parts.conj().T, precision="highest")
    return reduced if keep else reduced.reshape(())


@functools.partial(jax.jit, static_argnums=(1, 2), inline=_compat.tracing.INLINE)
def _partial_trace(rho: jax.Array, dims: tuple[int, ...], keep: tuple[int, ...]) -> jax.Array:
    size, batch = rho.shape[-1], rho.shape[:-2]
    traced = [each for each in range(len(dims)) if each not in keep]
    # states[t, k] is the basis state whose traced subsystems are in t, and kept ones in k.
    states = np.arange(size, dtype=np.int32 if size**2 < 2**31 else np.int64).reshape(dims)
    states = states.transpose([*traced, *keep]).reshape(-1, math.prod(dims[each] for each in keep))
    cells = jnp.asarray(states[:, :, None] * size) + jnp.asarray(states[:, None, :])
    indexing = Indexing(len(batch), DROP, unique=True, span=2)
    terms = gather(rho, Lookup(cells, indexing))
    reduced = reduce(Op.ADD, terms.astype(_sum_dtype(rho)), [len(batch)])
    return reduced if keep else reduced.reshape(batch)
