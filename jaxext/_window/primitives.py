"""`patches`, its transpose `add_patches`, and what all primitives on Windows share."""

import dataclasses
import math
from collections.abc import Sequence
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.core import ShapedArray
from jax.extend.mlir import ir

from jaxext._core.definition import (
    BINNED,
    AnyArray,
    Argument,
    Axis,
    AxisGroup,
    Call,
    Definition,
    Group,
    OutOfBounds,
    Tangents,
)
from jaxext._core.dtypes import in_dtype_of, in_kernel_dtype, kernel_fill, summing_dtype
from jaxext._core.ops import Op, check_combinable
from jaxext._core.registry import registered
from jaxext._core.shapes import check_limit
from jaxext._core.shares import Share, merge_bits
from jaxext._core.small_work import Work
from jaxext._lookup import fallback as lookup_fallback
from jaxext._lookup.places import Lookup
from jaxext._lookup.scatter import SCATTER
from jaxext._lowering.values import Context, is_computed
from jaxext._types import Params, Shape
from jaxext._window import calls, fallback
from jaxext._window.modes import EdgeMode
from jaxext._window.places import INDEX_LAYOUTS, MAX_POINTS, PATCHES, TAPS, WindowGroup, Windows


class WindowDefinition(Definition[Windows]):
    """Its arrays are its data, and then those of its Windows."""

    keeps_bins_sharded = True

    def params_of(self, call: Call[Windows]) -> Params:
        return {"framing": call.places.framing, "places": call.places.names, **call.params}

    def unpack(self, arrays: Sequence[AnyArray], params: Params) -> Call[Windows]:
        own = dict(params)
        names = own.pop("places")
        count = len(arrays) - len(names)
        named = dict(zip(names, arrays[count:], strict=True))
        return Call(tuple(arrays[:count]), Windows(None, own.pop("framing"))._replace(**named), own)

    def index_arguments(self, call: Call[Windows]) -> list[Argument]:
        return [Argument(name, INDEX_LAYOUTS[name]) for name in call.places.names]

    def points(self, call: Call[Windows]) -> Shape:
        """The shape of the batch and the positions."""
        return call.places.starts.shape[:-1]

    def ranks(self, call: Call[Windows]) -> dict[AxisGroup, int]:
        framing = call.places.framing
        return dict.fromkeys((WindowGroup.COORDINATES, WindowGroup.PERMUTATION, *TAPS), 1) | {
            Group.BATCH: framing.batch_rank,
            Group.OUTER: framing.axis - framing.batch_rank,
            Group.BINS: call.places.rank,
            WindowGroup.WINDOW: call.places.rank,
            Group.POSITIONS: len(self.points(call)) - framing.batch_rank,
        }

    def mapped_groups(self, mapped: Sequence[Argument]) -> Sequence[AxisGroup]:
        # A plan's permutation is mapped along with its starts.
        layouts = [self.result, *(each.layout for each in mapped if each.name != "permutation")]
        for groups in ([Group.POSITIONS], self.shared_groups):
            if all(groups[0] in layout for layout in layouts):
                return groups
        return [Group.BATCH]

    # Where a mapped axis goes if the windows are the same all along it.
    shared_groups: Sequence[AxisGroup] = (Group.INNER,)

    def with_one_more(self, group: AxisGroup, places: Windows) -> Windows:
        framing = places.framing
        axis = framing.axis + (group in (Group.BATCH, Group.OUTER))
        rank = framing.batch_rank + (group is Group.BATCH)
        framing = dataclasses.replace(framing, axis=axis, batch_rank=rank)
        permutation = None if group is Group.POSITIONS else places.permutation
        return places._replace(framing=framing, permutation=permutation)

    def out_of_bounds(self, call: Call[Windows]) -> list[OutOfBounds]:
        windows, shape = call.places, self.shape_of(call, BINNED)
        drops = np.equal(windows.framing.modes, EdgeMode.DROP)
        if not drops.any() or windows.framing.may_overhang:
            return []
        last = np.subtract(shape[windows.framing.axis :][: windows.rank], self.window_size(call))
        both = (x for x in (windows.starts, windows.transposed_starts) if x is not None)
        masks = [((starts < 0) | (starts > last.astype(np.int32))) & drops for starts in both]
        return [OutOfBounds(mask.any(-1), shape) for mask in masks]

    def check_limits(self, call: Call[Windows]) -> None:
        points = math.prod(self.points(call)[call.places.framing.batch_rank :])
        check_limit("a call with windows", points, MAX_POINTS, "points")

    def window_size(self, call: Call[Windows]) -> tuple[int, ...]:
        return self.shape_of(call, (WindowGroup.WINDOW,))

    def same_axes(self, call: Call[Windows]) -> dict[Axis, Axis]:
        return {
            Axis(WindowGroup.WINDOW, a): Axis(Group.BINS, a) for a in call.places.framing.whole_axes
        }

    def whole_groups(self, call: Call[Windows]) -> set[AxisGroup]:
        return {WindowGroup.WINDOW, *TAPS}

    def moved(self, op: Op, call: Call[Windows]) -> Work | None:
        """The work of combining each value of the patches with its cell."""
        windows, framing = call.places, call.places.framing
        if windows.offsets is not None:
            return None
        points, values = (math.prod(self.shape_of(call, x)) for x in [(Group.POSITIONS,), PATCHES])
        folds = any(mode != EdgeMode.DROP for mode in framing.modes)
        terms = points * math.prod(self.window_size(call)) if folds else points
        is_slice = op == Op.SET and framing.are_slices and math.prod(self.points(call)) == 1
        return Work(op, call.data[0].aval.dtype, terms, values, is_slice=is_slice)


