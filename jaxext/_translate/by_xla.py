"""Small scatters of JAX's with our bits, in XLA's own operations, for a CPU."""

import jax
import jax.numpy as jnp
from jax import lax

from jaxext._core.dtypes import summing_dtype
from jaxext._lookup import fallback
from jaxext._lookup.places import Lookup
from jaxext._translate.equation import Equation, inverse
from jaxext._translate.form import columns_of


def add_merged(
    equation: Equation, zeros: jax.Array, indices: jax.Array, updates: jax.Array
) -> jax.Array:
    """One update of each bin becomes the bin's sum, and the others +0."""
    sums = _sums(equation, _lookup(equation, indices), None, updates)
    return lax.scatter_add_p.bind(zeros, indices, sums, **equation.params)


def add_and_round_once(
    equation: Equation, x: jax.Array, indices: jax.Array, updates: jax.Array
) -> jax.Array:
    """For half precision. Each update sets its bin, and the last has the finished sum."""
    lookup, params = _lookup(equation, indices), equation.params
    before = fallback.gather(x.transpose(equation.form.operand_order), lookup, b"")
    after = _sums(equation, lookup, before, updates)
    return lax.scatter(x, indices, after, params["dimension_numbers"], mode=params["mode"])


def complex_extreme(equation: Equation, *arrays: jax.Array) -> jax.Array:
    """JAX's own comparison lets a NaN lose, and takes the two zeros for equal."""
    assert equation.op
    update = fallback.traced(fallback.exactly(equation.op), equation.output.dtype)
    return lax.scatter_p.bind(*arrays, **equation.params | update)


def _lookup(equation: Equation, indices: jax.Array) -> Lookup:
    return equation.form.lookup(columns_of(indices), equation.rules(is_final=True))


def _sums(
    equation: Equation, lookup: Lookup, start: jax.Array | None, updates: jax.Array
) -> jax.Array:
    order, wide = equation.form.value_order(), summing_dtype(updates.dtype)
    terms = updates.transpose(order).astype(wide)
    start = jnp.zeros_like(terms) if start is None else start.astype(wide)
    sums = fallback.summed_in_slots(lax.add, start, terms, lookup, equation.form.n)
    return sums.astype(updates.dtype).transpose(inverse(order))
