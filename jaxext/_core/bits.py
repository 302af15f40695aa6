"""Compares values by their bits, as XLA's own comparisons take subnormals for zero."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxext._core.ops import Op


def _bits(x: jax.Array) -> jax.Array:
    return lax.bitcast_convert_type(x, np.dtype(f"u{x.dtype.itemsize}"))


def is_winner(x: jax.Array, best: jax.Array) -> jax.Array:
    """Whether a floating-point term equals a minimum or maximum, or made it NaN."""
    return _equal(x, best) | jnp.isnan(x)


def _equal(a: jax.Array, b: jax.Array) -> jax.Array:
    if a.dtype.kind == "c":
        return _equal(a.real, b.real) & _equal(a.imag, b.imag)
    if a.dtype.itemsize == 1:  # XLA compares these as float32, where none is subnormal.
        return a == b
    a, b = _bits(a), _bits(b)
    return (a == b) | ((a | b) << 1 == 0)  # The two zeros are equal.


def extreme_over_devices(op: Op, x: jax.Array, mesh_axes: tuple[str, ...]) -> jax.Array:
    """Of real values, as the kernels find it: by keys in which the winner, or a NaN, is largest."""
    if not jnp.issubdtype(x.dtype, jnp.floating):
        meet = {Op.MIN: lax.pmin, Op.MAX: lax.pmax}[op]
        return meet(x.astype(np.uint8), mesh_axes) != 0 if x.dtype == bool else meet(x, mesh_axes)
    bits = _bits(x)
    ones = ~np.zeros((), bits.dtype)
    magnitude = ones >> 1
    flip = {Op.MIN: magnitude, Op.MAX: ~magnitude}[op]

    def mirrored(bits: jax.Array) -> jax.Array:
        return jnp.where(bits > magnitude, bits ^ magnitude, bits)

    key = lax.pmax(jnp.where(jnp.isnan(x), ones, mirrored(bits) ^ flip), mesh_axes)
    return lax.bitcast_convert_type(mirrored(key ^ flip), x.dtype)
