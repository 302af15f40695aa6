"""Runs the products of JAX's BCOO and BCSR matrices with dense arrays on `sparse_matmul`."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.core import ShapedArray

from jaxext._arguments.indices import at_least_32_bits
from jaxext._core.index_rules import WRAP_THEN_DROP
from jaxext._lowering.values import apply
from jaxext._product.api import multiply
from jaxext._product.arguments import MAX_PRODUCT_SIZE
from jaxext._product.places import Compressed, Pattern, Side
from jaxext._rewrite.products import why_no_product, why_table_is_too_large
from jaxext._rewrite.site import Results, Site

# JAX's own product wraps negative indices, and reads zeros for a column that is out of range.
_side = partial(Side, rule=WRAP_THEN_DROP.write, reads_zeros=True)


def objection(site: Site, found: object) -> str:
    (contracted, dense_contracted), (batch, dense_batch) = site.params["dimension_numbers"]
    (data, indices, *starts, dense), (result,) = site.ctx.avals_in, site.ctx.avals_out
    shape, rank = site.params["lhs_spinfo"].shape, indices.ndim - (1 if starts else 2)
    if why := why_no_product(site.ctx):
        return why
    are_matrices = len(shape) == rank + 2 and data.ndim == rank + 1
    is_plain = tuple(batch) == tuple(range(len(batch))) and contracted in ((rank,), (rank + 1,))
    if not (are_matrices and is_plain):
        return "it is not a product with matrices of two sparse axes"
    if jnp.result_type(data.dtype, dense.dtype) != result.dtype:
        return "its result has a dtype of its own"
    if starts and contracted[0] == rank:
        return "it contracts the rows of a BCSR"
    if max(*shape, data.size, dense.size) > MAX_PRODUCT_SIZE:
        return "it is too large"
    read, leading = (
        result.size // result.shape[rank] * data.shape[-1],
        [*dense_batch, *dense_contracted],
    )
    return why_table_is_too_large(
        site.ctx, site.inputs[-1], read, leading != list(range(len(leading)))
    )


def lower(site: Site, _: object) -> Results:
    products = partial(_products, site.params["dimension_numbers"], site.ctx.avals_out[0])
    return [apply(site.ctx, products, site.inputs)]


def _products(
    numbers: lax.DotDimensionNumbers, result: ShapedArray, *arrays: jax.Array
) -> jax.Array:
    """Maps `_product` over the batch. A sparse part of size 1 there is shared, as under `vmap`."""
    ((axis,), dense_axes), (_, dense_batch) = numbers
    *parts, dense = arrays
    rank, paired = parts[0].ndim - 1, len(dense_batch)
    function: Callable[..., jax.Array] = partial(_product, axis - rank, result.shape[rank])
    for i in reversed(range(rank)):
        axes = [*(None if x.shape[i] == 1 else 0 for x in parts), 0 if i < paired else None]
        function = jax.vmap(function, axes, axis_size=result.shape[i])
    parts = [x.squeeze([i for i in range(rank) if x.shape[i] == 1]) for x in parts]
    return function(*parts, jnp.moveaxis(dense, [*dense_batch, *dense_axes], range(paired + 1)))


def _product(axis: int, n: int, data: jax.Array, indices: jax.Array, *rest: jax.Array) -> jax.Array:
    *starts, dense = rest
    indices = at_least_32_bits(indices)
    if starts:
        # On one device the kernels read only the starts, so the rows need not be worked out.
        rows = Side(indices, compressed=Compressed(starts[0].astype(np.uint32)))
        pattern = Pattern(rows, _side(indices))
    else:
        pattern = Pattern(_side(indices[:, 1 - axis]), _side(indices[:, axis]))
    return multiply(data, pattern, dense, n)
