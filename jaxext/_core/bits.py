"""Compares and adds floats by their bits, as XLA's own operations take subnormals for zero."""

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


def _mirrored(bits: jax.Array) -> jax.Array:
    """Turns a sign and a magnitude into a signed integer in the same order, and back."""
    return bits ^ (bits >> (8 * bits.dtype.itemsize - 1) & np.iinfo(bits.dtype).max)


def as_key(op: Op, x: jax.Array) -> jax.Array:
    """Integers, of which the largest stands for the minimum or maximum of real floats, or a NaN."""
    key = _mirrored(lax.bitcast_convert_type(x, np.dtype(f"i{x.dtype.itemsize}")))
    return (~key if op == Op.MIN else key) - _nans_of_a_sign(x.dtype)  # The lowest go round.


def from_key(op: Op, key: jax.Array, dtype: np.dtype) -> jax.Array:
    key += _nans_of_a_sign(dtype)
    return lax.bitcast_convert_type(_mirrored(~key if op == Op.MIN else key), dtype)


def _nans_of_a_sign(dtype: np.dtype) -> np.ndarray:
    return np.array(2 ** jnp.finfo(dtype).nmant - 1, f"i{dtype.itemsize}")


def extreme_over_devices(op: Op, x: jax.Array, mesh_axes: tuple[str, ...]) -> jax.Array:
    """Of real values, as the kernels find it."""
    if not jnp.issubdtype(x.dtype, jnp.floating):
        meet = {Op.MIN: lax.pmin, Op.MAX: lax.pmax}[op]
        return meet(x.astype(np.uint8), mesh_axes) != 0 if x.dtype == bool else meet(x, mesh_axes)
    return from_key(op, lax.pmax(as_key(op, x), mesh_axes), x.dtype)


def combined(op: Op, held: jax.Array, term: jax.Array) -> jax.Array:
    """Two terms, as the kernels combine them. Floats are not multiplied, nor halves added."""
    if op == Op.SET or not jnp.issubdtype(held.dtype, jnp.inexact):
        return op.in_jax(held, term)
    if op == Op.ADD and held.dtype.kind == "c":
        return lax.complex(_sum(held.real, term.real), _sum(held.imag, term.imag))
    if op == Op.ADD:
        return _sum(held, term)
    if held.dtype.kind != "c":
        return from_key(op, lax.max(as_key(op, term), as_key(op, held)), held.dtype)
    # The signs of zeros count last.
    parts = [(term.real, held.real), (term.imag, held.imag)]
    real, imag = (as_key(op, a) > as_key(op, b) for a, b in parts)
    by_zeros = jnp.where(_bits(term.real) == _bits(held.real), imag, real)
    wins = jnp.where(_equal(*parts[0]), jnp.where(_equal(*parts[1]), by_zeros, imag), real)
    return lax.select((wins | jnp.isnan(term)) & ~jnp.isnan(held), term, held)


def _sum(a: jax.Array, b: jax.Array) -> jax.Array:
    """Where both are tiny, they are added at a scale at which none is subnormal, and scaled back.

    Choosing the terms also keeps XLA from contracting a product into the sum.
    """
    limits, unsigned = jnp.finfo(a.dtype), _bits(a).dtype.type
    sign, normal = unsigned(1 << limits.bits - 1), unsigned(1 << limits.nmant)
    shift = unsigned(64) * normal

    def real(bits: jax.Array) -> jax.Array:
        return lax.bitcast_convert_type(bits, a.dtype)

    def scaled_up(x: jax.Array) -> jax.Array:
        """The shift gives a subnormal a leading 1, which doubling and subtracting takes away."""
        shifted = real(_bits(x) + shift)
        own = 2 * shifted - real(_bits(x) & sign | shift + normal)
        return lax.select(_bits(x) & ~sign < normal, own, shifted)

    # Beside a larger term a subnormal is lost in rounding, and none is left by cancelling.
    is_tiny = (_bits(a) | _bits(b)) & ~sign < shift
    total = lax.select(is_tiny, scaled_up(a), a) + lax.select(is_tiny, scaled_up(b), b)
    size = _bits(abs(total) + real(shift + normal)) - normal
    small = jnp.where(abs(total) < real(shift + normal), size, _bits(abs(total))) - shift
    # Scaling has lost the signs of zeros, and XLA drops a constant +0.
    small |= jnp.where(total == 0, _bits(a) & _bits(b), _bits(total)) & sign
    return lax.select(is_tiny, real(small), total)
