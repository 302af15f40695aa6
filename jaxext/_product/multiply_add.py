"""`alpha * product + beta * y` as one primitive, for each kind of product.

The entries lie row by row, and the dtype is float32 or wider. `y` has that of `x`, and each factor
has that or its real part. The derivatives are made of the plain product, `scaled` and `_dot`.
"""

import functools
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxext._core.definition import AxisGroup, Call, Tangents
from jaxext._core.derivatives import added
from jaxext._core.index_rules import DROP
from jaxext._core.registry import registered
from jaxext._lookup.api import scatter_add
from jaxext._lookup.places import Indexing, Lookup
from jaxext._lookup.primitives import bin_sum
from jaxext._product.coded import CODED_MATMUL, CodedMatmul
from jaxext._product.definition import P, Product
from jaxext._product.places import BY_HEAD, BY_ROW, Addend, CodedPattern, Compressed, Pattern, Side
from jaxext._product.primitives import SPARSE_MATMUL, SparseMatmul, sampled_dot
from jaxext._types import Params

_ADDEND = {"y": BY_ROW, "alpha": BY_HEAD, "beta": BY_HEAD}


def scaled(y: jax.Array, factor: jax.Array, batch_rank: int = 0) -> jax.Array:
    """`factor * y` with the kernels' rounding, which XLA's complex product does not promise.

    It is the addend of an empty matrix, whose product is made -0 so that it changes nothing.
    """
    batch, n = y.shape[:batch_rank], y.shape[batch_rank]
    nothing, real = jnp.zeros((*batch, 0), np.int32), jnp.finfo(y.dtype).dtype
    rows = Side(nothing, compressed=Compressed(jnp.zeros((*batch, n + 1), np.uint32)))
    pattern = Pattern(rows, Side(nothing), batch_rank, factor.ndim - batch_rank)
    x = jnp.zeros((*batch, 0, *y.shape[batch_rank + 1 :]), y.dtype)
    weights = jnp.zeros((*batch, 0, *factor.shape[batch_rank:]), real)
    alpha = jnp.full(factor.shape, -0.0, real)
    return MULTIPLY_ADD.bind([x, weights, y, alpha, factor], pattern, n=n)


def scale_and_add_halves(product: jax.Array, addend: Addend) -> jax.Array:
    """Each step is a call of its own, as XLA would leave out the rounding between them."""
    first, second = (
        scaled(x.astype(np.float32), factor.astype(np.float32)).astype(x.dtype)
        for x, factor in [(product, addend.alpha), (addend.y, addend.beta)]
    )
    return scatter_add(first[None], 0, second)[0]


def _dot(a: jax.Array, b: jax.Array, like: jax.Array, axis: int) -> jax.Array:
    """The sum of `a * b` for each batch and head, as the cotangent of the factor `like`."""
    rows = Side(lax.broadcasted_iota(np.int32, a.shape[: axis + 1], axis), sorted=True)
    dots = sampled_dot(a, b, Pattern(rows, rows, axis, like.ndim - axis), like.dtype != a.dtype)
    one_bin = Lookup(jnp.zeros_like(rows.indices), Indexing(axis, DROP, axis, sorted=True))
    return bin_sum(dots, one_bin, (1,)).squeeze(axis)


class _Adding(Product[P]):
    """Gives a product its addend. It comes before that product's class among the bases."""

    product: Product[P]

    def title(self, params: Params) -> str:
        return "multiply_add"

    def _plain(self, call: Call[P]) -> Call[P]:
        return call._replace(data=call.data[: -len(_ADDEND)])

    def _product_of(self, call: Call[P]) -> jax.Array:
        return self.product.bind(self._plain(call).data, call.places, **call.params)

    def jvp(self, call: Call[P], tangents: Tangents) -> tuple[jax.Array, jax.Array]:
        (*_, y, alpha, beta), (*of_product, of_y, of_alpha, of_beta) = call.data, tangents
        pairs = [(of_y, beta), (y, of_beta)]
        if of_alpha is not None:
            pairs.append((self._product_of(call), of_alpha))
        if any(tangent is not None for tangent in of_product):
            pairs.append((self.product.jvp(self._plain(call), of_product)[1], alpha))
        rank = call.places.batch_rank
        terms = [
            scaled(x, factor, rank) for x, factor in pairs if x is not None and factor is not None
        ]
        return self.bind(call.data, call.places, **call.params), functools.reduce(added, terms)

    def transpose(self, call: Call[P], cotangent: jax.Array, name: str) -> jax.Array:
        (*_, y, alpha, beta), rank = call.data, call.places.batch_rank
        match name:
            case "y":
                return scaled(cotangent, beta, rank)
            case "alpha":
                return _dot(cotangent, self._product_of(call), alpha, rank)
            case "beta":
                return _dot(cotangent, y, beta, rank)
        return self.product.transpose(self._plain(call), scaled(cotangent, alpha, rank), name)

    def meeting_groups(self, call: Call[P]) -> set[AxisGroup]:
        """Devices that shared a row's entries would each add `y`."""
        return set()

    def fallback(self, call: Call[P]) -> jax.Array:
        (y, alpha, beta), axis = call.data[-len(_ADDEND) :], call.places.batch_rank

        def times(factor: jax.Array, x: jax.Array) -> jax.Array:
            others = [axis, *range(factor.ndim + 1, x.ndim)]
            return lax.expand_dims(factor.astype(x.dtype), others) * x

        return times(alpha, self._product_of(call)) + times(beta, y)


class _MultiplyAdd(_Adding[Pattern], SparseMatmul):
    name = "jaxext_multiply_add"
    data: ClassVar = SparseMatmul.data | _ADDEND
    product = SPARSE_MATMUL


class _CodedMultiplyAdd(_Adding[CodedPattern], CodedMatmul):
    name = "jaxext_coded_multiply_add"
    data: ClassVar = CodedMatmul.data | _ADDEND
    product = CODED_MATMUL


MULTIPLY_ADD, CODED_MULTIPLY_ADD = registered(_MultiplyAdd()), registered(_CodedMultiplyAdd())
