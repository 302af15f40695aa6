"""`reduce` in JAX's own operations, for platforms without kernels. The order is JAX's."""

import jax
import jax.numpy as jnp

from jaxext._core.ops import Op
from jaxext._reduce.places import Span


def reduce(op: Op, x: jax.Array, span: Span) -> jax.Array:
    function = {Op.ADD: jnp.sum, Op.MIN: jnp.min, Op.MAX: jnp.max}[op]
    return function(x, span.axes).astype(x.dtype)
