"""Where windows lie. A window is a block of a grid's cells, and a patch is what it holds.

grid     (*batch, *outer, *cells, *channels)
starts   (*batch, *points, d)
patches  (*batch, *outer, *points, *size, *channels)
weights  (*batch, *points, size_a), for each axis a of the cells
values   (*batch, *points, *channels), for weighted windows
"""

import dataclasses
import enum
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxext._core.definition import AnyArray, AxisGroup, Group, Layout
from jaxext._core.index_rules import Mode, OutOfRange
from jaxext._core.shares import Share
from jaxext._lookup.places import Indexing, Lookup

# As in jaxext/types.h.
MAX_RANK, MAX_SIDE, MAX_WEIGHTS = 4, 2**30 - 1, 64


class WindowGroup(AxisGroup):
    """A grid's cells are bins, and its points are positions. Windows have these groups too."""

    COORDINATES = enum.auto()
    WINDOW = enum.auto()
    TAPS_0, TAPS_1, TAPS_2, TAPS_3 = "0123"  # One point's weights along each axis.


STARTS: Layout = Group.BATCH, Group.POSITIONS, WindowGroup.COORDINATES
PATCHES: Layout = Group.BATCH, Group.OUTER, Group.POSITIONS, WindowGroup.WINDOW, Group.INNER
TAPS = WindowGroup.TAPS_0, WindowGroup.TAPS_1, WindowGroup.TAPS_2, WindowGroup.TAPS_3


@dataclasses.dataclass(frozen=True)
class Framing:
    mode: OutOfRange  # For each cell.
    axis: int = 0  # Where the cells begin in the grid.
    batch_rank: int = 0
    whole_axes: tuple[int, ...] = ()  # Those of the cells that every window covers exactly.
    may_overhang: bool = False  # Whether `checkify` lets a window reach outside the grid.


class Windows(NamedTuple):
    starts: AnyArray  # int32
    framing: Framing
    # The transpose's starts, if they differ. JAX may shift a slice to read it, yet drop its update.
    transposed_starts: AnyArray = None

    @property
    def arrays(self) -> tuple[AnyArray, ...]:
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

    def cells_of(self, grid: AnyArray) -> tuple[int, ...]:
        return grid.shape[self.framing.axis :][: self.rank]

    def size_of(self, patches: AnyArray) -> tuple[int, ...]:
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
