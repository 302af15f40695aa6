"""Small scatters with our bits, in XLA's own operations. On a CPU its scatter is a plain loop.

A bin's terms are summed in a slot, which is the last position that names the bin. So no memory or
work is spent on the bins that they miss.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxext._core.dtypes import summing_dtype
from jaxext._core.index_rules import DROP
from jaxext._core.ops import Op
from jaxext._lookup import fallback
from jaxext._lookup.places import Indexing, Lookup
from jaxext._translate.equation import Equation, inverse
from jaxext._translate.form import columns_of

_LANES = 8  # Of a vector of indices.


def add_merged(
    equation: Equation, zeros: jax.Array, indices: jax.Array, updates: jax.Array
) -> jax.Array:
    """One update of each bin becomes the bin's sum, and the others +0."""
    sums = _sums(equation, _lookup(equation, indices), jnp.zeros_like(updates), updates)
    return lax.scatter_add_p.bind(zeros, indices, sums, **equation.params)


def add_and_round_once(
    equation: Equation, x: jax.Array, indices: jax.Array, updates: jax.Array
) -> jax.Array:
    """For half precision. Each update sets its bin, and the last has the finished sum."""
    form, params = equation.form, equation.params
    lookup = _lookup(equation, indices)
    before = fallback.gather(x.transpose(form.operand_order), lookup, b"")
    after = _sums(equation, lookup, before.transpose(inverse(form.value_order())), updates)
    return lax.scatter(x, indices, after, params["dimension_numbers"], mode=params["mode"])


def complex_extreme(equation: Equation, *arrays: jax.Array) -> jax.Array:
    """JAX's own comparison lets a NaN lose, and takes the two zeros for equal."""

    def winner(held: jax.Array, term: jax.Array) -> jax.Array:
        a, b = (x if equation.op == Op.MAX else -x for x in (held, term))
        by_zeros = jnp.where(jnp.signbit(a.real) != jnp.signbit(b.real), a.real, a.imag)
        by_imag = (b.imag > a.imag) | ((b.imag == a.imag) & jnp.signbit(by_zeros))
        is_ahead = (b.real > a.real) | ((b.real == a.real) & by_imag)
        return jnp.where((is_ahead | jnp.isnan(b)) & ~jnp.isnan(a), term, held)

    update = jax.make_jaxpr(winner)(*np.zeros(2, equation.output.dtype)).jaxpr
    return lax.scatter_p.bind(*arrays, **{**equation.params, "update_jaxpr": update})


def _lookup(equation: Equation, indices: jax.Array) -> Lookup:
    return equation.form.lookup(columns_of(indices), equation.rules(is_final=True))


def _slots(equation: Equation, lookup: Lookup) -> Lookup:
    """Compares one bin at a time with all. XLA would not vectorise an argmax over all pairs."""
    indices, indexing, _ = lookup
    rank, m = indexing.batch_rank, equation.form.m
    bins = indexing.mode.write.bins(indices, equation.form.n, jnp).reshape(-1, m)
    bins = bins.astype(np.int32) if equation.form.fits_int32() else bins
    bins = jnp.pad(bins, [(0, 0), (0, -m % _LANES)]) if m > _LANES else bins

    def visit(position: jax.Array, slots: jax.Array) -> jax.Array:
        own = lax.dynamic_index_in_dim(bins, position, 1, allow_negative_indices=False)
        return jnp.where(bins == own, position, slots)

    slots = lax.fori_loop(np.int32(0), np.int32(m), visit, bins, unroll=m <= _LANES or 4)
    among_positions = Indexing(rank, DROP, rank, span=indices.ndim - rank)
    return Lookup(slots[:, :m].reshape(indices.shape), among_positions)


def _sums(equation: Equation, lookup: Lookup, start: jax.Array, updates: jax.Array) -> jax.Array:
    """Adds the updates to their slots in `start`, which is laid out as they are."""
    order, form = equation.form.value_order(), equation.form
    # With the outer axes last, each slot is one row, which XLA vectorises.
    outer = order[len(form.batch) :][: len(form.outer)]
    order = [*(axis for axis in order if axis not in outer), *outer]
    start, terms = (x.transpose(order).astype(summing_dtype(x.dtype)) for x in (start, updates))
    sums = fallback.scatter(Op.ADD, start, terms, _slots(equation, lookup))
    return sums.astype(updates.dtype).transpose(inverse(order))
