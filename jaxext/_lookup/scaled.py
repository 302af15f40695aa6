"""Floats as a mantissa times a power of two, so that their products cannot overflow on the way.

Scaling by a power of two is exact, so a product that would not have overflowed keeps its bits.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def _partwise(function: Callable[[jax.Array], jax.Array], x: jax.Array) -> jax.Array:
    """A real factor is not made complex, as a zero imaginary part would turn inf into NaN."""
    return lax.complex(function(x.real), function(x.imag)) if x.dtype.kind == "c" else function(x)


def is_regular(x: jax.Array) -> jax.Array:
    return jnp.isfinite(x) & (x != 0)


def exponent_of(x: jax.Array) -> jax.Array:
    """That of the power of two which is nearest in size, or 0 if `x` is not regular."""
    x = lax.stop_gradient(x)
    size = jnp.maximum(abs(x.real), abs(x.imag)) if x.dtype.kind == "c" else abs(x)
    fraction, exponent = jnp.frexp(size)
    return jnp.where(is_regular(x), exponent - (fraction < 0.5**0.5).astype(np.int32), 0)


def scaled(x: jax.Array, exponent: jax.Array) -> jax.Array:
    """`x * 2**exponent`, in three steps, each by a power that the dtype can hold."""
    limits = jnp.finfo(x.dtype)
    for _ in range(3):
        step = jnp.clip(exponent, limits.minexp, -limits.minexp)
        bits = (step + limits.maxexp - 1).astype(f"i{limits.bits // 8}") << limits.nmant
        x = _partwise(lax.bitcast_convert_type(bits, limits.dtype).__mul__, x)
        exponent -= step
    return x


def split(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A mantissa and an exponent. Zeros, infinities and NaNs are their own mantissas."""
    exponent = exponent_of(x)
    return scaled(x, -exponent), exponent
