"""The primitives, and the functions that apply them.

    gather_p   (operand, *index) -> values
    scatter_p  (operand, updates, *index) -> result
    bin_sum_p  (updates, *index) -> result     a scatter-add that writes its own zeros

`index` is the indices, followed by a plan's bins and positions if there is one.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxext import _compat
from jaxext._primitives.indexing import Indexing, Mode, Op, OutOfRange

gather_p = _compat.Primitive("jaxext_gather")
scatter_p = _compat.Primitive("jaxext_scatter")
bin_sum_p = _compat.Primitive("jaxext_bin_sum")


def _widened(x: jax.Array) -> jax.Array:
    """Types that the kernels lack, such as int4 and float8, go through one that holds them."""
    if jnp.issubdtype(x.dtype, jax.dtypes.extended):
        raise TypeError(
            f"jaxext cannot index an array of dtype {x.dtype}. "
            "For random keys, index jax.random.key_data(keys)."
        )
    if jnp.issubdtype(x.dtype, jnp.floating) and x.dtype.itemsize == 1:
        return x.astype(np.float32)
    if jnp.issubdtype(x.dtype, jnp.integer) and jnp.iinfo(x.dtype).bits < 8:
        return x.astype(np.int8)
    return x


def _like(result: jax.Array, original: jax.Array) -> jax.Array:
    return result if result.dtype == original.dtype else result.astype(original.dtype)


def gather(
    operand: jax.Array, index: Sequence[Any], indexing: Indexing, fill: bytes = b""
) -> jax.Array:
    """`fill` is the element that a dropped index reads. Empty means zero."""
    wide = _widened(operand)
    if fill and wide.dtype != operand.dtype:
        fill = np.frombuffer(fill, operand.dtype).astype(wide.dtype).tobytes()
    arrays = _compat.match_varying_axes(wide, *index)
    return _like(gather_p.bind(*arrays, indexing=indexing, fill=fill), operand)


def _check_summable(updates: jax.Array) -> None:
    if updates.dtype == np.bool_:
        raise TypeError("cannot add values of dtype bool. Cast them to count, or use max for `or`.")


def scatter(
    op: Op, operand: jax.Array, updates: jax.Array, index: Sequence[Any], indexing: Indexing
) -> jax.Array:
    if op == Op.ADD:
        _check_summable(updates)
    arrays = _compat.match_varying_axes(_widened(operand), _widened(updates), *index)
    return _like(scatter_p.bind(*arrays, indexing=indexing, op=op), operand)


def bin_sum(
    updates: jax.Array, index: Sequence[Any], indexing: Indexing, n: tuple[int, ...]
) -> jax.Array:
    _check_summable(updates)
    arrays = _compat.match_varying_axes(_widened(updates), *index)
    return _like(bin_sum_p.bind(*arrays, indexing=indexing, n=n), updates)


def pin(x: jax.Array) -> jax.Array:
    """`x`, computed once: XLA may recompute a value for each use, and round each differently.

    It cannot see into a custom call, and a scatter of nothing is one that moves no data.
    """
    nothing = jnp.zeros((0, *x.shape), x.dtype)
    indexing = Indexing(0, Mode.of(False, OutOfRange.DROP), span=0)
    return scatter(Op.SET, x, nothing, [np.zeros(0, np.int32)], indexing)
