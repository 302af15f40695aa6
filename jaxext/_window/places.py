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
from jaxext._core.index_rules import DROP
from jaxext._core.shares import Share
from jaxext._lookup.places import Indexing, Lookup
from jaxext._window.modes import Modes

# As in jaxext/types.h.
MAX_RANK, MAX_SIDE, MAX_WEIGHTS, MAX_ORDER = 4, 2**30 - 1, 64, 5
MAX_POINTS = 2**31 - 1


class WindowGroup(AxisGroup):
    """A grid's cells are bins, and its points are positions. Windows have these groups too."""

    COORDINATES = enum.auto()
    WINDOW = enum.auto()
    PERMUTATION = enum.auto()  # All of a batch's points, in a plan's order.
    TAPS_0, TAPS_1, TAPS_2, TAPS_3 = "0123"  # One point's weights along each axis.


STARTS: Layout = Group.BATCH, Group.POSITIONS, WindowGroup.COORDINATES
COORDINATES: Layout = WindowGroup.COORDINATES, Group.BATCH, Group.POSITIONS
PATCHES: Layout = Group.BATCH, Group.OUTER, Group.POSITIONS, WindowGroup.WINDOW, Group.INNER
TAPS = WindowGroup.TAPS_0, WindowGroup.TAPS_1, WindowGroup.TAPS_2, WindowGroup.TAPS_3


@dataclasses.dataclass(frozen=True)
class Framing:
    modes: Modes  # For each axis of the cells.
    axis: int = 0  # Where the cells begin in the grid.
    batch_rank: int = 0
    whole_axes: tuple[int, ...] = ()  # Those of the cells that every window covers exactly.
    may_overhang: bool = False  # Whether `checkify` lets a window reach outside the grid.
    are_slices: bool = False  # Whether each lies wholly inside, or has a negative first start.
    all_cells: tuple[int, ...] = ()  # Those of all devices, if the grid is one device's shard.


class Basis(NamedTuple):
    """How coordinates give weights. The tuples have an entry for each axis."""

    order: int
    derivatives: tuple[int, ...]
    origins: tuple[int, ...]  # The cell at coordinate 0.

    @classmethod
    def of(cls, order: int, origins: tuple[int, ...]) -> "Basis":
        return cls(order, (0,) * len(origins), origins)


def fill_in(fill: bytes, dtype: np.dtype) -> np.ndarray:
    """The fill of weighted windows is a complex128, or empty for none. It outlasts any widening."""
    value = np.frombuffer(fill or bytes(16), np.complex128).reshape(())
    return (value if dtype.kind == "c" else value.real).astype(dtype)


# The layout of each array that Windows may have.
INDEX_LAYOUTS: dict[str, Layout] = {
    "starts": STARTS,
    "transposed_starts": STARTS,
    "permutation": (Group.BATCH, WindowGroup.PERMUTATION),
    "offsets": (WindowGroup.COORDINATES,),
}


class Windows(NamedTuple):
    starts: AnyArray  # int32. None if coordinates stand in for them.
    framing: Framing
    # The transpose's starts, if they differ. JAX may shift a slice to read it, yet drop its update.
    transposed_starts: AnyArray = None
    permutation: AnyArray = None  # From a plan.
    offsets: AnyArray = None  # The first cell of one device's shard.

    @property
    def names(self) -> tuple[str, ...]:
        """Of the arrays that it has."""
        return tuple(name for name in INDEX_LAYOUTS if getattr(self, name) is not None)

    @property
    def arrays(self) -> tuple[AnyArray, ...]:
        return tuple(getattr(self, name) for name in self.names)

    @property
    def transposed(self) -> "Windows":
        if self.transposed_starts is None:
            return self
        return self._replace(starts=self.transposed_starts, transposed_starts=self.starts)

    @property
    def rank(self) -> int:
        return len(self.framing.modes)

    @property
    def indexing(self) -> Indexing:
        return Indexing(self.framing.axis, DROP, self.framing.batch_rank, span=self.rank)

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
        inside = jnp.ones(flat.shape, bool)
        for axis, (n, mode) in enumerate(zip(cells, self.framing.modes, strict=True)):
            start = lax.expand_dims(self.starts[..., axis], range(len(points), flat.ndim))
            # So that adding an offset cannot overflow.
            start = (
                start % mode.period(n) - mode.period(n) if mode.repeats else jnp.minimum(start, n)
            )
            own = mode.cells(
                start + lax.broadcasted_iota(np.int32, flat.shape, len(points) + axis), n
            )
            flat, inside = flat * n + own, inside & (own >= 0) & (own < n)
        return Lookup(jnp.where(inside, flat, -1), self.indexing)

    def own(self, share: Share) -> "Windows":
        """For this device's shard of the grid. The others' cells are left out."""
        if not any(share.bin_axes):
            return self
        # A window that covers a whole axis is divided along with it.
        is_cut = [
            bool(axes) and a not in self.framing.whole_axes for a, axes in enumerate(share.bin_axes)
        ]
        sides = list(zip(is_cut, share.bin_axes, share.own_n, share.n, strict=True))
        offsets = [lax.axis_index(axes) * own if cut else 0 for cut, axes, own, _ in sides]
        cells = tuple(n if cut else own for cut, _, own, n in sides)
        framing = dataclasses.replace(self.framing, all_cells=cells)
        return self._replace(framing=framing, offsets=jnp.array(offsets, np.int32))
