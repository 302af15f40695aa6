"""Abstract evaluation: the shape, and on an explicit mesh the sharding, of each result."""

import functools
from collections.abc import Sequence
from typing import Any

from jax.sharding import NamedSharding, PartitionSpec

from jaxext import _compat
from jaxext._compat import Aval
from jaxext._primitives.bind import bin_sum_p, gather_p, scatter_p
from jaxext._primitives.indexing import Indexing, Op


def _spec(aval: Aval) -> list[Any]:
    spec = list(aval.sharding.spec)
    return spec + [None] * (aval.ndim - len(spec))


def _result(like: Aval, shape: Sequence[int], specs: Sequence[Any], inputs: Sequence[Aval]) -> Aval:
    """Each axis takes its sharding from the first of `specs` that has one which is still free."""
    chosen: list[Any] = [None] * len(shape)
    used: set[str] = set()
    for spec in specs:
        for axis, entry in enumerate(spec):
            names = {entry} if isinstance(entry, str) else set(entry or ())
            if chosen[axis] is None and used.isdisjoint(names):
                chosen[axis] = entry
                used |= names
    meshes = [aval.sharding.mesh for aval in inputs]
    mesh = next((mesh for mesh in meshes if not mesh.empty), meshes[0])
    return like.update(shape=tuple(shape), sharding=NamedSharding(mesh, PartitionSpec(*chosen)))


def _gather(operand: Aval, indices: Aval, *plan: Aval, indexing: Indexing, fill: bytes) -> Aval:
    specs = [
        indexing.values_of(_spec(operand), _spec(indices)),
        _spec(indices)[: indexing.batch_rank],
    ]
    return _result(
        operand, indexing.values_of(operand.shape, indices.shape), specs, [operand, indices]
    )


def _binned_specs(updates: Aval, indices: Aval, indexing: Indexing) -> list[Any]:
    return [
        indexing.operand_of(_spec(updates), indices.ndim, [None] * indexing.span),
        _spec(indices)[: indexing.batch_rank],
    ]


def _scatter(
    operand: Aval, updates: Aval, indices: Aval, *plan: Aval, indexing: Indexing, op: Op
) -> Aval:
    specs = [_spec(operand), *_binned_specs(updates, indices, indexing)]
    return _result(operand, operand.shape, specs, [operand, updates, indices])


def _bin_sum(
    updates: Aval, indices: Aval, *plan: Aval, indexing: Indexing, n: tuple[int, ...]
) -> Aval:
    shape = indexing.operand_of(updates.shape, indices.ndim, n)
    specs = _binned_specs(updates, indices, indexing)
    return _result(updates.update(weak_type=False), shape, specs, [updates, indices])


def register() -> None:
    for primitive, rule in [(gather_p, _gather), (scatter_p, _scatter), (bin_sum_p, _bin_sum)]:
        primitive.def_abstract_eval(rule)
        primitive.def_impl(functools.partial(_compat.apply_primitive, primitive))
