"""What each reduction makes of `n` segments."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxext._core.bits import is_winner
from jaxext._core.derivatives import sharded_as
from jaxext._core.dtypes import summing_dtype
from jaxext._core.ops import Op
from jaxext._core.own_derivative import with_derivative
from jaxext._core.shapes import may_exceed
from jaxext._lookup.places import Lookup
from jaxext._lookup.plans import order_on_device
from jaxext._lookup.primitives import bin_sum, gather
from jaxext._lookup.scatter import pin, scatter


def total(data: jax.Array, lookup: Lookup, n: int) -> jax.Array:
    return bin_sum(data, lookup, (n,))


def combined(op: Op, data: jax.Array, lookup: Lookup, n: int) -> jax.Array:
    shape = lookup.indexing.operand_of(data.shape, lookup.indices.ndim, [n])
    return scatter(op, jnp.full(shape, _start_of(op, data.dtype)), data, lookup)


def _start_of(op: Op, dtype: np.dtype) -> np.ndarray:
    """What JAX gives a segment with no terms."""
    if dtype == np.bool_:
        least, most = 0, 1
    elif jnp.issubdtype(dtype, jnp.integer):
        least, most = jnp.iinfo(dtype).min, jnp.iinfo(dtype).max
    else:
        least, most = -np.inf, np.inf  # type: ignore[assignment]
    return np.asarray({Op.MIN: most, Op.MAX: least, Op.MULTIPLY: 1}[op], dtype)


def first_winner(op: Op, data: jax.Array, lookup: Lookup, n: int) -> jax.Array:
    data, lookup = pin(lax.stop_gradient(data)), _for_several_steps(lookup, n)
    shape = lookup.indexing.operand_of(data.shape, lookup.indices.ndim, [n])
    start = _start_of(op, data.dtype)
    if data.dtype.kind == "c":  # So that it loses to every value.
        start = np.asarray(complex(start.real, start.real), data.dtype)
    best = gather(scatter(op, jnp.full(shape, start), data, lookup), lookup)
    best = sharded_as(best, jax.typeof(data))
    wins = is_winner(data, best) if jnp.issubdtype(data.dtype, jnp.inexact) else data == best
    places, m = lookup.indexing.as_values(lookup.positions() - 1, data.ndim), lookup.indices.size
    places = places if jax.export.is_symbolic_dim(m) or m >= 2**31 else places.astype(np.int32)
    none = jnp.iinfo(places.dtype).max
    first = combined(Op.MIN, jnp.where(wins, places, none), lookup, n)
    return jnp.where(first == none, -1, first).astype(int)


def mean(data: jax.Array, lookup: Lookup, n: int) -> jax.Array:
    terms, lookup, dtype = _prepared(data, lookup, n)
    return _averaged(terms, lookup, n, 0).astype(dtype)


def variance(ddof: int, data: jax.Array, lookup: Lookup, n: int) -> jax.Array:
    terms, lookup, dtype = _prepared(data, lookup, n)
    means = sharded_as(gather(_averaged(terms, lookup, n, 0), lookup), jax.typeof(terms))
    is_padding = lookup.indexing.mode.write.bins(lookup.indices, n, jnp) == n
    # Selecting keeps the NaNs of padding out of the gradient.
    gaps = _unless(lookup.indexing.as_values(is_padding, terms.ndim), terms - means)
    squares = gaps.real**2 + gaps.imag**2 if gaps.dtype.kind == "c" else gaps**2
    return _averaged(squares, lookup, n, ddof).astype(jnp.finfo(dtype).dtype)


def _averaged(terms: jax.Array, lookup: Lookup, n: int, ddof: int) -> jax.Array:
    counts = jnp.maximum(bin_sum(jnp.ones_like(lookup.indices, int), lookup, (n,)) - ddof, 1)
    counts = lax.expand_dims(counts, range(1, 1 + terms.ndim - lookup.indices.ndim))
    return bin_sum(terms, lookup, (n,)) / counts.astype(terms.dtype)


def _unless(mask: jax.Array, x: jax.Array) -> jax.Array:
    return jnp.where(sharded_as(jnp.broadcast_to(mask, x.shape), jax.typeof(x)), 0, x)


def logsumexp(data: jax.Array, lookup: Lookup, n: int) -> jax.Array:
    terms, lookup, dtype = _prepared(data, lookup, n)
    shifted, shift = _shifted(terms, lookup, n)
    sums = bin_sum(jnp.exp(shifted), lookup, (n,))
    logs = _log(sums) + shift.astype(sums.dtype)
    return jnp.where(sums == 0, -np.inf, logs).astype(dtype)


def softmax(data: jax.Array, lookup: Lookup, n: int) -> jax.Array:
    terms, lookup, dtype = _prepared(data, lookup, n)
    powers = jnp.exp(_shifted(terms, lookup, n)[0])
    sums = bin_sum(powers, lookup, (n,))
    divisors = gather(jnp.where(sums == 0, 1, sums), lookup, np.ones((), sums.dtype).tobytes())
    return (powers / sharded_as(divisors, jax.typeof(powers))).astype(dtype)


def log_softmax(data: jax.Array, lookup: Lookup, n: int) -> jax.Array:
    terms, lookup, dtype = _prepared(data, lookup, n)
    shifted, _ = _shifted(terms, lookup, n)
    sums = bin_sum(jnp.exp(shifted), lookup, (n,))
    is_sparse = may_exceed(n, lookup.indices.size)
    logs = _log(gather(sums, lookup)) if is_sparse else gather(_log(sums), lookup)
    return (shifted - sharded_as(logs, jax.typeof(shifted))).astype(dtype)


def _log(sums: jax.Array) -> jax.Array:
    """An empty segment gives 0, so that its gradient is not NaN."""
    return jnp.log(jnp.where(sums == 0, 1, sums))


def _prepared(data: jax.Array, lookup: Lookup, n: int) -> tuple[jax.Array, Lookup, np.dtype]:
    """The data in the dtype to work in, a lookup for all the steps, and the result's dtype."""
    dtype = data.dtype if jnp.issubdtype(data.dtype, jnp.inexact) else jnp.result_type(float)
    return data.astype(summing_dtype(dtype)), _for_several_steps(lookup, n), dtype


