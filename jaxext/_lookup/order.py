"""The order of indices: their positions, sorted stably by bin. Only the CUDA kernels read one."""

import enum
import hashlib
import weakref
from typing import NamedTuple

import jax
import numpy as np
from jax import lax

from jaxext import _compat
from jaxext._core.definition import AnyArray, AxisGroup, Group, Layout
from jaxext._core.index_rules import IndexRule


class LookupGroup(AxisGroup):
    SLOTS = enum.auto()  # A slot is a place in an Order.


ORDER: Layout = Group.BATCH, LookupGroup.SLOTS


class Order(NamedTuple):
    bins: AnyArray  # Ascending. Dropped indices come last, with bin n.
    positions: AnyArray  # Of each in the flattened indices.


def order_on_host(indices: np.ndarray, n: int, rule: IndexRule) -> Order:
    flat = indices.ravel().astype(np.uint64 if indices.dtype == np.uint64 else np.int64)
    bins = rule.bins(flat, n, np)
    # NumPy sorts keys of 16 bits by radix, in linear time.
    positions = np.argsort(bins.astype(np.min_scalar_type(n)), kind="stable")
    return Order(bins[positions].astype(np.uint32), positions.astype(np.uint32))


def sorted_with_positions(bins: jax.Array) -> Order:
    """Along the last axis, in the program."""
    positions = lax.broadcasted_iota(np.uint32, bins.shape, bins.ndim - 1)
    # In `shard_map`, JAX would otherwise take the sorted positions to be the same on all devices.
    return Order(*lax.sort_key_val(*_compat.tracing.match_varying_axes(bins, positions)))


class KnownIndices:
    """The values of indices that are a constant of the program, for a lowering rule to order.

    The program keeps them alive. JAX's caches, which hold on to parameters, must not.
    """

    def __init__(self, values: np.ndarray) -> None:
        self._values = weakref.ref(values)

    def order(self, n: int, rule: IndexRule) -> Order | None:
        values = self._values()
        return None if values is None else order_on_host(values, n, rule)

    def __repr__(self) -> str:
        """Depends on the values alone, because it goes into the compilation cache's key."""
        values = self._values()
        return "gone" if values is None else hashlib.sha256(values.data).hexdigest()[:32]