def patches(grid: jax.Array, windows: Windows, size: Sequence[int], fill: bytes = b"") -> jax.Array:
    """`fill` is the element that a cell outside reads. Empty means zero."""
    wide, fill = in_kernel_dtype(grid), kernel_fill(fill, grid)
    return in_dtype_of(grid, READ_PATCHES.bind([wide], windows, size=tuple(size), fill=fill))


def add_patches(op: Op, grid: jax.Array, updates: jax.Array, windows: Windows) -> jax.Array:
    check_combinable(op, updates)
    data = in_kernel_dtype(grid), in_kernel_dtype(updates)
    return in_dtype_of(grid, ADD_PATCHES.bind(data, windows, op=op))


def zeros_like_grid(grid: jax.Array | ShapedArray, values: jax.Array) -> jax.Array:
    """In the dtype of the values, which a cotangent need not share with its primal."""
    sharding = (grid if isinstance(grid, ShapedArray) else jax.typeof(grid)).sharding
    is_explicit = bool(sharding.mesh.explicit_axes)
    return jnp.zeros(grid.shape, values.dtype, out_sharding=sharding if is_explicit else None)


def added_over_devices(
    definition: WindowDefinition, call: Call[Windows], share: Share
) -> jax.Array:
    """One device's share of a primitive that adds to its first array, the grid."""
    (grid, *terms), windows, params = call
    if not share.contributors:
        return definition.bind(call.data, windows.own(share), **params)
    terms = [x.astype(summing_dtype(x.dtype)) for x in terms]
    own = definition.bind([zeros_like_grid(grid, terms[0]), *terms], windows.own(share), **params)
    return in_dtype_of(grid, grid.astype(own.dtype) + lax.psum(own, share.contributors))


