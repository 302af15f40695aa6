"""Where windows lie, and what their primitives have in common.

grid     (*batch, *outer, *cells, *channels)
starts   (*batch, *points, d)
patches  (*batch, *outer, *points, *size, *channels)
weights  (*batch, *points, size_a), for each axis a of the cells
values   (*batch, *points, *channels), for weighted windows
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxext._primitives.definition import (
    BINNED,
    Argument,
    Axis,
    Call,
    Definition,
    Group,
    Layout,
    Role,
    Stray,
)
from jaxext._primitives.indexing import Indexing, Lookup, Mode, OutOfRange
from jaxext._primitives.shares import Share

# As in jaxext/types.h.
MAX_RANK, MAX_SIDE, MAX_WEIGHTS = 4, 2**30 - 1, 64

STARTS: Layout = Group.BATCH, Group.POSITIONS, Group.COORDINATES
PATCHES: Layout = Group.BATCH, Group.OUTER, Group.POSITIONS, Group.WINDOW, Group.INNER
TAPS = Group.TAPS_0, Group.TAPS_1, Group.TAPS_2, Group.TAPS_3


@dataclasses.dataclass(frozen=True)
class Framing:
    mode: OutOfRange  # For each cell.
    axis: int = 0  # Where the cells begin in the grid.
    batch_rank: int = 0
    whole_axes: tuple[int, ...] = ()  # Those of the cells that every window covers exactly.
    may_overhang: bool = False  # Whether `checkify` lets a window reach outside the grid.


class Windows(NamedTuple):
    starts: Any  # int32
    framing: Framing
    # If the transpose has others: JAX may shift a slice to read it, and yet drop its update.
    transposed_starts: Any = None

    @property
    def arrays(self) -> tuple[Any, ...]:
        return tuple(x for x in (self.starts, self.transposed_starts) if x is not None)

    @property
    def transposed(self) -> "Windows":
        return (
            self
            if self.transposed_starts is None
            else Windows(self.transposed_starts, self.framing, self.starts)
        )

    @property
    def rank(self) -> int:
        return self.starts.shape[-1]

    def cells_of(self, grid: Any) -> tuple[int, ...]:
        return grid.shape[self.framing.axis :][: self.rank]

    def size_of(self, patches: Any) -> tuple[int, ...]:
        first = self.framing.axis + self.starts.ndim - 1 - self.framing.batch_rank
        return patches.shape[first:][: self.rank]

    def as_lookup(self, cells: Sequence[int], size: Sequence[int]) -> Lookup:
        """With an index for every cell of every window."""
        points = self.starts.shape[:-1]
        is_large = not jax.export.is_symbolic_dim(math.prod(cells)) and math.prod(cells) >= 2**31
        flat = jnp.zeros((*points, *size), np.int64 if is_large else np.int32)
        inside, rule = jnp.ones(flat.shape, bool), Mode.of(False, self.framing.mode).read
        for axis, n in enumerate(cells):
            start = lax.expand_dims(self.starts[..., axis], range(len(points), flat.ndim))
            bins = rule.bins(
                start + lax.broadcasted_iota(np.int32, flat.shape, len(points) + axis), n, jnp
            )
            flat, inside = flat * n + bins, inside & (bins < n)
        mode, framing = Mode.of(False, OutOfRange.DROP), self.framing
        indexing = Indexing(framing.axis, mode, framing.batch_rank, span=self.rank)
        return Lookup(jnp.where(inside, flat, -1), indexing)

    def own(self, share: Share) -> "Windows":
        """Counts from this device's first cell, so that the others' are dropped."""
        firsts = [
            lax.axis_index(axes) * n if axes and axis not in self.framing.whole_axes else 0
            for axis, (axes, n) in enumerate(zip(share.bin_axes, share.own_n, strict=True))
        ]
        return Windows(
            self.starts - lax.broadcast_to_rank(jnp.array(firsts, np.int32), self.starts.ndim),
            self.framing,
        )


class WindowDefinition(Definition):
    """Its arrays are its data and the starts."""

    def params_of(self, call: Call) -> dict[str, Any]:
        return {"framing": call.lookup.framing, "starts": len(call.lookup.arrays), **call.params}

    def unpack(self, arrays: Sequence[Any], params: dict[str, Any]) -> Call:
        own = dict(params)
        count = len(arrays) - own.pop("starts")
        starts, *transposed = arrays[count:]
        return Call(tuple(arrays[:count]), Windows(starts, own.pop("framing"), *transposed), own)

    def index_arguments(self, call: Call) -> list[Argument]:
        return [Argument("starts", Role.INDICES, STARTS)] * len(call.lookup.arrays)

    def ranks(self, call: Call) -> dict[Group, int]:
        starts, framing, _ = call.lookup
        return {group: 1 for group in (Group.COORDINATES, *TAPS)} | {
            Group.BATCH: framing.batch_rank,
            Group.OUTER: framing.axis - framing.batch_rank,
            Group.BINS: call.lookup.rank,
            Group.WINDOW: call.lookup.rank,
            Group.POSITIONS: starts.ndim - 1 - framing.batch_rank,
        }

    def mapped_groups(self, mapped: Sequence[Argument]) -> Sequence[Group]:
        layouts = [self.result, *(argument.layout for argument in mapped)]
        for groups in ([Group.POSITIONS], self.shared_groups):
            if all(groups[0] in layout for layout in layouts):
                return groups
        return [Group.BATCH]

    # Where a mapped axis goes if the windows are the same all along it.
    shared_groups: Sequence[Group] = (Group.INNER,)

    def with_one_more(self, group: Group, lookup: Windows) -> Windows:
        framing = lookup.framing
        axis = framing.axis + (group in (Group.BATCH, Group.OUTER))
        rank = framing.batch_rank + (group is Group.BATCH)
        return lookup._replace(framing=dataclasses.replace(framing, axis=axis, batch_rank=rank))

    def strays(self, call: Call) -> list[Stray]:
        windows, shape = call.lookup, self.shape_of(call, BINNED)
        if windows.framing.mode != OutOfRange.DROP or windows.framing.may_overhang:
            return []
        last = np.subtract(shape[windows.framing.axis :][: windows.rank], self.window_size(call))
        masks = [(starts < 0) | (starts > last.astype(np.int32)) for starts in windows.arrays]
        return [Stray(mask.any(-1), shape) for mask in masks]

    def window_size(self, call: Call) -> tuple[int, ...]:
        return self.shape_of(call, (Group.WINDOW,))

    def same_axes(self, call: Call) -> dict[Axis, Axis]:
        return {Axis(Group.WINDOW, a): Axis(Group.BINS, a) for a in call.lookup.framing.whole_axes}

    def whole_groups(self, call: Call) -> set[Group]:
        """A device cannot tell by itself which of its cells a window wraps or is clipped to."""
        drops = call.lookup.framing.mode == OutOfRange.DROP
        return {Group.WINDOW, *TAPS, *[Group.BINS] * (not drops)}
