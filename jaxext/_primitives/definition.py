"""How a primitive is declared. Its shapes, batching and sharding follow from the declaration."""

import abc
import enum
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import jax
from jax.extend.core import Primitive

from jaxext import _compat
from jaxext._primitives.shares import Share


class Group(enum.Enum):
    """Adjacent axes that play one part in the canonical form."""

    BATCH = "batch"
    OUTER = "outer"
    BINS = "n"
    POSITIONS = "m"
    INNER = "inner"
    SLOTS = "slot"  # Places in an Order.
    # For products, whose rows are bins and whose entries are positions.
    COLUMNS = "columns"
    HEADS = "heads"
    ROW_STARTS = "row starts"
    COLUMN_STARTS = "column starts"
    # For windows, whose cells are bins and whose points are positions.
    COORDINATES = "coordinates"
    WINDOW = "window"
    TAPS_0, TAPS_1, TAPS_2, TAPS_3 = range(4)  # The weights of one point along each axis.


Layout = tuple[Group, ...]
BINNED: Layout = Group.BATCH, Group.OUTER, Group.BINS, Group.INNER
VALUES: Layout = Group.BATCH, Group.OUTER, Group.POSITIONS, Group.INNER
INDICES: Layout = Group.BATCH, Group.POSITIONS
ORDER: Layout = Group.BATCH, Group.SLOTS


class Axis(NamedTuple):
    """Equal axes of different arrays have one size, and are mapped and sharded alike."""

    group: Group
    number: int


class Role(enum.Enum):
    DATA = enum.auto()  # Differentiable.
    INDICES = enum.auto()
    ORDER = enum.auto()  # Can be left out, as it only saves work.


class Argument(NamedTuple):
    name: str
    role: Role
    layout: Layout


class Call(NamedTuple):
    """A primitive's arguments by role: arrays, abstract values or MLIR values."""

    data: tuple[Any, ...]
    lookup: Any  # A Lookup, a Pattern or Windows.
    params: dict[str, Any]  # The primitive's own.


class Stray(NamedTuple):
    """Which indices miss an array."""

    mask: jax.Array
    shape: tuple[int, ...]
    axis: int | None = None  # If each is a plain index into one axis, that axis,
    indices: Any = None  # and the indices.


class Definition(abc.ABC):
    """A primitive that takes some arrays of data and some of indices, and gives one array."""

    name: str
    data: ClassVar[dict[str, Layout]]  # The first gives the result its dtype.
    result: Layout
    computes = True  # False if it only moves values.

    def __init__(self) -> None:
        self.primitive = Primitive(self.name)

    def bind(self, data: Sequence[Any], lookup: Any, **params: Any) -> jax.Array:
        arrays = _compat.tracing.match_varying_axes(*data, *lookup.arrays)
        return self.primitive.bind(*arrays, **self.params_of(Call(tuple(data), lookup, params)))

    def arguments(self, call: Call) -> list[tuple[Argument, Any]]:
        """Each argument's declaration, and its array."""
        data = [Argument(name, Role.DATA, layout) for name, layout in self.data_of(call).items()]
        declared = [*data, *self.index_arguments(call)]
        return list(zip(declared, [*call.data, *call.lookup.arrays], strict=True))

    def axes(self, call: Call) -> Callable[[Layout], list[Axis]]:
        """Gives the axes of any layout in this call."""
        ranks, first = self.ranks(call), next(iter(self.data.values()))
        ranks[Group.INNER] = call.data[0].ndim - sum(ranks.get(group, 0) for group in first)
        return lambda layout: [Axis(group, i) for group in layout for i in range(ranks[group])]

    def shape_of(self, call: Call, layout: Layout) -> tuple[Any, ...]:
        axes_of, sizes = self.axes(call), self.given_sizes(call)
        for argument, array in self.arguments(call):
            sizes = dict(zip(axes_of(argument.layout), array.shape, strict=True)) | sizes
        return tuple(sizes[axis] for axis in axes_of(layout))

    # A subclass for each kind of indices (Lookup, Pattern, Windows, Span) gives the next eight.

    @abc.abstractmethod
    def params_of(self, call: Call) -> dict[str, Any]:
        """The primitive's parameters. Its arrays are those of `arguments`."""

    @abc.abstractmethod
    def unpack(self, arrays: Sequence[Any], params: dict[str, Any]) -> Call:
        """The inverse of that."""

    @abc.abstractmethod
    def index_arguments(self, call: Call) -> list[Argument]:
        """The declarations of `call.lookup.arrays`."""

    @abc.abstractmethod
    def ranks(self, call: Call) -> dict[Group, int]:
        """How many axes each group has. Inner takes the rest."""

    @abc.abstractmethod
    def mapped_groups(self, mapped: Sequence[Argument]) -> Sequence[Group]:
        """The groups that vmap's axis may join if it maps these. The last is the default."""

    @abc.abstractmethod
    def with_one_more(self, group: Group, lookup: Any) -> Any:
        """The indices, once a group has gained an axis."""

    @abc.abstractmethod
    def meeting_groups(self, call: Call) -> set[Group]:
        """The groups that may be sharded though the result lacks them: `on_share` communicates."""

    @abc.abstractmethod
    def strays(self, call: Call) -> list[Stray]:
        """The indices that are left out for being out of range, which `checkify` reports."""

    @abc.abstractmethod
    def title(self, **params: Any) -> str:
        """What `explain` calls it."""

    @abc.abstractmethod
    def jvp(self, call: Call, tangents: Sequence[Any]) -> tuple[jax.Array, jax.Array]:
        """The result and its tangent. A tangent of None is zero; not all of them are."""

    @abc.abstractmethod
    def transpose(self, call: Call, cotangent: jax.Array, name: str) -> jax.Array:
        """The cotangent of the data with that name. That one is an abstract value."""

    @abc.abstractmethod
    def on_share(self, call: Call, share: Share) -> jax.Array:
        """One device's part of the result, with the communication that it takes."""

    @abc.abstractmethod
    def custom_call(self, backend: str, ctx: Any, call: Call) -> Any:
        """Lowers it to the kernels of "cpu" or "cuda"."""

    @abc.abstractmethod
    def fallback(self, call: Call) -> jax.Array:
        """Computes it with JAX's operations, for a platform that has no kernels."""

    def result_like(self, call: Call) -> Any:
        """The abstract value whose dtype and weak type the result has."""
        return call.data[0]

    def is_piecewise_linear(self, call: Call) -> bool:
        """Whether its second derivative is zero, which saves `jet` work."""
        return False

    def given_sizes(self, call: Call) -> dict[Axis, Any]:
        """The sizes of the result's axes that no argument has."""
        return {}

    def simplified(self, ctx: Any, call: Call) -> "tuple[Definition, Call] | None":
        """A cheaper call with the same bits, if the MLIR values show that there is one."""
        return None

    def sparsely_read(self, call: Call) -> list[str]:
        """The names of the data that are larger than what is read of them."""
        return []

    def narrowed(self, name: str) -> Callable[[Call], Call] | None:
        """Makes an equal call in which that array is only what is read of it, if there is a way."""
        return None

    def same_axes(self, call: Call) -> dict[Axis, Axis]:
        """Axes that are sharded as others are."""
        return {}

    def whole_groups(self, call: Call) -> set[Group]:
        """The groups that may not be sharded though the result has them."""
        return set()

    def data_of(self, call: Call) -> dict[str, Layout]:
        """`data`, and any more that this call has."""
        return self.data
