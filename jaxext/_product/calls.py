"""Emits the custom calls that csrc/ffi/decode_products.h describes."""

import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax.core import ShapedArray
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo

from jaxext._lookup.calls import constant_order
from jaxext._lookup.index_sources import IndexSource, sources_of
from jaxext._lowering.custom_call import Attributes, emit
from jaxext._lowering.values import Context, Typed, is_argument, is_undonated_argument, made_by
from jaxext._native.backends import kernels
from jaxext._product.places import PADDING, CodedPattern, Pattern


def sparse_matmul(
    backend: str,
    ctx: Context,
    pattern: Pattern,
    x: Typed,
    weights: Typed | None = None,
    *addend: Typed,
) -> ir.Value:
    n_rows, n_cols = (each.shape[pattern.batch_rank] for each in (ctx.avals_out[0], x))
    compressed, order, positions = pattern.rows.compressed, None, None
    if backend == "cpu" and not addend and pattern.rows.is_mostly_empty(n_rows):
        compressed = None
    if compressed:
        partners = pattern.cols.indices if compressed.partners is None else compressed.partners
        (cols,) = sources_of([(partners, pattern.cols.rule, n_cols)])
        rows = IndexSource(compressed.starts, PADDING)
        positions = weights and compressed.positions
    else:
        rows, cols = _sources(pattern, n_rows, n_cols)
        if backend == "cuda":
            if pattern.rows.sorted and rows.rule != pattern.rows.rule:  # The hint is about these.
                rows, cols = (IndexSource(s.indices, s.rule) for s in (pattern.rows, pattern.cols))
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
    inputs = [cols.array, rows.array, *filter(None, [weights, positions]), *(order or ())]
    return _product(backend, ctx, x, inputs, addend, attributes)


def coded_matmul(
    backend: str, ctx: Context, pattern: CodedPattern, x: Typed, c: Typed, *addend: Typed
) -> ir.Value:
    starts, cols, *codes = pattern.rows
    attributes = _attributes(pattern, IndexSource(starts, PADDING), IndexSource(cols, PADDING))
    attributes |= dict.fromkeys(["compressed", "weighted", "coded"], True)
    attributes |= dict.fromkeys(["permuted", "planned", "sorted", "dropped_cols_read_zeros"], False)
    weights = math.prod([*pattern.rows.values.shape, *c.shape[pattern.batch_rank + 1 :]])
    return _product(backend, ctx, x, [cols, starts, c, *codes], addend, attributes, weights)


def _product(
    backend: str,
    ctx: Context,
    x: Typed,
    matrix: Sequence[Typed],
    addend: Sequence[Typed],
    attributes: Attributes,
    coded_weights: int = 0,
) -> ir.Value:
    """`matrix` is the call's inputs from the columns on."""
    rank, (result,), cols = int(attributes["batch_rank"]), ctx.avals_out, matrix[0]
    sizes = math.prod(cols.shape[:rank]), cols.shape[rank], math.prod(result.shape[rank + 1 :])
    itemsizes = cols.aval.dtype.itemsize, result.dtype.itemsize
    workspace = kernels.sparse_matmul_workspace(attributes, *itemsizes, *sizes, coded_weights)
    # Where x has had an axis moved to the front, the kernels read it from where it was. XLA cancels
    # each pair of transposes, and as a rule the result is about to be moved back.
    axis = _outer_rank(backend, x, result, cols, attributes)
    in_place = bool(addend) and not axis and _may_overwrite(ctx, addend[0], x)
    addend = [_moved(addend[0], 0, axis), *addend[1:]] if addend else []
    inputs, result = [_moved(x, 0, axis), *matrix, *addend], _moved_type(result, 0, axis)
    attributes = attributes | {"adds": bool(addend), "outer_rank": np.int32(axis)}
    value = emit(
        backend,
        "sparse_matmul",
        ctx.replace(avals_out=[result]),
        inputs,
        attributes,
        table=len(inputs) - len(addend) if in_place else None,
        in_place=in_place,
        workspace=workspace,
    )
    return _moved(Typed(value, result), axis, 0).value


