"""A factor's cofactor is the product of the others in its bin: the derivative of their product.

Dividing finds it fastest, but has wrong derivatives where two factors are zero. Those are taken
from a second form, which sorts the factors and only multiplies. Both keep exponents apart, as a
cofactor may be in range where the product of some of the factors is not.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxext._core.derivatives import sharded_as
from jaxext._core.index_rules import Mode, OutOfRange
from jaxext._core.ops import Op
from jaxext._core.own_derivative import with_derivative
from jaxext._core.shapes import sharded_like
from jaxext._lookup.order import Order, sorted_with_positions
from jaxext._lookup.places import Indexing, Lookup
from jaxext._lookup.primitives import bin_sum, gather
from jaxext._lookup.scaled import is_regular, scaled, split
from jaxext._types import Shape

Pair = tuple[jax.Array, jax.Array]
Scatter = Callable[[Op, jax.Array, jax.Array, Lookup], jax.Array]


def cofactors(
    scatter: Scatter, operand: jax.Array, factors: jax.Array, lookup: Lookup
) -> jax.Array:
    """Of the factors, for which the operand is one of the others. A dropped factor's is 0.

    `lookup` must read what it writes.
    """
    indexing, n = lookup.indexing, lookup.indexing.n_of(operand.shape)

    def of(data: Pair, indices: jax.Array, order: Order | None) -> jax.Array:
        way = (
            _of_pairs if _has_pairs_at_most(indexing) else functools.partial(_by_division, scatter)
        )
        value = sharded_like(functools.partial(way, indexing, n), data[0])
        return with_derivative(value, jvp, data, indices, order)

    def jvp(data: Pair, tangents: Pair, indices: jax.Array, order: Order | None) -> Pair:
        by_scans = sharded_like(functools.partial(_by_scans, indexing, math.prod(n)), data[0])
        return of(data, indices, order), jax.jvp(
            lambda *data: by_scans(indices, *data), data, tangents
        )[1]

    return of((factors, gather(operand, lookup)), lookup.indices, lookup.order)


def operand_cofactors(
    scatter: Scatter, operand: jax.Array, factors: jax.Array, lookup: Lookup
) -> jax.Array:
    """The product of each bin's factors."""
    indexing, n = lookup.indexing, lookup.indexing.n_of(operand.shape)

    def product(factors: jax.Array, indices: jax.Array, order: Order | None) -> jax.Array:
        own = Lookup(indices, indexing, order)
        if _has_pairs_at_most(indexing):
            shape = indexing.operand_of(factors.shape, indices.ndim, n)
            return scatter(Op.MULTIPLY, jnp.ones(shape, factors.dtype), factors, own)
        return _of_bins(scatter, own, n, _Product.of(factors)).value()

    def of(factors: jax.Array, indices: jax.Array, order: Order | None) -> jax.Array:
        return with_derivative(sharded_like(product, operand), jvp, factors, indices, order)

    def jvp(
        factors: jax.Array, tangent: jax.Array, indices: jax.Array, order: Order | None
    ) -> Pair:
        own = Lookup(indices, indexing, order)
        value = of(factors, indices, order)
        terms = tangent * cofactors(scatter, jnp.ones_like(value), factors, own)
        return value, sharded_as(bin_sum(terms, own, n), jax.typeof(value))

    return of(factors, lookup.indices, lookup.order)


def _has_pairs_at_most(indexing: Indexing) -> bool:
    """Of unique indices, only i and i - n can name one bin."""
    return indexing.unique and indexing.mode.write.out_of_range == OutOfRange.DROP


def _of_pairs(
    indexing: Indexing, n: Shape, data: Pair, indices: Any, order: Order | None
) -> jax.Array:
    (factors, operand), lookup = data, Lookup(indices, indexing, order)
    rule, size = indexing.mode.write, math.prod(n)

    def partners(x: jax.Array, alone: int) -> jax.Array:
        """The other value of each bin, from the sum of both as integers."""
        dtype = np.dtype(f"u{x.dtype.itemsize}")
        neutral = np.array(alone, x.dtype).view(dtype)
        own = lax.bitcast_convert_type(x, dtype) - neutral
        both = gather(bin_sum(own, lookup, n), lookup)
        return lax.bitcast_convert_type(both - own + neutral, x.dtype)

    others = partners(factors.real, 1)
    if factors.dtype.kind == "c":
        others = lax.complex(others, partners(factors.imag, 0))
    is_dropped = indexing.as_values(rule.bins(indices, size, jnp) == size, factors.ndim)
    return jnp.where(is_dropped, 0, jnp.where(others == 1, operand, operand * others))


class _Product(NamedTuple):
    """`mantissa * 2**exponent * 0**zeros * inf**infinities`. A NaN counts as both of the last."""

    mantissa: jax.Array
    exponent: jax.Array
    zeros: jax.Array
    infinities: jax.Array

    @classmethod
    def of(cls, x: jax.Array) -> "_Product":
        mantissa, exponent = split(x)
        sign = jnp.where(jnp.signbit(x.real), -1, 1).astype(x.dtype)
        counts = (x == 0) | jnp.isnan(x), ~jnp.isfinite(x)
        return cls(
            jnp.where(is_regular(x), mantissa, sign),
            exponent,
            *(c.astype(np.int32) for c in counts),
        )

    def value(self) -> jax.Array:
        x = scaled(self.mantissa, jnp.where(self.zeros + self.infinities > 0, 0, self.exponent))
        x = jnp.where(self.zeros > 0, x * 0, x)
        return jnp.where(self.infinities > 0, x * np.inf, x)


