"""Emits the custom calls that csrc/ffi/decode.h describes."""

import math

import jax
import numpy as np
from jax.extend.mlir import ir
from jax.interpreters import mlir

from jaxext._core.index_rules import IndexRule
from jaxext._core.ops import Op
from jaxext._core.shapes import check_limit
from jaxext._lookup.index_sources import unwrapped
from jaxext._lookup.order import KnownIndices, Order
from jaxext._lookup.places import Indexing, Lookup
from jaxext._lowering.custom_call import Attributes, emit, fill_attributes, updates_in_place
from jaxext._lowering.values import Context, Typed
from jaxext._native.backends import kernels

# As in jaxext/cuda.h.
MAX_CUDA_UPDATES = 2**31 - 1
MAX_CUDA_BINS = 2**32 - 2


def gather(backend: str, ctx: Context, operand: Typed, lookup: Lookup, fill: bytes) -> ir.Value:
    attributes = indexing_attributes(lookup.indexing, lookup.indexing.mode.read) | fill_attributes(
        fill
    )
    return emit(backend, "gather", ctx, [operand, lookup.indices], attributes, table=0)


def scatter(
    backend: str, ctx: Context, op: Op, operand: Typed | None, updates: Typed, lookup: Lookup
) -> ir.Value:
    """With no operand, the kernel starts from zeros."""
    indexing = lookup.indexing
    n = math.prod(indexing.n_of(ctx.avals_out[0].shape))
    indices, rule = lookup.indices, indexing.mode.write
    if backend == "cpu":  # On CUDA, hints and orders describe the indices as they are.
        indices, rule, _ = unwrapped(indices, rule, n)
    inputs = [updates, indices, *([] if operand is None else [operand])]
    in_place = operand is not None and updates_in_place(backend, ctx, operand)
    if backend == "cuda":
        check_limit("a scatter on CUDA", _count(lookup), MAX_CUDA_UPDATES, "indices")
        check_limit("a scatter on CUDA", n, MAX_CUDA_BINS, "bins")
        lookup = lookup._replace(order=lookup.order or _known_order(op, indexing, n))
        inputs += lookup.order or ()
    attributes = indexing_attributes(indexing, rule)
    attributes |= {"op": np.int32(op), "sorted": indexing.sorted, "unique": indexing.unique}
    batch, row = (
        math.prod(lookup.indices.shape[: indexing.batch_rank]),
        math.prod(
            indexing.operand_of(updates.shape, lookup.indices.ndim, [])[indexing.batch_rank :]
        ),
    )
    itemsize, planned = updates.aval.dtype.itemsize, bool(lookup.order)
    workspace = kernels.scatter_workspace(attributes, planned, itemsize, batch, _count(lookup), row)
    table = 2 if in_place else None
    return emit(
        backend,
        "scatter",
        ctx,
        inputs,
        attributes,
        table=table,
        in_place=in_place,
        workspace=workspace,
    )


def merge(ctx: Context, *values: ir.Value, indexing: Indexing, n: int) -> list[ir.Value]:
    attributes = indexing_attributes(indexing, indexing.mode.write)
    attributes |= {"op": np.int32(Op.ADD), "sorted": False, "unique": False, "bins": np.int64(n)}
    return [emit("cpu", "merge", ctx, list(map(Typed, values, ctx.avals_in)), attributes)]


def first_positions(ctx: Context, bins: ir.Value) -> list[ir.Value]:
    (aval,) = ctx.avals_in
    workspace = kernels.first_positions_workspace(aval.size)
    return [emit("cuda", "first_positions", ctx, [Typed(bins, aval)], {}, workspace=workspace)]


def indexing_attributes(indexing: Indexing, rule: IndexRule) -> Attributes:
    return {
        "batch_rank": np.int32(indexing.batch_rank),
        "axis": np.int32(indexing.axis),
        "span": np.int32(indexing.span),
        "wrap_negative": rule.wrap_negative,
        "out_of_range": np.int32(rule.out_of_range),
    }


def _known_order(op: Op, indexing: Indexing, n: int) -> Order | None:
    """The order of constant indices, if the kernels would otherwise sort them on every call."""
    needs_sort = op != Op.SET and not (indexing.sorted or indexing.unique)
    return constant_order(indexing.known, n, indexing.mode.write) if needs_sort else None


def constant_order(known: KnownIndices | None, n: int, rule: IndexRule) -> Order | None:
    order = None if not known or jax.export.is_symbolic_dim(n) else known.order(n, rule)
    return order and Order(*(Typed(mlir.ir_constant(x), jax.typeof(x)) for x in order))


def _count(lookup: Lookup) -> int:
    return math.prod(lookup.indices.shape[lookup.indexing.batch_rank :])
