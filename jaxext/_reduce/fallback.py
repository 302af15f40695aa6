"""`reduce` in JAX's own operations, for small loops and for platforms without kernels."""

import jax
import jax.numpy as jnp
from jax import lax

from jaxext._core import bits
from jaxext._core.ops import Op
from jaxext._reduce.places import Span


def reduce(op: Op, x: jax.Array, span: Span) -> jax.Array:
    function = {Op.ADD: jnp.sum, Op.MIN: jnp.min, Op.MAX: jnp.max}[op]
    return function(x, span.axes).astype(x.dtype)


def reduce_exactly(op: Op, x: jax.Array, span: Span) -> jax.Array:
    if x.size == 0 or not jnp.issubdtype(x.dtype, jnp.inexact):
        return reduce(op, x, span)
    if op != Op.ADD and x.dtype.kind != "c":
        return bits.from_key(op, bits.as_key(op, x).max(span.axes), x.dtype)
    terms = jnp.moveaxis(lax.collapse(x, span.first, span.first + span.rank), span.first, 0)
    start = jnp.zeros_like(terms[0]) if op == Op.ADD else terms[0]
    return lax.scan(lambda held, term: (bits.combined(op, held, term), None), start, terms)[0]
