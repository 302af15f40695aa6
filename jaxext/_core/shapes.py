"""Abstract evaluation: the shape, and on an explicit mesh the sharding, of each result."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
from jax.core import ShapedArray
from jax.sharding import NamedSharding, PartitionSpec

from jaxext._core.definition import Axis, Definition
from jaxext._types import ArrayFunction

SpecEntry: TypeAlias = str | tuple[str, ...] | None  # How a PartitionSpec shards one axis.

_MOST_ELEMENTS = 2**56  # As in csrc/core/validate.h.


def mesh_axes_in(entry: SpecEntry) -> tuple[str, ...]:
    return (entry,) if isinstance(entry, str) else tuple(entry or ())


def may_exceed(size: int, other: int) -> bool:
    """For sizes that may be symbolic."""
    return size > other if isinstance(size - other, int) else True


def check_limit(taker: str, size: int, most: int, what: str) -> None:
    if not jax.export.is_symbolic_dim(size) and size > most:
        raise ValueError(f"{taker} takes at most {most} {what}, not {size}. Split it into several.")


def sharded_like(function: ArrayFunction, like: jax.Array) -> ArrayFunction:
    """On an explicit mesh, leaves the steps' shardings to XLA. The result's is that of `like`."""
    sharding = jax.typeof(like).sharding
    axes = sharding.mesh.explicit_axes
    return jax.sharding.auto_axes(function, axes=axes, out_sharding=sharding) if axes else function


def _spec(offers: Sequence[Sequence[SpecEntry]]) -> PartitionSpec:
    """Each axis takes the first entry offered to it whose mesh axes are still free."""
    chosen: list[SpecEntry] = [None] * len(offers)
    used: set[str] = set()
    for entries in itertools.zip_longest(*offers):
        for axis, entry in enumerate(entries):
            if chosen[axis] is None and used.isdisjoint(mesh_axes_in(entry)):
                chosen[axis] = entry
                used.update(mesh_axes_in(entry))
    return PartitionSpec(*chosen)


def _evaluate(definition: Definition, *avals: ShapedArray, **params: Any) -> ShapedArray:
    call = definition.unpack(avals, params)
    axes_of = definition.axes(call)
    offers: dict[Axis, list[SpecEntry]] = {}
    for argument, aval in definition.arguments(call):
        for axis, entry in itertools.zip_longest(axes_of(argument.layout), aval.sharding.spec):
            offers.setdefault(axis, []).append(entry)
    result = axes_of(definition.result)
    meshes = [aval.sharding.mesh for aval in avals]
    mesh = next((mesh for mesh in meshes if not mesh.empty), meshes[0])
    sharding = NamedSharding(mesh, _spec([offers.get(axis, []) for axis in result]))
    shape = definition.shape_of(call, definition.result)
    definition.check_limits(call)
    for each in (shape, *(aval.shape for aval in avals)):
        check_limit("an array", math.prod(each), _MOST_ELEMENTS, "elements")
    return definition.result_like(call).update(shape=shape, sharding=sharding)


def register(definition: Definition) -> None:
    definition.primitive.def_abstract_eval(functools.partial(_evaluate, definition))
