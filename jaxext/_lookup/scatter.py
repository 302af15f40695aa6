"""`scatter`, which combines updates with an operand. Its derivatives are made of the primitives."""

import math
from typing import ClassVar, assert_never

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.mlir import ir
from jax.interpreters import ad

from jaxext._core.bits import is_winner
from jaxext._core.definition import BINNED, VALUES, Call, Definition, Tangents
from jaxext._core.derivatives import sharded_as
from jaxext._core.dtypes import in_dtype_of, in_kernel_dtype, summing_dtype
from jaxext._core.index_rules import Mode, OutOfRange
from jaxext._core.ops import Op, check_combinable
from jaxext._core.registry import registered
from jaxext._core.shares import Share
from jaxext._core.small_work import Work
from jaxext._lookup import calls, fallback
from jaxext._lookup.cofactors import cofactors, operand_cofactors
from jaxext._lookup.places import Indexing, Lookup
from jaxext._lookup.primitives import BIN_SUM, LookupDefinition, bin_sum, bin_sum_of_share, gather
from jaxext._lowering.values import Context, is_all_zeros, is_argument
from jaxext._types import Params

# So few indices are compared with each other, which takes no memory for each bin.
_MOST_COMPARED = 64


def scatter(op: Op, operand: jax.Array, updates: jax.Array, lookup: Lookup) -> jax.Array:
    check_combinable(op, updates)
    data = in_kernel_dtype(operand), in_kernel_dtype(updates)
    return in_dtype_of(operand, SCATTER.bind(data, lookup, op=op))


def pin(x: jax.Array) -> jax.Array:
    """`x`, computed once: XLA may recompute a value for each use, and round each differently.

    It cannot see into a custom call, and a scatter of nothing is one that moves no data.
    """
    # Not NumPy's zeros: JAX 0.11.2 crashes on an empty constant that is passed into `shard_map`.
    nowhere = Lookup(jnp.zeros(0, np.int32), Indexing(0, Mode.of(False, OutOfRange.DROP), span=0))
    return scatter(Op.SET, x, jnp.zeros((0, *x.shape), x.dtype), nowhere)


class _Scatter(LookupDefinition):
    name = "jaxext_scatter"
    data: ClassVar = {"operand": BINNED, "updates": VALUES}
    result = BINNED

    def title(self, params: Params) -> str:
        return f"scatter-{params['op'].name.lower()}"

    def jvp(self, call: Call[Lookup], tangents: Tangents) -> tuple[jax.Array, jax.Array]:
        (operand, updates), lookup, params = call
        op: Op = params["op"]
        match op:
            case Op.ADD:
                tangent = _add(tangents[0], tangents[1], lookup, operand.shape)
            case Op.SET:
                dense = map(_or_zeros, tangents, call.data)
                tangent = scatter(Op.SET, next(dense), next(dense), lookup)
            case Op.MULTIPLY:
                tangent = _product_tangent(operand, updates, tangents, lookup.as_written())
            case Op.MIN | Op.MAX:
                return _extreme_jvp(op, pin(operand), pin(updates), tangents, lookup)
            case _:
                assert_never(op)
        return scatter(op, operand, updates, lookup), tangent

    def transpose(self, call: Call[Lookup], cotangent: jax.Array, name: str) -> jax.Array:
        (_, updates), lookup, params = call
        match params["op"], name:
            case Op.ADD, "operand":
                return cotangent
            case Op.ADD, "updates":
                return gather(cotangent, lookup)
            case Op.SET, "operand":
                return scatter(Op.SET, cotangent, jnp.zeros(updates.shape, cotangent.dtype), lookup)
            case Op.SET, "updates":
                kept = lookup.indexing.as_values(_is_last(lookup, cotangent), updates.ndim)
                return _only(kept, gather(cotangent, lookup))
        raise TypeError(f"a {self.title(params)} is not linear, so has no transpose")

    def simplified(self, ctx: Context, call: Call[Lookup]) -> tuple[Definition, Call] | None:
        (operand, updates), lookup, params = call
        if params["op"] == Op.ADD and is_all_zeros(ctx, operand.value):
            return BIN_SUM, Call((updates,), lookup, {"n": lookup.indexing.n_of(operand.shape)})
        return None

    def is_piecewise_linear(self, call: Call[Lookup]) -> bool:
        return call.params["op"] != Op.MULTIPLY

    def sums_positions(self, call: Call[Lookup]) -> bool:
        return call.params["op"] == Op.ADD

    def on_share(self, call: Call[Lookup], share: Share) -> jax.Array:
        (operand, updates), lookup, params = call
        if not share.contributors:
            own = lookup.own(share, lookup.indexing.mode.write)
            return scatter(params["op"], operand, updates, own)
        total = bin_sum_of_share(updates, lookup, share)
        return in_dtype_of(operand, operand.astype(total.dtype) + total)

    def custom_call(self, backend: str, ctx: Context, call: Call[Lookup]) -> ir.Value:
        (operand, updates), lookup, params = call
        if updates.aval.size == 0 and is_argument(ctx, operand.value):
            return operand.value  # It needs no `pin`, which would copy it.
        return calls.scatter(backend, ctx, params["op"], operand, updates, lookup)

    def fallback(self, call: Call[Lookup]) -> jax.Array:
        (operand, updates), lookup, params = call
        return fallback.scatter(params["op"], operand, updates, lookup)

    def work(self, call: Call[Lookup]) -> Work:
        work = self.moved(call.params["op"], call)
        return work._replace(values=call.data[0].aval.size) if work.terms == 0 else work

    def exactly(self, call: Call[Lookup]) -> jax.Array:
        (operand, updates), lookup, params = call
        if updates.size == 0:
            return lax.optimization_barrier(operand)  # On a CPU that is enough to `pin` it.
        return fallback.in_order(fallback.exactly(params["op"]), operand, updates, lookup)


