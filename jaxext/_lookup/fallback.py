"""The primitives in JAX's own operations, for small loops and for platforms without kernels.

On a CPU, XLA's scatter takes the updates in their order. Elsewhere the order is XLA's.
"""

import functools
import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxext._core import bits
from jaxext._core.index_rules import DROP, IndexRule, OutOfRange
from jaxext._core.ops import Op
from jaxext._core.shapes import may_exceed
from jaxext._lookup.places import Indexing, Lookup
from jaxext._types import Params

Combine = Callable[[jax.Array, jax.Array], jax.Array]
_LANES = 8  # Of a vector of indices.


@functools.cache  # So that JAX traces it once.
def exactly(op: Op) -> Combine:
    return functools.partial(bits.combined, op)


def traced(combine: Combine, dtype: np.dtype) -> Params:
    """As the parameters of JAX's scatter."""
    closed = jax.make_jaxpr(combine)(*2 * [jax.ShapeDtypeStruct((), dtype)])
    return {"update_jaxpr": closed.jaxpr, "update_consts": tuple(closed.consts)}


def _numbers(x: jax.Array, starts: jax.Array, at: Indexing, keeps: bool) -> list[tuple[int, ...]]:
    """XLA's, for values in the canonical form. If it `keeps`, they have the axes of a slice."""
    span, inner = range(at.axis, at.axis + at.span), at.inner_axis(starts.ndim - 1)
    last = x.ndim - at.axis - (0 if keeps else at.span)
    window = [*range(at.batch_rank, at.axis), *range(inner, inner + last)]
    return [*map(tuple, (window, () if keeps else span, span, *2 * [range(at.batch_rank)]))]


def read_slices(
    x: jax.Array, starts: jax.Array, at: Indexing, size: Sequence[int] | None = None
) -> jax.Array:
    """`starts` end in an axis for those of the span. One that does not fit is moved."""
    sizes = [1] * at.batch_rank + list(x.shape[at.batch_rank :])
    sizes[at.axis : at.axis + at.span] = size or [1] * at.span
    numbers = lax.GatherDimensionNumbers(*_numbers(x, starts, at, bool(size)))
    return lax.gather(x, starts, numbers, sizes, mode="promise_in_bounds")


def combine_slices(
    combine: Combine, x: jax.Array, updates: jax.Array, starts: jax.Array, at: Indexing
) -> jax.Array:
    """A slice that does not fit is dropped."""
    keeps = updates.ndim == x.ndim + starts.ndim - 1 - at.batch_rank
    numbers = lax.ScatterDimensionNumbers(*_numbers(x, starts, at, keeps))
    plain = functools.partial(lax.scatter, dimension_numbers=numbers, mode="drop")
    params = jax.make_jaxpr(plain)(x, starts, updates).eqns[-1].params  # They vary by version.
    return lax.scatter_p.bind(x, starts, updates, **params | traced(combine, x.dtype))


def filled(is_dropped: jax.Array, fill: bytes, values: jax.Array, at: Indexing) -> jax.Array:
    element = np.frombuffer(fill or bytes(16), values.dtype)[0]
    return jnp.where(at.as_values(is_dropped, values.ndim), element, values)


def _merged(operand: jax.Array, indexing: Indexing) -> tuple[jax.Array, Indexing]:
    """With a single axis of size n."""
    shape, axis = operand.shape, indexing.axis
    merged = *shape[:axis], math.prod(indexing.n_of(shape)), *shape[axis + indexing.span :]
    return operand.reshape(merged), Indexing(axis, DROP, indexing.batch_rank)


def _signed(bins: jax.Array, n: int) -> jax.Array:
    """XLA misreads unsigned indices (xla#48718)."""
    return bins.astype(np.int64 if isinstance(n, int) and n >= 2**31 else np.int32)