def _of_bins(scatter: Scatter, lookup: Lookup, n: Shape, factors: _Product) -> _Product:
    """Hundreds of mantissas can leave the range too. Their sizes then go by logarithms."""
    dtype, sizes = factors.mantissa.dtype, abs(factors.mantissa)
    logs = jnp.log2(sizes)
    terms = jnp.stack([logs, abs(logs), *(each.astype(logs.dtype) for each in factors[1:])], -1)
    total, swing, exponent, *counts = jnp.unstack(bin_sum(terms, lookup, n), axis=-1)
    by_logs = (swing + abs(total)) / 2 > jnp.finfo(dtype).maxexp - 8
    units = jnp.where(
        gather(by_logs, lookup), factors.mantissa / sizes.astype(dtype), factors.mantissa
    )
    product = scatter(Op.MULTIPLY, jnp.ones(total.shape, dtype), units, lookup)
    whole = jnp.where(by_logs, jnp.round(total), 0)
    mantissa, shift = split(
        jnp.where(by_logs, product * jnp.exp2(total - whole).astype(dtype), product)
    )
    exponent = jnp.clip(exponent + whole, -(2**30), 2**30).astype(np.int32) + shift
    return _Product(mantissa, exponent, *(count.astype(np.int32) for count in counts))


def _by_division(
    scatter: Scatter, indexing: Indexing, n: Shape, data: Pair, indices: Any, order: Order | None
) -> jax.Array:
    own, operand = map(_Product.of, data)
    lookup = Lookup(indices, indexing, order)
    every = _Product(*(gather(part, lookup) for part in _of_bins(scatter, lookup, n, own)))
    sums = (a - b + c for a, b, c in zip(every[1:], own[1:], operand[1:], strict=True))
    others = _Product(every.mantissa / own.mantissa * operand.mantissa, *sums)
    return jnp.where(every.mantissa == 0, 0, others.value())  # A dropped factor reads zeros.


def _by_scans(
    indexing: Indexing, n: int, indices: jax.Array, factors: jax.Array, operand: jax.Array
) -> jax.Array:
    if factors.size == 0:
        return factors
    axis, rank = indexing.axis, indexing.batch_rank
    bins = indexing.mode.write.bins(indices, n, jnp).reshape(*indices.shape[:rank], -1)
    bins, positions = sorted_with_positions(bins)
    in_order = Lookup(positions, Indexing(axis, Mode.of(False, OutOfRange.DROP), rank, unique=True))
    inner = factors.shape[indexing.inner_axis(indices.ndim) :]
    ordered = gather(factors.reshape(*factors.shape[:axis], -1, *inner), in_order)
    bins = in_order.indexing.as_values(bins, ordered.ndim)
    ordered = jnp.where(bins < n, ordered, 1)  # Padding may hold NaNs.

    mantissas, exponents = split(ordered)
    # Where a zero hides a product's size, its derivatives still have that of the other factors.
    sizes = jnp.where(is_regular(ordered), abs(lax.stop_gradient(mantissas)), 1)
    empty = 1, 1, 0

    def where_else_empty(mask: jax.Array, product: Sequence[jax.Array]) -> list[jax.Array]:
        return [jnp.where(mask, part, other) for part, other in zip(product, empty, strict=True)]

    def join(earlier: Sequence[jax.Array], later: Sequence[jax.Array]) -> Sequence[jax.Array]:
        mantissa, size, exponent = where_else_empty(earlier[0] == later[0], earlier[1:])
        size, shift = split(size * later[2])
        return later[0], scaled(mantissa * later[1], -shift), size, exponent + later[3] + shift

    def of_those_before(bins: jax.Array, *factors: jax.Array) -> list[jax.Array]:
        _, *products = lax.associative_scan(join, (bins, *factors), axis=axis)
        has_any = (lax.broadcasted_iota(np.int32, bins.shape, axis) > 0) & (
            jnp.roll(bins, 1, axis) == bins
        )
        return where_else_empty(has_any, [jnp.roll(part, 1, axis) for part in products])

    def flipped(arrays: Sequence[jax.Array]) -> list[jax.Array]:
        return [jnp.flip(x, axis) for x in arrays]

    def as_given(x: jax.Array) -> jax.Array:
        x = jnp.where(bins < n, x, 0)
        return bin_sum(x, in_order, (positions.shape[-1],)).reshape(factors.shape)

    given = bins, mantissas, sizes, exponents
    before, after = of_those_before(*given), flipped(of_those_before(*flipped(given)))
    mantissa, shift = split(operand)
    return scaled(as_given(before[0] * after[0]) * mantissa, as_given(before[2] + after[2]) + shift)
