"""Where the entries of a sparse matrix lie. Each array is `(*batch, ...)`."""

import dataclasses
import enum
from collections.abc import Iterator
from typing import NamedTuple

import jax

from jaxext._core.definition import AnyArray, AxisGroup, Group, Layout
from jaxext._core.index_rules import DROP, IndexRule
from jaxext._lookup.order import KnownIndices, Order


class ProductGroup(AxisGroup):
    """A product's rows are bins, and its entries are positions. It has these groups too."""

    COLUMNS = enum.auto()
    HEADS = enum.auto()
    ROW_STARTS = enum.auto()
    COLUMN_STARTS = enum.auto()
    MATRICES = enum.auto()
    CODES = enum.auto()


BY_ROW: Layout = Group.BATCH, Group.BINS, ProductGroup.HEADS, Group.INNER
BY_COLUMN: Layout = Group.BATCH, ProductGroup.COLUMNS, ProductGroup.HEADS, Group.INNER
BY_ENTRY: Layout = Group.BATCH, Group.POSITIONS, ProductGroup.HEADS
BY_MATRIX: Layout = Group.BATCH, ProductGroup.MATRICES, ProductGroup.HEADS
BY_HEAD: Layout = Group.BATCH, ProductGroup.HEADS

PADDING = DROP.write


class Compressed(NamedTuple):
    """The entries in stable order of one side's indices, without their padding."""

    starts: AnyArray  # The first slot of each row or column, and the end of the last.
    # The other side's index in each slot, and which entry it is. None if the entries lie so.
    partners: AnyArray = None
    positions: AnyArray = None


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Side:
    """The rows, or the columns, of the entries. The order and compressed form only save work."""

    indices: AnyArray
    order: Order | None = None
    compressed: Compressed | None = None
    sorted: bool = jax.tree.static(default=False)
    known: KnownIndices | None = jax.tree.static(default=None)
    rule: IndexRule = jax.tree.static(default=PADDING)
    # Whether a dropped column is still a term, which multiplies zeros. That saves the kernels work,
    # so it is also set for indices that are known to be in range.
    reads_zeros: bool = jax.tree.static(default=False)

    def named_arrays(self) -> Iterator[tuple[str, AnyArray]]:
        """In the order of the pytree's leaves."""
        yield "indices", self.indices
        for group in (self.order, self.compressed):
            if group:
                yield from ((name, x) for name, x in group._asdict().items() if x is not None)

    def is_mostly_empty(self, n: int) -> bool:
        """Whether `n` rows outnumber the entries, so that a scatter beats a visit to each row."""
        # With only starts and no hint, as from a BCSR, the indices are a stand-in.
        is_listed = self.sorted or not self.compressed or self.compressed.partners is not None
        spare_rows = n - self.indices.shape[-1]
        return is_listed and isinstance(spare_rows, int) and spare_rows > 0

    def plain(self) -> "Side":
        """For a device that holds only some of the entries."""
        return dataclasses.replace(self, order=None, compressed=None, known=None)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Pattern:
    rows: Side
    cols: Side
    batch_rank: int = jax.tree.static(default=0)
    # How many axes of a dense array's rows have a weight, or a dot product, of their own.
    head_rank: int = jax.tree.static(default=0)

    @property
    def arrays(self) -> tuple[AnyArray, ...]:
        return tuple(x for side in (self.rows, self.cols) for _, x in side.named_arrays())

    @property
    def transposed(self) -> "Pattern":
        return dataclasses.replace(self, rows=self.cols, cols=self.rows)


class CodedRows(NamedTuple):
    """The entries of several matrices together, row by row. A code is one value of one matrix."""

    starts: AnyArray
    cols: AnyArray  # These two are for each entry,
    codes: AnyArray
    values: AnyArray  # and these for each code. They are constants, with no derivative.
    owners: AnyArray  # Which matrix.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class CodedPattern:
    rows: CodedRows
    cols: CodedRows  # The rows of the transposes.
    batch_rank: int = jax.tree.static(default=0)
    head_rank: int = jax.tree.static(default=0)

    @property
    def arrays(self) -> tuple[AnyArray, ...]:
        return *self.rows, *self.cols

    @property
    def transposed(self) -> "CodedPattern":
        return dataclasses.replace(self, rows=self.cols, cols=self.rows)


class Addend(NamedTuple):
    """Makes a product `alpha * product + beta * y`. The factors are `(*batch, *heads)`."""

    y: AnyArray
    alpha: AnyArray
    beta: AnyArray
