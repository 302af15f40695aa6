"""How a primitive is declared. Its shapes, batching and sharding follow from the declaration.

A declaration names each array's layout: which groups of axes it has, in their order.
"""

import abc
import enum
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeAlias, TypeVar

import jax
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.extend.mlir import ir

from jaxext import _compat
from jaxext._core.reduced import complete
from jaxext._core.shares import Share
from jaxext._core.small_work import Work
from jaxext._lowering.values import Context
from jaxext._types import Params

# An array in tracing, its ShapedArray in abstract evaluation, or a Typed in lowering.
AnyArray: TypeAlias = Any
Tangents: TypeAlias = Sequence[jax.Array | None]  # None stands for zeros.


class AxisGroup(enum.Enum):
    """Adjacent axes that play one part. A family may have groups of its own beside these."""


class Group(AxisGroup):
    BATCH = enum.auto()  # The indices have these axes too, as under `vmap`.
    OUTER = enum.auto()  # Before those that are indexed.
    BINS = enum.auto()  # Those that are indexed.
    POSITIONS = enum.auto()  # The indices' own.
    INNER = enum.auto()  # After those that are indexed.


Layout = tuple[AxisGroup, ...]
BINNED: Layout = Group.BATCH, Group.OUTER, Group.BINS, Group.INNER
VALUES: Layout = Group.BATCH, Group.OUTER, Group.POSITIONS, Group.INNER
INDICES: Layout = Group.BATCH, Group.POSITIONS


class Axis(NamedTuple):
    """An axis that several arrays may have. Each sizes, maps and shards it alike."""

    group: AxisGroup
    number: int


class Argument(NamedTuple):
    name: str
    layout: Layout
    is_data: bool = False  # Data can be differentiated. The other arguments say where it goes.


class Places(Protocol):
    """Where a primitive reads or writes. Each family has its own kind, in its places.py."""

    @property
    def arrays(self) -> tuple[AnyArray, ...]: ...


P = TypeVar("P", bound=Places)


class Call(NamedTuple, Generic[P]):
    """One use of a primitive."""

    data: tuple[AnyArray, ...]
    places: P
    params: Params  # The primitive's own.


class OutOfBounds(NamedTuple):
    """Which indices miss an array."""

    mask: jax.Array
    shape: tuple[int, ...]
    axis: int | None = None  # If each is a plain index into one axis, that axis,
    indices: jax.Array | None = None  # and the indices.


