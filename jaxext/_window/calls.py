"""Emits the custom calls that csrc/ffi/decode_windows.h describes."""

import math
from collections.abc import Sequence

import numpy as np
from jax.extend.mlir import ir

from jaxext._core.ops import Op
from jaxext._lowering.custom_call import Attributes, emit, fill_attributes, updates_in_place
from jaxext._lowering.values import Context, Typed, is_all_zeros
from jaxext._native.backends import kernels
from jaxext._window.modes import EdgeMode
from jaxext._window.places import Basis, Windows, fill_in

_BY_AXIS = 5  # As OutOfRange in jaxext/types.h.


def read(
    backend: str,
    ctx: Context,
    windows: Windows,
    grid: Typed,
    factors: Sequence[Typed],
    *,
    fill: bytes,
    spline: Basis | None = None,
) -> ir.Value:
    """`factors` are the weights, if any, or with a spline the coordinates."""
    where, last, attributes = _describe(windows, factors, spline, reads=True)
    attributes |= fill_attributes(fill_in(fill, grid.aval.dtype).tobytes() if factors else fill)
    return emit(backend, "read_windows", ctx, [grid, where, *last], attributes, table=0)


def add(
    backend: str,
    ctx: Context,
    windows: Windows,
    grid: Typed,
    values: Typed,
    factors: Sequence[Typed],
    *,
    op: Op = Op.ADD,
    spline: Basis | None = None,
) -> ir.Value:
    has_grid = not is_all_zeros(ctx, grid.value)
    in_place = has_grid and updates_in_place(backend, ctx, grid)
    where, last, attributes = _describe(windows, factors, spline, reads=False)
    attributes.update(op=np.int32(op), has_grid=has_grid)
    sizes = *_batch_and_points(windows, where, spline), windows.cells_of(grid)
    return emit(
        backend,
        "add_windows",
        ctx,
        [values, where, *[grid] * has_grid, *last],
        attributes,
        table=2 if in_place else None,
        in_place=in_place,
        workspace=kernels.add_windows_workspace(attributes, *sizes),
    )


def weight_gradient(
    backend: str,
    ctx: Context,
    windows: Windows,
    data: Sequence[Typed],
    axis: int,
    *,
    fill: bytes,
    spline: Basis | None = None,
) -> ir.Value:
    grid, values, *factors = data
    where, last, attributes = _describe(windows, factors, spline, reads=True)
    attributes |= fill_attributes(fill_in(fill, grid.aval.dtype).tobytes())
    attributes.update(weighted=True, along=np.int32(axis))
    return emit(backend, "weight_gradient", ctx, [grid, where, values, *last], attributes, table=0)


def spline_filter(
    backend: str, ctx: Context, x: Typed, axis: int, order: int, mode: EdgeMode
) -> ir.Value:
    numbers = {"axis": axis, "order": order, "out_of_range": mode}
    return emit(backend, "spline_filter", ctx, [x], {k: np.int32(v) for k, v in numbers.items()})


def _batch_and_points(windows: Windows, where: Typed, spline: Basis | None) -> tuple[int, int]:
    shape, rank = where.shape[1:] if spline else where.shape[:-1], windows.framing.batch_rank
    return math.prod(shape[:rank]), math.prod(shape[rank:])


def _describe(
    windows: Windows, factors: Sequence[Typed], spline: Basis | None, reads: bool
) -> tuple[Typed, list[Typed], Attributes]:
    """The starts or coordinates, the arrays that end a call, and the attributes of both."""
    framing = windows.framing
    where, *last = factors if spline else [windows.starts, *factors]
    numbers = {"batch_rank": framing.batch_rank, "axis": framing.axis}
    flags = {"weighted": bool(factors)}
    if len(set(framing.modes)) == 1:
        numbers["out_of_range"] = framing.modes[0]
    else:
        numbers.update(out_of_range=_BY_AXIS, axis_modes=_packed(framing.modes))
    if spline:
        # Any derivative beyond the order is zero.
        derivatives = [min(count, spline.order + 1) for count in spline.derivatives]
        numbers["spline_size"] = spline.order + 1
        numbers.update(derivatives=_packed(derivatives), origins=_packed(spline.origins))
    # A plan is of no use to a device that has only some of its points.
    points, permutation = _batch_and_points(windows, where, spline)[1], windows.permutation
    if reads and permutation is not None and permutation.shape[-1] == points:
        last, flags["has_visits"] = [*last, permutation], True
    if windows.offsets is not None:
        last, flags["is_part"] = [*last, windows.offsets], True
        numbers |= {f"whole_{axis}": n for axis, n in enumerate(framing.all_cells)}
    return where, last, {**flags, **{name: np.int32(number) for name, number in numbers.items()}}


def _packed(by_axis: Sequence[int]) -> int:
    return int.from_bytes(bytes(by_axis), "little")