def _starts(indices: jax.Array, rule: IndexRule, n: int, by_xla: OutOfRange) -> jax.Array:
    """Leaves to XLA what it does anyway with an index that is out of range."""
    if indices.dtype != np.int32 or rule.out_of_range != by_xla or may_exceed(n, 2**31 - 1):
        return _signed(rule.bins(indices, n, jnp), n)[..., None]
    return (jnp.where(indices < 0, indices + n, indices) if rule.wrap_negative else indices)[
        ..., None
    ]


def gather(operand: jax.Array, lookup: Lookup, fill: bytes) -> jax.Array:
    indices, indexing, _ = lookup
    merged, at = _merged(operand, indexing)
    n, rule = merged.shape[at.axis], indexing.mode.read
    if operand.size == 0:
        values = jnp.zeros(indexing.values_of(operand.shape, indices.shape), operand.dtype)
    else:
        values = read_slices(merged, _starts(indices, rule, n, OutOfRange.CLIP), at)
        if rule.out_of_range != OutOfRange.DROP:
            return values
    return filled(rule.bins(indices, n, jnp) == n, fill, values, at)


def in_order(combine: Combine, operand: jax.Array, updates: jax.Array, lookup: Lookup) -> jax.Array:
    if operand.size == 0:
        return operand
    merged, at = _merged(operand, lookup.indexing)
    starts = _starts(
        lookup.indices, lookup.indexing.mode.write, merged.shape[at.axis], OutOfRange.DROP
    )
    return combine_slices(combine, merged, updates, starts, at).reshape(operand.shape)


def scatter(op: Op, operand: jax.Array, updates: jax.Array, lookup: Lookup) -> jax.Array:
    """For any platform."""
    if op == Op.SET:  # XLA may keep any duplicate, so all but the last are dropped.
        indices, indexing, _ = lookup.as_written()
        rank, n = indexing.batch_rank, math.prod(indexing.n_of(operand.shape))
        flat, positions = Lookup(indices, Indexing(rank, indexing.mode, rank)), lookup.positions()
        none = jnp.zeros((*indices.shape[:rank], n), positions.dtype)
        is_last = gather(in_order(lax.max, none, positions, flat), flat, b"") == positions
        bins = jnp.where(is_last, indexing.mode.write.bins(indices, n, jnp), n)
        lookup = Lookup(bins, Indexing(indexing.axis, DROP, rank, span=indexing.span))
    return in_order(functools.partial(Op.in_jax, op), operand, updates, lookup)


def summed_in_slots(
    add: Combine, start: jax.Array, updates: jax.Array, lookup: Lookup, n: int
) -> jax.Array:
    """Adds each update to its bin's slot, which is the last position of `start` that names the bin.

    So no memory or work is spent on the bins that the updates miss.
    """
    indices, indexing, _ = lookup
    rank = indexing.batch_rank
    m = math.prod(indices.shape[rank:])
    bins = _signed(indexing.mode.write.bins(indices, n, jnp), n).reshape(-1, m)
    bins = jnp.pad(bins, [(0, 0), (0, -m % _LANES)]) if m > _LANES else bins

    def visit(position: jax.Array, slots: jax.Array) -> jax.Array:
        """XLA would not vectorise an argmax over all pairs."""
        own = lax.dynamic_index_in_dim(bins, position, 1, allow_negative_indices=False)
        return jnp.where(bins == own, position, slots)

    slots = lax.fori_loop(np.int32(0), np.int32(m), visit, bins, unroll=m <= _LANES or 4)
    among_positions = Indexing(rank, DROP, rank, span=indices.ndim - rank)
    # With the outer axes last, each slot is one row, which XLA vectorises.
    outer, last = range(rank, indexing.axis), range(rank - indexing.axis, 0)
    start, updates = (jnp.moveaxis(x, outer, last) for x in (start, updates))
    sums = in_order(
        add, start, updates, Lookup(slots[:, :m].reshape(indices.shape), among_positions)
    )
    return jnp.moveaxis(sums, last, outer)