class _ReadPatches(WindowDefinition):
    name = "jaxext_patches"
    data: ClassVar = {"grid": BINNED}
    result = PATCHES
    computes = False
    shared_groups = Group.INNER, Group.OUTER

    def title(self, params: Params) -> str:
        return "gather"

    def given_sizes(self, call: Call[Windows]) -> dict[Axis, int]:
        return {
            Axis(WindowGroup.WINDOW, axis): size for axis, size in enumerate(call.params["size"])
        }

    def jvp(self, call: Call[Windows], tangents: Tangents) -> tuple[jax.Array, jax.Array]:
        (grid,), windows, params = call
        return patches(grid, windows, **params), patches(tangents[0], windows, params["size"])

    def transpose(self, call: Call[Windows], cotangent: jax.Array, name: str) -> jax.Array:
        return self.add_transpose(call, cotangent, name, zeros_like_grid(call.data[0], cotangent))

    def is_piecewise_linear(self, call: Call[Windows]) -> bool:
        return True

    def meeting_groups(self, call: Call[Windows]) -> set[AxisGroup]:
        return {Group.BINS}

    def on_share(self, call: Call[Windows], share: Share) -> jax.Array:
        (grid,), windows, params = call
        whole, fill = windows.framing.whole_axes, params["fill"]
        size = [share.own_n[a] if a in whole else s for a, s in enumerate(params["size"])]
        if not share.owners:
            return patches(grid, windows, size, fill)
        values = merge_bits(patches(grid, windows.own(share), size), share.owners)
        if not fill:
            return values
        indices, indexing, _ = windows.as_lookup(share.n, size)
        return lookup_fallback.filled(indices < 0, fill, values, indexing)

    def custom_call(self, backend: str, ctx: Context, call: Call[Windows]) -> ir.Value:
        return calls.read(backend, ctx, call.places, call.data[0], (), fill=call.params["fill"])

    def fallback(self, call: Call[Windows]) -> jax.Array:
        return fallback.patches(call.data[0], call.places, **call.params)

    def work(self, call: Call[Windows]) -> Work | None:
        work, starts = self.moved(Op.SET, call), call.places.starts
        points = math.prod(self.points(call))
        return work and work.as_read(call.data[0].aval, points, is_computed(starts.value))

    def add_transpose(
        self, call: Call[Windows], cotangent: jax.Array, name: str, total: jax.Array
    ) -> jax.Array:
        return add_patches(Op.ADD, total, cotangent, call.places.transposed)


class _AddPatches(WindowDefinition):
    name = "jaxext_add_patches"
    data: ClassVar = {"operand": BINNED, "updates": PATCHES}
    result = BINNED
    shared_groups = Group.INNER, Group.OUTER

    def title(self, params: Params) -> str:
        return SCATTER.title(params)

    def jvp(self, call: Call[Windows], tangents: Tangents) -> tuple[jax.Array, jax.Array]:
        if call.params["op"] != Op.ADD:
            return SCATTER.jvp(_as_scatter(call), tangents)
        grid, updates = tangents
        if updates is not None:
            grid = zeros_like_grid(call.data[0], updates) if grid is None else grid
            grid = add_patches(Op.ADD, grid, updates, call.places)
        return self.bind(call.data, call.places, **call.params), grid

    def transpose(self, call: Call[Windows], cotangent: jax.Array, name: str) -> jax.Array:
        if call.params["op"] != Op.ADD:
            return SCATTER.transpose(_as_scatter(call), cotangent, name)
        if name == "operand":
            return cotangent
        return patches(cotangent, call.places.transposed, call.places.size_of(call.data[1]))

    def is_piecewise_linear(self, call: Call[Windows]) -> bool:
        return call.params["op"] != Op.MULTIPLY

    def meeting_groups(self, call: Call[Windows]) -> set[AxisGroup]:
        return {Group.POSITIONS} if call.params["op"] == Op.ADD else set()

    def on_share(self, call: Call[Windows], share: Share) -> jax.Array:
        return added_over_devices(self, call, share)

    def custom_call(self, backend: str, ctx: Context, call: Call[Windows]) -> ir.Value:
        (grid, updates), windows, params = call
        return calls.add(backend, ctx, windows, grid, updates, (), op=params["op"])

    def fallback(self, call: Call[Windows]) -> jax.Array:
        return SCATTER.fallback(_as_scatter(call))

    def work(self, call: Call[Windows]) -> Work | None:
        return self.moved(call.params["op"], call)

    def exactly(self, call: Call[Windows]) -> jax.Array:
        (grid, updates), windows, params = call
        if not windows.framing.are_slices:
            return SCATTER.exactly(_as_scatter(call))
        return fallback.combine_slices(params["op"], grid, updates, windows)


def _as_scatter(call: Call[Windows]) -> Call[Lookup]:
    (grid, updates), windows, params = call
    lookup = windows.as_lookup(windows.cells_of(grid), windows.size_of(updates))
    return Call(call.data, lookup, params)


READ_PATCHES, ADD_PATCHES = registered(_ReadPatches()), registered(_AddPatches())
