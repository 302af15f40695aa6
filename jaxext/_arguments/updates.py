"""What is added to an array, or otherwise combined with it, as users write it."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np

from jaxext import _compat
from jaxext._arguments.arrays import as_array
from jaxext._types import Array, ArrayLike, Scalar


def as_updates(updates: ArrayLike, operand: Array) -> Scalar:
    if type(updates) is int and jnp.issubdtype(operand.dtype, jnp.integer):
        limits = jnp.iinfo(jax.dtypes.canonicalize_dtype(operand.dtype))
        if limits.min <= updates <= limits.max:  # It may not fit the default integer.
            return np.asarray(updates, limits.dtype)
    return updates if type(updates) in (int, float, complex) else as_array(updates, "updates")


def promote_for_update(operand: jax.Array, updates: jax.Array) -> list[jax.Array]:
    if not _compat.promotion.safe_to_cast(updates, operand):
        warnings.warn(
            f"updates of dtype {updates.dtype} cannot be cast safely to the operand's dtype, "
            f"{operand.dtype}. Cast them first: JAX will make this an error.",
            FutureWarning,
            stacklevel=3,
        )
    return _compat.promotion.promote_dtypes(operand, updates)


def fit_updates(updates: jax.Array, shape: tuple[int, ...], name: str) -> jax.Array:
    trailing = zip(reversed(updates.shape), reversed(shape), strict=False)
    if updates.ndim > len(shape) or any(size not in (1, wanted) for size, wanted in trailing):
        raise ValueError(
            f"{name} of shape {updates.shape} cannot be broadcast to {shape}, "
            "the shape that the indices select"
        )
    return jnp.broadcast_to(updates, shape)
