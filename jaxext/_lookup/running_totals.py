"""`total + bin_sum(updates)` with the same bits, at a cost that follows `m` and not `n`.

The updates that share a bin are summed among themselves, and each such sum is then added in place.
"""

import math
from functools import partial
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.interpreters import mlir

from jaxext._core.definition import BINNED, VALUES, Call, Tangents
from jaxext._core.index_rules import DROP
from jaxext._core.ops import Op
from jaxext._core.registry import registered
from jaxext._core.shares import Share
from jaxext._core.small_work import Work
from jaxext._lookup import calls, fallback
from jaxext._lookup.places import Indexing, Lookup
from jaxext._lookup.primitives import BIN_SUM, GATHER, LookupDefinition, bin_sum, gather
from jaxext._lookup.scatter import scatter
from jaxext._lowering.values import Context, apply_by
from jaxext._types import Params

_BYTES_FOR_A_SEARCH = 16  # Looking for one duplicate costs as much as adding this many bytes.

# Only lowering rules use these, so they need no other rule.
_merge_p, _first_positions_p = Primitive("jaxext_merge"), Primitive("jaxext_first_positions")
for _primitive, _rule in [(_merge_p, calls.merge), (_first_positions_p, calls.first_positions)]:
    _primitive.def_abstract_eval(lambda first, *_, **params: first)
    mlir.register_lowering(_primitive, _rule, cacheable=False)


def is_sparse(n: int, m: int, bytes_in_bin: int, margin: int = 4) -> bool:
    """Whether writing and adding `n` bins costs `margin` times as much as merging `m` updates."""
    if any(map(jax.export.is_symbolic_dim, (n, m, bytes_in_bin))):
        return False
    return 0 < margin * m * (bytes_in_bin + _BYTES_FOR_A_SEARCH) <= n * bytes_in_bin and n < 2**31


def merge(backend: str, updates: jax.Array, lookup: Lookup, n: int) -> tuple[jax.Array, Lookup]:
    """Makes each bin's first update its sum, and the others +0. Also gives where to add them."""
    indices, indexing, _ = lookup
    rank, positions = indexing.batch_rank, indices.shape[indexing.batch_rank :]
    if backend == "cpu":
        among_positions = Indexing(indexing.axis, indexing.mode, rank, span=len(positions))
        return _merge_p.bind(updates, indices, indexing=among_positions, n=n), lookup
    # On CUDA, distinct bins spare the scatter that follows a sort.
    bins = indexing.mode.write.bins(indices, n, jnp).astype(np.uint32)
    bins = bins.reshape(-1, math.prod(positions))
    firsts = _first_positions_p.bind(bins)
    among_positions = Indexing(indexing.axis, DROP, rank, span=len(positions))
    sums = bin_sum(updates, Lookup(firsts.reshape(indices.shape), among_positions), positions)
    is_first = firsts == lax.broadcasted_iota(np.uint32, bins.shape, 1)
    bins = jnp.where(is_first, bins, np.uint32(n)).reshape(indices.shape)
    return sums, Lookup(bins, Indexing(indexing.axis, DROP, rank, unique=True, span=indexing.span))


def _add_merged(backend: str, params: Params, *arrays: jax.Array) -> jax.Array:
    (total, updates), lookup, _ = ADD_SUMS.unpack(arrays, params)
    n = math.prod(lookup.indexing.n_of(total.shape))
    return scatter(Op.ADD, total, *merge(backend, updates, lookup, n))


class _AddSums(LookupDefinition):
    name = "jaxext_add_sums"
    data: ClassVar = {"total": BINNED, "updates": VALUES}
    result = BINNED

    def title(self, params: Params) -> str:
        return "scatter-add"

    def jvp(self, call: Call[Lookup], tangents: Tangents) -> tuple[jax.Array, jax.Array]:
        result, (total, updates) = self.bind(call.data, call.places), tangents
        if total is None:
            return result, bin_sum(updates, call.places, call.places.indexing.n_of(result.shape))
        return result, total if updates is None else self.bind(tangents, call.places)

    def transpose(self, call: Call[Lookup], cotangent: jax.Array, name: str) -> jax.Array:
        return cotangent if name == "total" else gather(cotangent, call.places)

    def sums_positions(self, call: Call[Lookup]) -> bool:
        return True

    def on_share(self, call: Call[Lookup], share: Share) -> jax.Array:
        (total, updates), lookup, _ = call
        if share.contributors:
            return total + BIN_SUM.on_share(Call((updates,), lookup, {}), share)
        return self.bind(call.data, lookup.own(share, lookup.indexing.mode.write))

    def custom_call(self, backend: str, ctx: Context, call: Call[Lookup]) -> ir.Value:
        compute = partial(_add_merged, backend, self.params_of(call))
        return apply_by("jaxext", ctx, compute, [typed for _, typed in self.arguments(call)])

    def fallback(self, call: Call[Lookup]) -> jax.Array:
        (total, updates), lookup, _ = call
        return total + bin_sum(updates, lookup, lookup.indexing.n_of(total.shape))

    def work(self, call: Call[Lookup]) -> Work:
        return self.moved(Op.ADD, call)

    def exactly(self, call: Call[Lookup]) -> jax.Array:
        (total, updates), lookup, _ = call
        add, n = fallback.exactly(Op.ADD), math.prod(lookup.indexing.n_of(total.shape))
        sums = fallback.summed_in_slots(add, jnp.zeros_like(updates), updates, lookup, n)
        return fallback.in_order(add, total, sums, lookup)


ADD_SUMS = registered(_AddSums())


def _add_gradient(
    call: Call[Lookup], updates: jax.Array, name: str, total: jax.Array
) -> jax.Array | None:
    lookup = call.places
    indexing, rank = lookup.indexing, lookup.indexing.batch_rank
    n, m = math.prod(indexing.n_of(total.shape)), math.prod(lookup.indices.shape[rank:])
    row = math.prod(indexing.values_of(total.shape, ())[rank:]) * total.dtype.itemsize
    return ADD_SUMS.bind([total, updates], lookup) if is_sparse(n, m, row) else None


def register() -> None:
    """A gather's own module cannot give it this rule, which is built on that module."""
    GATHER.add_transpose = _add_gradient  # type: ignore[method-assign, assignment]
