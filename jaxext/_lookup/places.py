"""A Lookup: indices, with all that says how to apply them. Its arrays are in the canonical form.

    operand  (*batch, *outer, *n, *inner)
    indices  (*batch, *m)
    values   (*batch, *outer, *m, *inner)    what a gather gives, or a scatter takes

The handlers flatten each group of axes. Until then they stay apart: a reshape can lose an axis's
sharding, and makes XLA copy an array that it could have updated in place.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxext._core.definition import AnyArray
from jaxext._core.index_rules import DROP, IndexRule, Mode
from jaxext._core.shares import Share
from jaxext._lookup.order import KnownIndices, Order

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Indexing:
    """The static part of a Lookup."""

    axis: int
    mode: Mode
    batch_rank: int = 0
    sorted: bool = False
    unique: bool = False
    span: int = 1  # How many axes make up n.
    # Pairs of an axis of n that every slice covers whole, and the axis of m that runs along it.
    # The second counts from the end.
    whole_axes: tuple[tuple[int, int], ...] = ()
    known: KnownIndices | None = None

    def values_of(self, operand: Sequence[T], indices: Sequence[T]) -> tuple[T, ...]:
        """From a size, name or sharding for each axis of operand and indices, those of values."""
        return (
            *operand[: self.axis],
            *indices[self.batch_rank :],
            *operand[self.axis + self.span :],
        )

    def operand_of(self, values: Sequence[T], index_rank: int, n: Sequence[T]) -> tuple[T, ...]:
        return (*values[: self.axis], *n, *values[self.inner_axis(index_rank) :])

    def n_of(self, operand: Sequence[T]) -> tuple[T, ...]:
        return tuple(operand[self.axis : self.axis + self.span])

    def inner_axis(self, index_rank: int) -> int:
        """Where inner begins in the values."""
        return self.axis + index_rank - self.batch_rank

    def as_values(self, x: jax.Array, rank: int) -> jax.Array:
        """Gives an array that is shaped as the indices the rank of the values."""
        outer, inner = range(self.batch_rank, self.axis), range(self.inner_axis(x.ndim), rank)
        return lax.expand_dims(x, [*outer, *inner])


class Lookup(NamedTuple):
    indices: AnyArray  # Of 32 or 64 bits.
    indexing: Indexing
    order: Order | None = None  # Under the rule that scatters follow.

    @property
    def arrays(self) -> tuple[AnyArray, ...]:
        return (self.indices, *(self.order or ()))

    def as_written(self) -> "Lookup":
        """For a gather that must read exactly the elements that a scatter wrote."""
        write = self.indexing.mode.write
        return self._replace(indexing=dataclasses.replace(self.indexing, mode=Mode(write, write)))

    def positions(self) -> jax.Array:
        """Numbers the indices of each batch in row-major order, from 1, so that 0 is none."""
        shape, stride = self.indices.shape, 1
        positions = jnp.ones(shape, int)
        for axis in reversed(range(self.indexing.batch_rank, len(shape))):
            positions += lax.broadcasted_iota(positions.dtype, shape, axis) * stride
            stride *= shape[axis]
        return positions

    def bins_among_all(self, share: Share, rule: IndexRule) -> jax.Array:
        """Each index's bin among those of all devices, or their number if it is dropped."""
        indices, n = self.indices, math.prod(share.n)
        if n > np.iinfo(np.int32).max and indices.dtype.itemsize < 8:
            indices = indices.astype(np.int64)
        return rule.bins(indices, n, jnp).astype(f"i{indices.dtype.itemsize}")

    def own(self, share: Share, rule: IndexRule) -> "Lookup":
        """Names this device's bins, and drops the rest. Their terms and order do not change."""
        indexing = dataclasses.replace(self.indexing, known=None)
        if not any(share.bin_axes):
            return Lookup(self.indices, indexing)
        rest = self.bins_among_all(share, rule)
        is_own, stride = rest < math.prod(share.n), 1
        own = jnp.zeros_like(rest)
        for size, own_size, axes in list(zip(share.n, share.own_n, share.bin_axes, strict=True))[
            ::-1
        ]:
            first = lax.axis_index(axes).astype(rest.dtype) * own_size if axes else 0
            rest, place = rest // size, rest % size - first
            is_own &= (place >= 0) & (place < own_size)
            own, stride = own + place * stride, stride * own_size
        indexing = dataclasses.replace(indexing, mode=DROP, sorted=False, unique=False)
        return Lookup(jnp.where(is_own, own, -1), indexing)
