"""Indices together with their order, so that a GPU need not sort them on every call."""

import dataclasses
import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxext import _compat
from jaxext._arguments import as_index_array, check_integers, kernel_indices
from jaxext._modes import WRAP_THEN_DROP
from jaxext._primitives import Rule
from jaxext._primitives.custom_calls import MAX_CUDA_BINS, MAX_CUDA_UPDATES


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    """What `jaxext.plan` returns: a pytree that stands in for the indices."""

    indices: jax.Array
    bins: jax.Array
    positions: jax.Array
    n: int = dataclasses.field(metadata={"static": True})
    # The rule under which the order holds, or None for all: the indices are known to be in range.
    rule: Rule | None = dataclasses.field(metadata={"static": True})

    @property
    def shape(self) -> tuple[int, ...]:
        return self.indices.shape

    def check_size(self, n: int) -> None:
        if self.n != n:
            raise ValueError(f"this plan is for an axis of size {self.n}, not of size {n}")


def plan(indices: Any, n: int) -> Plan:
    """Sorts a fixed table of indices once, for an axis of size `n`.

    Pass the plan in place of the indices. Results have the same bits with or without it.
    """
    n = operator.index(n)
    if not 0 <= n <= MAX_CUDA_BINS:
        raise ValueError(f"n must be between 0 and {MAX_CUDA_BINS}, but got {n}")
    indices = as_index_array(indices.indices if isinstance(indices, Plan) else indices, n)
    check_integers(indices, "indices")
    if indices.size > MAX_CUDA_UPDATES:
        raise ValueError(f"a plan holds at most {MAX_CUDA_UPDATES} indices, not {indices.size}")
    rule = WRAP_THEN_DROP.write
    if isinstance(indices, _compat.Tracer) or not getattr(indices, "is_fully_addressable", True):
        bins = rule.bins(kernel_indices(indices).ravel(), n, jnp).astype(np.uint32)
        bins, positions = lax.sort_key_val(bins, lax.iota(np.uint32, bins.size))
        return Plan(indices, bins, positions, n, rule)
    with jax.ensure_compile_time_eval():
        return jax.tree.map(jnp.asarray, _plan_on_host(np.asarray(indices), n, rule))


def _plan_on_host(indices: Any, n: int, rule: Rule) -> Plan:
    flat = indices.ravel().astype(np.uint64 if indices.dtype == np.uint64 else np.int64)
    bins = rule.bins(flat, n, np)
    in_range = bool(np.all((bins == flat) & (bins < n)))
    # NumPy sorts keys of 16 bits by radix, in linear time.
    positions: Any = np.argsort(bins.astype(np.min_scalar_type(n)), kind="stable").astype(np.uint32)
    return Plan(
        indices, bins[positions].astype(np.uint32), positions, n, None if in_range else rule
    )


def as_indices(indices: Any, n: int, rule: Rule | None, name: str = "indices") -> Any:
    """An array or a plan. While a program is being built, indices from the host get a plan."""
    if isinstance(indices, Plan):
        indices.check_size(n)
        return indices
    indices = as_index_array(indices, n, name)
    if (
        rule is not None
        and isinstance(indices, np.ndarray)
        and indices.dtype.kind in "iu"
        and 1 < indices.size <= MAX_CUDA_UPDATES
        and isinstance(n, int)
        and n <= MAX_CUDA_BINS
        and _compat.is_staging()
    ):
        return _plan_on_host(indices, n, rule)
    return indices


def index_arrays(
    indices: Any, rule: Rule, name: str = "indices", error: type[Exception] = TypeError
) -> list[jax.Array]:
    """The `index` of a primitive whose scatters follow `rule`."""
    if not isinstance(indices, Plan):
        check_integers(indices, name, error)
        return [kernel_indices(indices)]
    # A stack of plans, used outside vmap, has no order of its own.
    holds = indices.rule in (None, rule) and indices.bins.shape == (indices.indices.size,)
    return [kernel_indices(indices.indices), *([indices.bins, indices.positions] if holds else [])]