SCATTER = registered(_Scatter())


def _or_zeros(tangent: jax.Array | None, primal: jax.Array) -> jax.Array:
    zero = ad.Zero(jax.typeof(primal).to_tangent_aval())
    return ad.instantiate_zeros(zero if tangent is None else tangent)


def _only(mask: jax.Array, x: jax.Array) -> jax.Array:
    return jnp.where(mask, x, np.zeros((), x.dtype))


def _add(
    operand: jax.Array | None, updates: jax.Array | None, lookup: Lookup, shape: tuple[int, ...]
) -> jax.Array:
    """A scatter-add in which None stands for zeros."""
    if updates is None:
        return operand
    if operand is None:
        return bin_sum(updates, lookup, lookup.indexing.n_of(shape))
    return scatter(Op.ADD, operand, updates, lookup)


def _product_tangent(
    operand: jax.Array, updates: jax.Array, tangents: Tangents, lookup: Lookup
) -> jax.Array:
    wide = summing_dtype(operand.dtype)
    d_operand, d_updates = (None if each is None else each.astype(wide) for each in tangents)
    given = scatter, operand.astype(wide), updates.astype(wide), lookup
    if d_operand is not None:
        d_operand *= operand_cofactors(*given)
    if d_updates is not None:
        d_updates *= cofactors(*given)
    return _add(d_operand, d_updates, lookup, operand.shape).astype(operand.dtype)


def _extreme_jvp(
    op: Op, operand: jax.Array, updates: jax.Array, tangents: Tangents, lookup: Lookup
) -> tuple[jax.Array, jax.Array]:
    """The terms that equal a bin's result share its derivative equally, as in JAX."""
    result = scatter(op, operand, updates, lookup)
    lookup, wide = lookup.as_written(), summing_dtype(result.dtype)

    def wins(x: jax.Array, best: jax.Array) -> jax.Array:
        return is_winner(x, sharded_as(best, jax.typeof(x)))

    winners = wins(operand, result), wins(updates, gather(lax.stop_gradient(result), lookup))
    ties = scatter(Op.ADD, winners[0].astype(np.int32), winners[1].astype(np.int32), lookup)
    d_operand, d_updates = (
        None if tangent is None else _only(mask, tangent.astype(wide))
        for mask, tangent in zip(winners, tangents, strict=True)
    )
    total = _add(d_operand, d_updates, lookup, result.shape)
    return result, (total / jnp.maximum(ties, 1).astype(wide)).astype(result.dtype)


def _is_last(lookup: Lookup, operand: jax.Array) -> jax.Array:
    """Whether each index is the last to name its bin."""
    indices, indexing, _ = lookup.as_written()
    rank = indexing.batch_rank
    n, m = math.prod(indexing.n_of(operand.shape)), math.prod(indices.shape[rank:])
    is_few = not any(map(jax.export.is_symbolic_dim, (n, m))) and m <= _MOST_COMPARED and n < 2**31
    if is_few and not jax.typeof(indices).sharding.mesh.explicit_axes:
        bins = indexing.mode.write.bins(indices, n, jnp).reshape(*indices.shape[:rank], m)
        repeated = jnp.triu(bins[..., :, None] == bins[..., None, :], 1).any(-1)
        return ((bins < n) & ~repeated).reshape(indices.shape)
    positions = lookup.positions()
    empty = jnp.zeros((*indices.shape[:rank], n), positions.dtype)
    flat = Lookup(indices, Indexing(rank, indexing.mode, rank))
    return gather(scatter(Op.SET, empty, positions, flat), flat) == positions
