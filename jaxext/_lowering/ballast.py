"""Keeps XLA from running a program of large calls on the caller's thread.

On a CPU, XLA does so if it counts fewer than 1000 operations, and Ctrl-C then has to wait. It
counts none in a custom call. So a large call gets an input that it never reads, called its ballast,
which is one element of a long comparison. XLA counts all of that, and computes only the one.
"""

from collections.abc import Sequence

import jax
import numpy as np
from jax import lax
from jax.core import ShapedArray

from jaxext._lowering.values import Context, Typed, apply, is_constant, runs_once

# A program pays once for the change of threads, up to 0.3 ms.
_LEAST_BYTES = 4 << 20
# XLA counts a loop's body once. From about here, JAX's own indexing would pass its limit.
_LEAST_BYTES_IN_A_LOOP = 4 << 10
_LENGTH = 2048


def for_call(ctx: Context, inputs: Sequence[Typed], moved: Sequence[ShapedArray]) -> Typed | None:
    """`moved` are the arrays that the call reads or writes whole."""
    if ctx.module_context.lowering_parameters.for_export:
        return None
    least = _LEAST_BYTES if runs_once(ctx) else _LEAST_BYTES_IN_A_LOOP
    if sum(x.size * x.dtype.itemsize for x in moved) < least:
        return None
    # XLA would work out a constant while compiling.
    unknown = [each for each in inputs if each.aval.size and not is_constant(each.value)]
    return _made_from(ctx, min(unknown, key=lambda each: each.aval.size)) if unknown else None


def _made_from(ctx: Context, source: Typed) -> Typed:
    aval = ShapedArray((1,), np.dtype(bool))

    def compare(x: jax.Array) -> jax.Array:
        first = lax.slice(x, [0] * x.ndim, [1] * x.ndim).reshape(()).real.astype(np.int32)
        matches = lax.iota(np.int32, _LENGTH) == first
        return lax.dynamic_slice(matches, [first], [1], allow_negative_indices=False)

    return Typed(apply(ctx.replace(avals_out=[aval]), compare, [source]), aval)
