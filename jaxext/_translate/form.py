"""Where the axes of one of JAX's gathers or scatters go in the canonical form.

The operand's axes from the first that is indexed or sliced to the last are the span, and each
index into it becomes one number. So the operand is not copied, unless batch axes must move to the
front, and the work is in proportion to the values that move.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.core import ShapedArray

from jaxext._arguments.indices import at_least_32_bits
from jaxext._core.index_rules import IndexRule, Mode, OutOfRange
from jaxext._lookup.places import Indexing, Lookup
from jaxext._types import Params
from jaxext._window.modes import EdgeMode
from jaxext._window.places import MAX_RANK, MAX_SIDE, Framing, Windows

_LEAST_CELLS = 4  # In a smaller block, an index for each costs less than a window does.

# JAX stacks the indices for each indexed axis along a last axis. These are its slices.
Columns: TypeAlias = Sequence[jax.Array]


def columns_of(stack: jax.Array) -> Columns:
    """A lone one is only reshaped, so that a call can still see where it comes from."""
    return [lax.squeeze(stack, [-1])] if stack.shape[-1] == 1 else jnp.unstack(stack, axis=-1)


@dataclasses.dataclass
class Form:
    """Where the axes of one gather or scatter go. Names follow `lax.GatherDimensionNumbers`."""

    shape: tuple[int, ...]
    index_shape: tuple[int, ...]
    offset_dims: Sequence[int]
    collapsed: Sequence[int]
    index_map: Sequence[int]
    batch: Sequence[int]
    index_batch: Sequence[int]
    window: Sequence[int]  # The sizes of the values' `offset_dims`.

    def __post_init__(self) -> None:
        self.rest = [axis for axis in range(len(self.shape)) if axis not in self.batch]
        self.window_axes = [axis for axis in self.rest if axis not in self.collapsed]
        self.sizes = dict(zip(self.window_axes, self.window, strict=True))
        self.operand_order = [*self.batch, *self.rest]
        cut = [i for i, axis in enumerate(self.rest) if self.sizes.get(axis) != self.shape[axis]]
        first, end = (cut[0], cut[-1] + 1) if cut else (0, 0)
        self.outer, self.span, self.inner = self.rest[:first], self.rest[first:end], self.rest[end:]
        self.n = math.prod(self.shape[axis] for axis in self.span)
        self.span_windows = [axis for axis in self.span if axis in self.sizes]
        self.queries = [q for q in range(len(self.index_shape) - 1) if q not in self.index_batch]

    @classmethod
    def of(
        cls,
        operand: ShapedArray,
        indices: ShapedArray,
        values: ShapedArray,
        params: Params,
    ) -> "Form":
        numbers = params["dimension_numbers"]
        window = [values.shape[axis] for axis in numbers[0]]
        return cls(operand.shape, indices.shape, *numbers, window)  # type: ignore[call-arg]

    @property
    def row_size(self) -> int:
        """How many adjacent elements each index moves."""
        return math.prod(self.shape[axis] for axis in self.inner)

    @property
    def starts_per_batch(self) -> int:
        """How many slices are taken. No element is in more than that many."""
        return math.prod(self.index_shape[q] for q in self.queries)

    @property
    def m(self) -> int:
        """The positions of a batch: one for each cell of each slice."""
        return self.starts_per_batch * math.prod(self.size)

    @property
    def is_one_slice(self) -> bool:
        return math.prod(self.index_shape[:-1]) == 1

    @property
    def starts_are_bins(self) -> bool:
        return self.span == list(self.index_map) and self.size == [1]

    def with_late_batches_indexed(self) -> "tuple[Form, list[int]]":
        """A form that indexes the batch axes that do not lead the operand, and so transposes none.

        Also gives the axes of the indices whose numbers must be added to them, as columns.
        """
        pairs = list(zip(self.batch, self.index_batch, strict=True))
        count = next((i for i, (axis, _) in enumerate(pairs) if axis != i), len(pairs))
        late = list(self.batch[count:])
        form = dataclasses.replace(
            self,
            index_shape=(*self.index_shape[:-1], self.index_shape[-1] + len(late)),
            collapsed=sorted([*self.collapsed, *late]),
            index_map=[*self.index_map, *late],
            batch=self.batch[:count],
            index_batch=self.index_batch[:count],
        )
        return form, list(self.index_batch[count:])

    def value_order(self) -> list[int]:
        """The permutation from JAX's order of the values' axes to the canonical one."""
        rank = len(self.offset_dims) + len(self.index_shape) - 1
        of_query = [axis for axis in range(rank) if axis not in self.offset_dims]
        of_window = dict(zip(self.window_axes, self.offset_dims, strict=True))
        return [
            *(of_query[q] for q in self.index_batch),
            *(of_window[axis] for axis in self.outer),
            *(of_query[q] for q in self.queries),
            *(of_window[axis] for axis in [*self.span_windows, *self.inner]),
        ]

    def _starts(self, columns: Columns) -> dict[int, jax.Array]:
        """By the operand's axis, with the batch axes first."""
        ordered = (at_least_32_bits(x).transpose(*self.index_batch, *self.queries) for x in columns)
        return dict(zip(self.index_map, ordered, strict=True))

    @property
    def _starts_shape(self) -> list[int]:
        return [self.index_shape[axis] for axis in [*self.index_batch, *self.queries]]

    def lookup(self, columns: Columns, mode: Mode) -> Lookup:
        """Hints are not passed on: JAX has wrapped negative indices, which can falsify them."""
        cells = range(-len(self.span_windows), 0)
        starts = {axis: lax.expand_dims(x, cells) for axis, x in self._starts(columns).items()}
        if self.starts_are_bins:
            flat = starts[self.span[0]]
        else:
            grid = (*self._starts_shape, *(self.sizes[axis] for axis in self.span_windows))
            clamps = mode.read.out_of_range == OutOfRange.CLIP
            flat = self._flatten(starts, grid, clamps, mode.write.out_of_range == OutOfRange.DROP)
            mode = Mode(mode.read._replace(wrap_negative=clamps), mode.write)
        whole_axes = tuple(
            (self.span.index(axis), number - len(self.span_windows))
            for number, axis in enumerate(self.span_windows)
            if self.sizes[axis] == self.shape[axis]
        )
        return Lookup(flat, dataclasses.replace(self.indexing(mode), whole_axes=whole_axes))

    def indexing(self, mode: Mode) -> Indexing:
        rank = len(self.batch)
        return Indexing(rank + len(self.outer), mode, rank, span=len(self.span))

    def starts_in_span(self, columns: Columns, rule: IndexRule) -> dict[int, jax.Array]:
        """By the number of the axis in the span. Slices are whole on other axes, so start at 0."""
        starts = self._starts(columns)
        found = {i: starts[axis] for i, axis in enumerate(self.span) if axis in starts}
        for axis, start in starts.items():
            if axis not in self.span and rule.out_of_range == OutOfRange.DROP:
                first = min(found)
                found[first] = jnp.where(start == 0, found[first], self.n)
        return found

    def _flatten(
        self, starts: dict[int, jax.Array], grid: tuple[int, ...], clamps: bool, marks_outside: bool
    ) -> jax.Array:
        """One index for each cell of each slice, with each axis clamped to fit if it `clamps`.

        If `marks_outside`, a slice that does not fit gets negative indices. A rule that
        wraps negative indices then finds the clamped cells, and one that does not drops them.
        """
        dtype = np.dtype(np.int32 if self.fits_int32() else np.int64)
        flat, outside, stride = jnp.zeros(grid, dtype), jnp.zeros(grid, bool), 1
        clamped = {}
        for axis, start in starts.items():
            start = start.astype(dtype) if start.dtype.itemsize < dtype.itemsize else start
            last = self.shape[axis] - self.sizes.get(axis, 1)
            clamped[axis] = jnp.clip(start, 0, last) if clamps else start
            outside |= start.astype(f"u{start.dtype.itemsize}") >= last + 1
        for axis in reversed(self.span):
            if axis in clamped:
                flat += clamped[axis].astype(dtype) * stride
            if axis in self.sizes:
                along = len(grid) - len(self.span_windows) + self.span_windows.index(axis)
                flat += lax.broadcasted_iota(dtype, grid, along) * stride
            stride *= self.shape[axis]
        return jnp.where(outside, flat - self.n if clamps else -1, flat) if marks_outside else flat

    @property
    def size(self) -> list[int]:
        """Of a slice, along each axis of the span."""
        return [self.sizes.get(axis, 1) for axis in self.span]

    def suits_windows(self) -> bool:
        """Whether slices are blocks of cells, and the kernels for those can take them."""
        sides = [*self.size, *(self.shape[axis] for axis in self.span)]
        if not all(isinstance(side, int) and 0 < side <= MAX_SIDE for side in sides):
            return False
        is_block = self.is_one_slice or math.prod(self.size) >= _LEAST_CELLS
        return is_block and 0 < len(self.span) <= MAX_RANK

    def windows(self, columns: Columns, rule: IndexRule, transposed: IndexRule) -> Windows:
        """A slice that does not fit is shifted until it does, or moved outside as a whole."""
        clamped, outside = {}, jnp.zeros(self._starts_shape, bool)
        for axis, start in self._starts(columns).items():
            clamped[axis] = jnp.clip(start, 0, self.shape[axis] - self.sizes.get(axis, 1))
            outside |= clamped[axis] != start
        zeros = jnp.zeros(outside.shape, np.int32)
        first, *others = (clamped.get(axis, zeros).astype(np.int32) for axis in self.span)

        def starts(rule: IndexRule) -> jax.Array:
            drops = rule.out_of_range == OutOfRange.DROP
            return jnp.stack(
                [jnp.where(outside, -MAX_SIDE, first) if drops else first, *others], -1
            )

        whole = tuple(
            i for i, axis in enumerate(self.span) if self.sizes.get(axis) == self.shape[axis]
        )
        rank = len(self.batch)
        modes = (EdgeMode.DROP,) * len(self.span)
        framing = Framing(modes, rank + len(self.outer), rank, whole, are_slices=True)
        return Windows(starts(rule), framing, None if rule == transposed else starts(transposed))

    def collapsed_in_patches(self) -> list[int]:
        """The axes of size 1 that patches have, and JAX's values lack."""
        first = len(self.batch) + len(self.outer) + len(self.queries)
        return [first + i for i, axis in enumerate(self.span) if axis not in self.sizes]

    def fits_int32(self) -> bool:
        if jax.export.is_symbolic_dim(self.n):
            return not jax.config.jax_enable_x64
        return self.n < 2**31
