"""Indices together with their order, so that a GPU need not sort them on every call."""

import dataclasses
import operator
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from jaxext._arguments.arrays import on_whole_arrays
from jaxext._arguments.indices import at_least_32_bits, check_integers, parse_indices
from jaxext._arguments.pickles import opened, stored
from jaxext._core.index_rules import DROP, WRAP_THEN_DROP, IndexRule, OutOfRange
from jaxext._lookup.calls import MAX_CUDA_BINS, MAX_CUDA_UPDATES
from jaxext._lookup.order import Order, order_on_host, sorted_with_positions
from jaxext._types import Array, ArrayLike


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    """What `jaxext.plan` returns: a pytree that stands in for the indices.

    It has their `shape`, the `indices` themselves, and `n`, the size of the axis that they index.

    >>> table = jaxext.plan([[0, 1], [1, 0]], 2)
    >>> table.shape, table.n
    ((2, 2), 2)
    """

    __module__ = "jaxext"

    indices: jax.Array
    bins: jax.Array
    positions: jax.Array
    n: int = jax.tree.static()
    # The rule under which that order holds, or None for all: the indices are in range.
    rule: IndexRule | None = jax.tree.static()
    # The order for `segment_*`, where a negative index is padding and does not count from the end.
    segment_order: Order | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Plain containers only, so that a pickle names no private module."""
        rule = self.rule and (self.rule.wrap_negative, int(self.rule.out_of_range))
        order = self.segment_order and tuple(self.segment_order)
        return stored({"version": 2, **vars(self), "rule": rule, "segment_order": order})

    def __setstate__(self, state: dict[str, Any]) -> None:
        if isinstance(indices := state["indices"], np.ndarray):
            indices = opened(parse_indices(indices, state["n"]))
        arrays = indices, state["bins"], state["positions"]
        rule = state["rule"] and IndexRule(state["rule"][0], OutOfRange(state["rule"][1]))
        order = state["segment_order"] and Order(*state["segment_order"])
        Plan.__init__(self, *arrays, state["n"], rule, order)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.indices.shape

    def check_size(self, n: int) -> None:
        if self.n != n:
            raise ValueError(f"this plan is for an axis of size {self.n}, not of size {n}")

    def order_for(self, rule: IndexRule) -> Order | None:
        if self.bins.shape != (self.indices.size,):
            return None  # A stack of plans, used outside vmap, has no order of its own.
        if self.rule in (None, rule):
            return Order(self.bins, self.positions)
        return self.segment_order if rule == DROP.write else None


IndicesLike: TypeAlias = ArrayLike | Plan


def plan(indices: ArrayLike, n: int, *, in_range: bool = False) -> Plan:
    """Sorts a fixed table of indices once, so that a GPU need not on every call.

    Pass the plan in place of the indices. Results have the same bits with or without it.

    Args:
        indices: integers of any shape.
        n: the size of the axis that they index.
        in_range: a promise that all are in `[0, n)`, which is checked unless they are traced. The
            plan is then smaller and serves every mode, not just each function's default one.

    >>> jaxext.segment_sum([3, 4, 5], jaxext.plan([1, 0, 1], 2)).tolist()
    [4, 8]
    """
    is_symbolic = jax.export.is_symbolic_dim(n)
    if not is_symbolic and not 0 <= (n := operator.index(n)) <= MAX_CUDA_BINS:
        raise ValueError(f"n must be between 0 and {MAX_CUDA_BINS}, but got {n}")
    indices = parse_indices(indices.indices if isinstance(indices, Plan) else indices, n)
    check_integers(indices, "indices")
    if isinstance(indices.size, int) and indices.size > MAX_CUDA_UPDATES:
        raise ValueError(f"a plan holds at most {MAX_CUDA_UPDATES} indices, not {indices.size}")
    rule = None if in_range else WRAP_THEN_DROP.write
    if is_symbolic or not is_readable(indices):
        indices = jnp.asarray(indices)
        segment_order = order_on_device(indices, n, DROP.write)
        if rule is None:
            return Plan(indices, *segment_order, n, None)
        return Plan(indices, *order_on_device(indices, n, rule), n, rule, segment_order)

    indices = np.asarray(indices)
    if in_range and (outside := indices[(indices < 0) | (indices >= n)]).size:
        raise ValueError(f"in_range=True, but index {outside[0]} is not in [0, {n})")
    order = segment_order = order_on_host(indices, n, DROP.write)
    if rule and (indices < 0).any():
        order = order_on_host(indices, n, rule)
    made = Plan(indices, *order, n, rule, segment_order if rule else None)
    with jax.ensure_compile_time_eval():
        return jax.tree.map(jnp.array, made)


def is_readable(indices: Array) -> bool:
    is_traced = isinstance(indices, jax.core.Tracer)
    return not is_traced and getattr(indices, "is_fully_addressable", True)


def order_on_device(indices: jax.Array, n: int, rule: IndexRule) -> Order:
    """XLA removes this sort from a program that does not read its result."""

    def sort(indices: jax.Array) -> Order:
        bins = rule.bins(at_least_32_bits(indices).ravel(), n, jnp).astype(np.uint32)
        return sorted_with_positions(bins)

    return on_whole_arrays(sort, indices)
