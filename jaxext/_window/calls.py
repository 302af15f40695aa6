"""Emits the custom calls that csrc/ffi/decode_windows.h describes."""

import math
from collections.abc import Sequence

import numpy as np
from jax.extend.mlir import ir

from jaxext._core.ops import Op
from jaxext._lowering.custom_call import Attributes, emit, fill_attributes, updates_in_place
from jaxext._lowering.values import Context, Typed, is_all_zeros
from jaxext._native.backends import kernels
from jaxext._window.places import Windows


def read(
    backend: str,
    ctx: Context,
    windows: Windows,
    grid: Typed,
    weights: Sequence[Typed],
    fill: bytes = b"",
) -> ir.Value:
    attributes = _attributes(windows, bool(weights)) | fill_attributes(fill)
    return emit(backend, "read_windows", ctx, [grid, windows.starts, *weights], attributes, table=0)


def add(
    backend: str,
    ctx: Context,
    op: Op,
    windows: Windows,
    grid: Typed,
    values: Typed,
    weights: Sequence[Typed],
) -> ir.Value:
    has_grid = not is_all_zeros(ctx, grid.value)
    in_place = has_grid and updates_in_place(backend, ctx, grid)
    inputs = [values, windows.starts, *[grid] * has_grid, *weights]
    attributes = _attributes(windows, bool(weights))
    attributes.update(op=np.int32(op), has_grid=has_grid)
    starts, framing, _ = windows
    batch, points = starts.shape[: framing.batch_rank], starts.shape[framing.batch_rank : -1]
    sizes = math.prod(batch), math.prod(points), windows.cells_of(grid)
    workspace, table = kernels.add_windows_workspace(attributes, *sizes), 2 if in_place else None
    return emit(
        backend,
        "add_windows",
        ctx,
        inputs,
        attributes,
        table=table,
        in_place=in_place,
        workspace=workspace,
    )


def weight_gradient(
    backend: str, ctx: Context, windows: Windows, data: Sequence[Typed], axis: int
) -> ir.Value:
    attributes = _attributes(windows, True) | {"along": np.int32(axis)}
    inputs = [data[0], windows.starts, *data[1:]]
    return emit(backend, "weight_gradient", ctx, inputs, attributes, table=0)


def _attributes(windows: Windows, weighted: bool) -> Attributes:
    return {
        "batch_rank": np.int32(windows.framing.batch_rank),
        "axis": np.int32(windows.framing.axis),
        "out_of_range": np.int32(windows.framing.mode),
        "weighted": weighted,
    }
