"""Emits the custom calls that csrc/ffi/decode_products.h describes."""

import math

import numpy as np
from jax.extend.mlir import ir

from jaxext._lookup.calls import constant_order
from jaxext._lowering.custom_call import Attributes, emit
from jaxext._lowering.values import Context, Typed
from jaxext._native.backends import kernels
from jaxext._product.index_sources import IndexSource, sources_of
from jaxext._product.places import PADDING, Pattern


def sparse_matmul(
    backend: str, ctx: Context, pattern: Pattern, x: Typed, weights: Typed | None = None
) -> ir.Value:
    n_rows, n_cols = (each.shape[pattern.batch_rank] for each in (ctx.avals_out[0], x))
    compressed, order, positions = pattern.rows.compressed, None, None
    if compressed:
        partners = pattern.cols.indices if compressed.partners is None else compressed.partners
        (cols,) = sources_of([(partners, pattern.cols.rule, n_cols)])
        rows = IndexSource(compressed.starts, PADDING)
        positions = weights and compressed.positions
    else:
        rows, cols = _sources(pattern, n_rows, n_cols)
        if backend == "cuda":
            known = None if pattern.rows.sorted else pattern.rows.known
            order = pattern.rows.order or constant_order(known, n_rows, rows.rule)
    attributes = _attributes(pattern, rows, cols) | {
        "compressed": bool(compressed),
        "weighted": bool(weights),
        "permuted": bool(positions),
        "planned": bool(order),
        "sorted": pattern.rows.sorted,
        "dropped_cols_read_zeros": pattern.cols.reads_zeros,
    }
    *batch, m = pattern.cols.indices.shape
    result, index_bytes = ctx.avals_out[0], cols.array.aval.dtype.itemsize
    sizes = math.prod(batch), m, math.prod(result.shape[len(batch) + 1 :])
    workspace = kernels.sparse_matmul_workspace(
        attributes, index_bytes, result.dtype.itemsize, *sizes
    )
    inputs = [x, cols.array, rows.array, *filter(None, [weights, positions]), *(order or ())]
    return emit(backend, "sparse_matmul", ctx, inputs, attributes, workspace=workspace)


def sampled_dot(backend: str, ctx: Context, pattern: Pattern, a: Typed, b: Typed) -> ir.Value:
    rows, cols = _sources(pattern, a.shape[pattern.batch_rank], b.shape[pattern.batch_rank])
    inputs = [a, b, rows.array, cols.array]
    return emit(backend, "sampled_dot", ctx, inputs, _attributes(pattern, rows, cols))


def _sources(pattern: Pattern, n_rows: int, n_cols: int) -> list[IndexSource]:
    sides = (pattern.rows, n_rows), (pattern.cols, n_cols)
    return sources_of([(side.indices, side.rule, n) for side, n in sides])


def _attributes(pattern: Pattern, rows: IndexSource, cols: IndexSource) -> Attributes:
    attributes: Attributes = {
        "batch_rank": np.int32(pattern.batch_rank),
        "head_rank": np.int32(pattern.head_rank),
    }
    for name, source in [("rows", rows), ("cols", cols)]:
        attributes[f"{name}_column"] = np.int32(source.column)
        attributes[f"{name}_wrap_negative"] = source.rule.wrap_negative
        attributes[f"{name}_out_of_range"] = np.int32(source.rule.out_of_range)
    return attributes
