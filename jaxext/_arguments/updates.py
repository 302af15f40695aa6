"""What is added to an array, or otherwise combined with it, as users write it."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np

from jaxext import _compat
from jaxext._arguments.arrays import as_array
from jaxext._types import Array, ArrayLike, Scalar


def as_updates(updates: ArrayLike, operand: Array, name: str = "updates") -> Scalar:
    """A Python number stays one, which `jit` takes fastest, if the default integer holds it."""
    if type(updates) is int and jnp.issubdtype(operand.dtype, jnp.integer):
        limits = jnp.iinfo(jax.dtypes.canonicalize_dtype(operand.dtype))
        if limits.min <= updates <= limits.max:
            return np.asarray(updates, limits.dtype)
    if type(updates) is int and abs(updates) >= 2**31:
        return (
            float(updates)
            if jnp.issubdtype(operand.dtype, jnp.inexact)
            else as_array(updates, name)
        )
    return updates if type(updates) in (int, float, complex) else as_array(updates, name)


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
