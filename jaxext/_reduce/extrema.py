"""Maximum and minimum with a gradient that is always finite."""

import functools
import math

import jax
import jax.numpy as jnp
from jax import lax

from jaxext import _compat
from jaxext._core.bits import is_winner
from jaxext._core.dtypes import summing_dtype
from jaxext._core.ops import Op
from jaxext._core.own_derivative import with_derivative
from jaxext._lookup.scatter import pin
from jaxext._reduce.primitives import reduce


@functools.partial(jax.jit, static_argnums=range(1, 5), inline=_compat.tracing.INLINE)
def extremum(x: jax.Array, op: Op, axes: tuple[int, ...], keepdims: bool, ties: str) -> jax.Array:
    inexact = jnp.issubdtype(x.dtype, jnp.inexact)
    best = _differentiable(x, op, axes, ties) if inexact else reduce(op, x, axes)
    best = _compat.promotion.convert(best, x.dtype, weak_type=False)
    return lax.expand_dims(best, axes) if keepdims else best


def _differentiable(x: jax.Array, op: Op, axes: tuple[int, ...], ties: str) -> jax.Array:
    def jvp(x: jax.Array, tangent: jax.Array) -> tuple[jax.Array, jax.Array]:
        # The result is one of the pinned values, so at least one of them equals it.
        x = pin(x)
        best = _differentiable(x, op, axes, ties)
        wins = is_winner(x, lax.expand_dims(best, axes))
        wins = _first(wins, axes) if ties == "first" else wins
        wide = summing_dtype(x.dtype)
        total = reduce(Op.ADD, jnp.where(wins, tangent.astype(wide), 0), axes)
        return best, (total / jnp.count_nonzero(wins, axes).astype(wide)).astype(x.dtype)

    return with_derivative(lambda x: reduce(op, x, axes), jvp, x)


def _first(mask: jax.Array, axes: tuple[int, ...]) -> jax.Array:
    positions, sharding = jnp.zeros_like(mask, int), jax.typeof(mask).sharding
    for axis in axes:
        steps = lax.broadcasted_iota(int, mask.shape, axis, out_sharding=sharding)
        positions = positions * mask.shape[axis] + steps
    size = math.prod(mask.shape[axis] for axis in axes)
    return positions == jnp.where(mask, positions, size).min(axes, keepdims=True)