def _for_several_steps(lookup: Lookup, n: int) -> Lookup:
    """With its order, so that a GPU sorts the indices only once."""
    indices, indexing, order = lookup = lookup.as_written()
    is_ordered = order or indexing.known or indexing.sorted or indexing.unique
    if not is_ordered and not any(jax.typeof(indices).sharding.spec):
        lookup = lookup._replace(order=order_on_device(indices, n, indexing.mode.write))
    return lookup


def _shifted(terms: jax.Array, lookup: Lookup, n: int) -> tuple[jax.Array, jax.Array]:
    """`terms - shift`, or -inf for padding, and the shift: each segment's greatest real part."""
    real = lax.stop_gradient(terms).real
    shape = lookup.indexing.operand_of(terms.shape, lookup.indices.ndim, [n])
    shift = scatter(Op.MAX, jnp.full(shape, -np.inf, real.dtype), real, lookup)
    own_shift = gather(shift, lookup, np.array(-np.inf, real.dtype).tobytes())
    own_shift = sharded_as(own_shift, jax.typeof(real))
    shifted = jnp.where(real == np.inf, _moving_zeros(terms.real), terms.real - own_shift)
    shifted = lax.complex(shifted, terms.imag) if terms.dtype.kind == "c" else shifted
    # Selecting keeps the NaNs of padding out of the gradient too.
    return jnp.where(own_shift == -np.inf, -np.inf, shifted), shift


def _moving_zeros(x: jax.Array) -> jax.Array:
    """`x - stop_gradient(x)`, even where that is inf - inf."""
    return with_derivative(jnp.zeros_like, lambda x, tangent: (_moving_zeros(x), tangent), x)
