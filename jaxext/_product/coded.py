"""Primitives for a sum of constant matrices, each with a coefficient.

`coded_matmul` is that sum times a dense array. Its gradient by the coefficients is
`bilinear_forms`, which gives `a @ matrix @ b` for each matrix. Their dtypes are float32 or wider.

dense arrays            (*batch, n, *heads, *inner)
coefficients and forms  (*batch, matrices, *heads)
"""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.mlir import ir

from jaxext._core.definition import Argument, Axis, AxisGroup, Call, Group, OutOfBounds
from jaxext._core.index_rules import DROP
from jaxext._core.registry import registered
from jaxext._core.shares import Share
from jaxext._lookup.order import ORDER, LookupGroup
from jaxext._lookup.places import Indexing, Lookup
from jaxext._lookup.primitives import bin_sum, gather
from jaxext._lowering.values import Context
from jaxext._product import calls
from jaxext._product.definition import Product, own_starts
from jaxext._product.places import (
    BY_COLUMN,
    BY_MATRIX,
    BY_ROW,
    CodedPattern,
    CodedRows,
    Pattern,
    ProductGroup,
    Side,
)
from jaxext._product.primitives import sampled_dot, sparse_matmul
from jaxext._types import Params


def coded_matmul(c: jax.Array, pattern: CodedPattern, x: jax.Array) -> jax.Array:
    """`c` is complex if the values are, and `x` if `c` is. All have one precision."""
    return CODED_MATMUL.bind([x, c], pattern)


def _lookup(indices: jax.Array) -> Lookup:
    axis = indices.ndim - 1
    return Lookup(indices.astype(np.uint32), Indexing(axis, DROP, axis))


def plain_pattern(coded: CodedPattern) -> Pattern:
    """With a row for each entry."""
    ends, cols = coded.rows.starts[..., 1:], coded.rows.cols
    rows = jnp.cumsum(bin_sum(jnp.ones_like(ends), _lookup(ends), cols.shape[-1:]), -1, np.uint32)
    return Pattern(Side(rows, sorted=True), Side(cols), coded.batch_rank, coded.head_rank)


def plain_weights(c: jax.Array, coded: CodedPattern) -> jax.Array:
    """The weight of each entry."""
    _, _, codes, values, owners = coded.rows
    every_code = lax.broadcasted_iota(np.uint32, owners.shape, coded.batch_rank)
    pattern = Pattern(Side(every_code, sorted=True), Side(owners), coded.batch_rank)
    table = sparse_matmul(lax.stop_gradient(values), pattern, c, owners.shape[-1])
    return gather(table, _lookup(codes))


class _OverCodes(Product[CodedPattern]):
    entries = LookupGroup.SLOTS

    def index_arguments(self, call: Call[CodedPattern]) -> list[Argument]:
        by_code = Group.BATCH, ProductGroup.CODES
        return [
            Argument(name, layout)
            for starts in (ProductGroup.ROW_STARTS, ProductGroup.COLUMN_STARTS)
            for name, layout in CodedRows((Group.BATCH, starts), ORDER, ORDER, by_code, by_code)
            ._asdict()
            .items()
        ]

    def out_of_bounds(self, call: Call[CodedPattern]) -> list[OutOfBounds]:
        return []


class CodedMatmul(_OverCodes):
    name = "jaxext_coded_matmul"
    data: ClassVar = {"x": BY_COLUMN, "c": BY_MATRIX}
    result = BY_ROW

    def title(self, params: Params) -> str:
        return "sparse_terms"

    def given_sizes(self, call: Call[CodedPattern]) -> dict[Axis, int]:
        return {Axis(Group.BINS, 0): call.places.rows.starts.shape[-1] - 1}

    def transpose(self, call: Call[CodedPattern], cotangent: jax.Array, name: str) -> jax.Array:
        (x, c), pattern, _ = call
        if name == "x":
            return coded_matmul(c, pattern.transposed, cotangent)
        forms = BILINEAR_FORMS.bind([cotangent, x], pattern, count=c.shape[pattern.batch_rank])
        return forms if c.dtype == x.dtype else forms.real

    def meeting_groups(self, call: Call[CodedPattern]) -> set[AxisGroup]:
        return set()

    def on_share(self, call: Call[CodedPattern], share: Share) -> jax.Array:
        rows = call.places.rows._replace(starts=own_starts(call.places.rows.starts, share))
        return self.bind(call.data, dataclasses.replace(call.places, rows=rows))

    def custom_call(self, backend: str, ctx: Context, call: Call[CodedPattern]) -> ir.Value:
        return calls.coded_matmul(backend, ctx, call.places, *call.data)

    def fallback(self, call: Call[CodedPattern]) -> jax.Array:
        (x, c), pattern, _ = call
        n = pattern.rows.starts.shape[-1] - 1
        return sparse_matmul(plain_weights(c, pattern), plain_pattern(pattern), x, n)


class _BilinearForms(_OverCodes):
    name = "jaxext_bilinear_forms"
    data: ClassVar = {"a": BY_ROW, "b": BY_COLUMN}
    result = BY_MATRIX

    def title(self, params: Params) -> str:
        return "the gradient of sparse_terms"

    def given_sizes(self, call: Call[CodedPattern]) -> dict[Axis, int]:
        return {Axis(ProductGroup.MATRICES, 0): call.params["count"]}

    def transpose(self, call: Call[CodedPattern], cotangent: jax.Array, name: str) -> jax.Array:
        (a, b), pattern, _ = call
        return coded_matmul(cotangent, *((pattern, b) if name == "a" else (pattern.transposed, a)))

    def meeting_groups(self, call: Call[CodedPattern]) -> set[AxisGroup]:
        return {Group.INNER}

    def whole_groups(self, call: Call[CodedPattern]) -> set[AxisGroup]:
        return {ProductGroup.MATRICES}

    def custom_call(self, backend: str, ctx: Context, call: Call[CodedPattern]) -> ir.Value:
        return calls.bilinear_forms(backend, ctx, call.places, *call.data)

    def fallback(self, call: Call[CodedPattern]) -> jax.Array:
        rows = call.places.rows
        values, owners = (gather(x, _lookup(rows.codes)) for x in (rows.values, rows.owners))
        dots = sampled_dot(call.data[0], call.data[1], plain_pattern(call.places))
        terms = dots * lax.expand_dims(values.astype(dots.dtype), range(values.ndim, dots.ndim))
        return bin_sum(terms, _lookup(owners), (call.params["count"],))


CODED_MATMUL, BILINEAR_FORMS = registered(CodedMatmul()), registered(_BilinearForms())
