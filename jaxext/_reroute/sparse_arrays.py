"""Runs the products of JAX's BCOO and BCSR matrices with dense arrays on `sparse_matmul`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import mlir

from jaxext._arguments.entries import MAX_PRODUCT_SIZE
from jaxext._arguments.indices import at_least_32_bits
from jaxext._arguments.modes import WRAP_THEN_DROP
from jaxext._ops.products import multiply
from jaxext._primitives.mlir_values import Typed
from jaxext._primitives.notes import FUSION, noting
from jaxext._primitives.pattern import Compressed, Pattern, Side
from jaxext._reroute.hand_products import why_not_fused, why_table_is_too_large

# JAX's own product wraps negative indices, and reads zeros for a column that is out of range.
_side = partial(Side, rule=WRAP_THEN_DROP.write, reads_zeros=True)


def rules() -> dict[Primitive, Callable[..., Any]]:
    from jax.experimental import sparse  # This takes a while, and only `enable()` needs it.

    return {sparse.bcoo_dot_general_p: _lower, sparse.bcsr_dot_general_p: _lower}


def _lower(_: str, jax_rule: Callable[..., Any], ctx: Any, *values: Any, **params: Any) -> Any:
    why = why_not_fused(ctx, ctx.avals_out[0]) or _misfit(ctx, params)
    why = why or _why_too_large(ctx, Typed(values[-1], ctx.avals_in[-1]), params)
    if why:
        with noting(FUSION, f"not fused: {why}"):
            return jax_rule(ctx, *values, **params)
    product = partial(_products, params["dimension_numbers"], ctx.avals_out[0])
    with noting(FUSION, "the product of a sparse array"):
        return mlir.lower_fun(product, multiple_results=False)(ctx, *values)


def _misfit(ctx: Any, params: Any) -> str:
    (contracted, _), (batch, _) = params["dimension_numbers"]
    data, indices, *_, dense = ctx.avals_in
    shape, rank = params["lhs_spinfo"].shape, data.ndim - 1
    are_matrices = (
        len(shape) == rank + 2 and data.ndim == rank + 1 and indices.shape[rank + 1 :] in ((), (2,))
    )
    if (
        tuple(batch) != tuple(range(len(batch)))
        or contracted not in ((rank,), (rank + 1,))
        or not are_matrices
    ):
        return "it is not a product with matrices of two sparse axes"
    if jnp.result_type(data.dtype, dense.dtype) != ctx.avals_out[0].dtype:
        return "its result has a dtype of its own"
    if indices.ndim == data.ndim and contracted[0] == rank:
        return "it contracts the rows of a BCSR"
    return "it is too large" * (max(*shape, data.size, dense.size) > MAX_PRODUCT_SIZE)


def _why_too_large(ctx: Any, dense: Typed, params: Any) -> str:
    (_, contracted), (_, batch) = params["dimension_numbers"]
    data, result, leading = ctx.avals_in[0], ctx.avals_out[0], [*batch, *contracted]
    read = result.size // result.shape[data.ndim - 1] * data.shape[-1]
    return why_table_is_too_large(ctx, dense, read, moves=leading != list(range(len(leading))))


def _products(numbers: Any, result: Any, *arrays: jax.Array) -> jax.Array:
    """Maps `_product` over the batch. A sparse part of size 1 there is shared, as under `vmap`."""
    ((axis,), dense_axes), (_, dense_batch) = numbers
    *parts, dense = arrays
    rank, paired = parts[0].ndim - 1, len(dense_batch)
    function: Any = partial(_product, axis - rank, result.shape[rank])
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