class Definition(abc.ABC, Generic[P]):
    """A primitive that takes some arrays of data and some of indices, and gives one array."""

    name: str
    data: ClassVar[dict[str, Layout]]  # The first gives the result its dtype.
    result: Layout
    computes = True  # False if it only moves values.
    keeps_bins_sharded = False  # Even if a larger array must then be gathered.

    def __init__(self) -> None:
        self.primitive = Primitive(self.name)

    def bind(self, data: Sequence[AnyArray], places: P, **params: Any) -> jax.Array:
        arrays = _compat.tracing.match_varying_axes(*map(complete, (*data, *places.arrays)))
        return self.primitive.bind(*arrays, **self.params_of(Call(tuple(data), places, params)))

    def arguments(self, call: Call[P]) -> list[tuple[Argument, AnyArray]]:
        """Each argument's declaration, and its array."""
        data = [Argument(name, layout, True) for name, layout in self.data_of(call).items()]
        declared = [*data, *self.index_arguments(call)]
        return list(zip(declared, [*call.data, *call.places.arrays], strict=True))

    def axes(self, call: Call[P]) -> Callable[[Layout], list[Axis]]:
        """Gives the axes of any layout in this call."""
        ranks, first = self.ranks(call), next(iter(self.data.values()))
        others = sum(ranks.get(group, 0) for group in first if group is not Group.INNER)
        ranks[Group.INNER] = call.data[0].ndim - others
        return lambda layout: [Axis(group, i) for group in layout for i in range(ranks[group])]

    def shape_of(self, call: Call[P], layout: Layout) -> tuple[int, ...]:
        axes_of, sizes = self.axes(call), self.given_sizes(call)
        for argument, array in self.arguments(call):
            sizes = dict(zip(axes_of(argument.layout), array.shape, strict=True)) | sizes
        return tuple(sizes[axis] for axis in axes_of(layout))

    # The next eight depend only on the kind of places, so each family gives them once.

    @abc.abstractmethod
    def params_of(self, call: Call[P]) -> Params:
        """The primitive's parameters. Its arrays are those of `arguments`."""

    @abc.abstractmethod
    def unpack(self, arrays: Sequence[AnyArray], params: Params) -> Call[P]:
        """The inverse of that."""

    @abc.abstractmethod
    def index_arguments(self, call: Call[P]) -> list[Argument]:
        """The declarations of `call.places.arrays`."""

    @abc.abstractmethod
    def ranks(self, call: Call[P]) -> dict[AxisGroup, int]:
        """How many axes each group has. Inner takes the rest."""

    @abc.abstractmethod
    def mapped_groups(self, mapped: Sequence[Argument]) -> Sequence[AxisGroup]:
        """The groups that vmap's axis may join if it maps these. The last is the default."""

    @abc.abstractmethod
    def with_one_more(self, group: AxisGroup, places: P) -> P:
        """The places, once a group has gained an axis."""

    @abc.abstractmethod
    def meeting_groups(self, call: Call[P]) -> set[AxisGroup]:
        """The groups that may be sharded though the result lacks them: `on_share` communicates."""

    @abc.abstractmethod
    def out_of_bounds(self, call: Call[P]) -> list[OutOfBounds]:
        """The indices that are left out for being out of range, which `checkify` reports."""

    @abc.abstractmethod
    def title(self, params: Params) -> str:
        """What `explain` calls it."""

    @abc.abstractmethod
    def jvp(self, call: Call[P], tangents: Tangents) -> tuple[jax.Array, jax.Array]:
        """The result and its tangent. At least one of the tangents is not None."""

    @abc.abstractmethod
    def transpose(self, call: Call[P], cotangent: jax.Array, name: str) -> jax.Array:
        """The cotangent of the named data, of which `call` has only the shape and dtype."""

    @abc.abstractmethod
    def on_share(self, call: Call[P], share: Share) -> jax.Array:
        """One device's part of the result, with the communication that it takes."""

    @abc.abstractmethod
    def custom_call(self, backend: str, ctx: Context, call: Call[P]) -> ir.Value:
        """Lowers it to the kernels of "cpu" or "cuda"."""

    @abc.abstractmethod
    def fallback(self, call: Call[P]) -> jax.Array:
        """Computes it with JAX's operations, for a platform that has no kernels."""

    def work(self, call: Call[P]) -> Work | None:
        """Of a call that is being lowered, if `exactly` can compute it."""
        return None

    def exactly(self, call: Call[P]) -> jax.Array:
        """`fallback` with the kernels' bits, on a CPU, for work that meets no objection."""
        return self.fallback(call)

    def add_transpose(
        self, call: Call[P], cotangent: jax.Array, name: str, total: jax.Array
    ) -> jax.Array | None:
        """`total + transpose(...)`, if that can be done without touching all of the total."""
        return None

    def result_like(self, call: Call[P]) -> ShapedArray:
        """The abstract value whose dtype and weak type the result has."""
        return call.data[0]

    def check_limits(self, call: Call[P]) -> None:
        """Raises if a size is more than this family's kernels take."""
        return None

    def is_piecewise_linear(self, call: Call[P]) -> bool:
        """Whether its second derivative is zero, which saves `jet` work."""
        return False

    def given_sizes(self, call: Call[P]) -> dict[Axis, int]:
        """The sizes of the result's axes that no argument has."""
        return {}

    def simplified(self, ctx: Context, call: Call[P]) -> "tuple[Definition[P], Call[P]] | None":
        """A cheaper call with the same bits, if the MLIR values show that there is one."""
        return None

    def sparsely_read(self, call: Call[P]) -> list[str]:
        """The names of the data that are larger than what is read of them."""
        return []

    def writes_little(self, call: Call[P]) -> bool:
        """Whether its result is larger than what is put in it, so that moving that costs most."""
        return False

    def narrowed(self, name: str) -> Callable[[Call[P]], Call[P]] | None:
        """A function that rewrites a call so that this array holds only what is read of it."""
        return None

    def same_axes(self, call: Call[P]) -> dict[Axis, Axis]:
        """Axes that are sharded as others are."""
        return {}

    def whole_groups(self, call: Call[P]) -> set[AxisGroup]:
        """The groups that may not be sharded though the result has them."""
        return set()

    def data_of(self, call: Call[P]) -> dict[str, Layout]:
        """`data`, and any more that this call has."""
        return self.data