def _may_overwrite(ctx: Context, y: Typed, x: Typed) -> bool:
    """Whether `y` is likely to be needed no more. Otherwise XLA would copy it first.

    In a recurrence, it would copy what a loop carries twice. Scaling alone has an empty `x`.
    """
    if y.value == x.value or 0 in x.shape:
        return False
    if isinstance(y.value, ir.OpResult):
        return not any(y.value.uses)
    return is_argument(ctx, y.value) and not is_undonated_argument(ctx, y.value)


def _outer_rank(
    backend: str, x: Typed, result: ShapedArray, cols: Typed, attributes: Attributes
) -> int:
    """The axis that a transpose has just made the first of `x`, if it pays to undo that. Or 0."""
    transpose = made_by(x.value, "transpose")
    is_plain = attributes["compressed"] and not (
        attributes["batch_rank"] or attributes["head_rank"]
    )
    is_fixed = all(isinstance(size, int) for size in (*x.shape, *result.shape, *cols.shape))
    if not (transpose and is_plain and is_fixed and jnp.finfo(result.dtype).bits >= 32):
        return 0
    axis, *others = transpose.attributes["permutation"]
    # A GPU's threads each read their own entries then, and only a little of each sector of x.
    row_bytes = math.prod(x.shape[axis + 1 :]) * result.dtype.itemsize
    pays = backend == "cpu" or row_bytes >= 32 or cols.shape[0] <= 4 * result.shape[0]
    return axis if pays and others == sorted(others) else 0


def _order(rank: int, source: int, destination: int) -> list[int]:
    order = list(range(rank))
    order.insert(destination, order.pop(source))
    return order


def _moved_type(aval: ShapedArray, source: int, destination: int) -> ShapedArray:
    shape = [aval.shape[axis] for axis in _order(aval.ndim, source, destination)]
    return aval if source == destination else ShapedArray(shape, aval.dtype)


def _moved(x: Typed, source: int, destination: int) -> Typed:
    if source == destination:
        return x
    value = stablehlo.transpose(x.value, _order(x.ndim, source, destination))
    return Typed(value, _moved_type(x.aval, source, destination))


def bilinear_forms(
    backend: str, ctx: Context, pattern: CodedPattern, a: Typed, b: Typed
) -> ir.Value:
    (result,), m = ctx.avals_out, pattern.rows.cols.shape[-1]
    sizes = math.prod(result.shape), m, math.prod(a.shape[result.ndim :])
    workspace = kernels.bilinear_forms_workspace(result.dtype.itemsize, *sizes)
    inputs = [a, b, *pattern.rows]
    return emit(backend, "bilinear_forms", ctx, inputs, _ranks(pattern), workspace=workspace)


def sampled_dot(backend: str, ctx: Context, pattern: Pattern, a: Typed, b: Typed) -> ir.Value:
    rows, cols = _sources(pattern, a.shape[pattern.batch_rank], b.shape[pattern.batch_rank])
    inputs = [a, b, rows.array, cols.array]
    return emit(backend, "sampled_dot", ctx, inputs, _attributes(pattern, rows, cols))


def _sources(pattern: Pattern, n_rows: int, n_cols: int) -> list[IndexSource]:
    sides = (pattern.rows, n_rows), (pattern.cols, n_cols)
    return sources_of([(side.indices, side.rule, n) for side, n in sides])


def _ranks(pattern: Pattern | CodedPattern) -> Attributes:
    return {"batch_rank": np.int32(pattern.batch_rank), "head_rank": np.int32(pattern.head_rank)}


def _attributes(
    pattern: Pattern | CodedPattern, rows: IndexSource, cols: IndexSource
) -> Attributes:
    attributes = _ranks(pattern)
    for name, source in [("rows", rows), ("cols", cols)]:
        attributes[f"{name}_column"] = np.int32(source.column)
        attributes[f"{name}_wrap_negative"] = source.rule.wrap_negative
        attributes[f"{name}_out_of_range"] = np.int32(source.rule.out_of_range)
    return attributes
