"""JVP and transpose rules. Gather and scatter-add transpose into each other, with no conjugation.

Every rule is written in terms of the primitives, which gives derivatives of every order.
"""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxext import _compat
from jaxext._compat import Zero, is_undefined_primal
from jaxext._primitives.bind import bin_sum, bin_sum_p, gather, gather_p, pin, scatter, scatter_p
from jaxext._primitives.indexing import Indexing, Op

Arrays = Sequence[Any]
Pair = tuple[Any, Any]


def _sharded_as(x: jax.Array, aval: _compat.Aval) -> jax.Array:
    if not aval.sharding.mesh.explicit_axes or jax.typeof(x).sharding.spec == aval.sharding.spec:
        return x
    return jax.sharding.reshard(x, aval.sharding)


def _pair(primal: jax.Array, tangent: jax.Array | None) -> Pair:
    if tangent is None or not jnp.issubdtype(primal.dtype, jnp.inexact):
        return primal, _compat.zero_tangent(primal)
    return primal, _sharded_as(tangent, jax.typeof(primal))


def _cotangents(inputs: Arrays, cotangent: Any, *rules: Any) -> list[Any]:
    """Calls the rule of each linear input, unless the cotangent is a symbolic zero."""
    found: list[Any] = [None] * len(inputs)
    for i, rule in enumerate(rules):
        if is_undefined_primal(inputs[i]):
            aval = inputs[i].aval
            found[i] = Zero(aval) if type(cotangent) is Zero else _sharded_as(rule(), aval)
    return found


def _only(mask: jax.Array, x: jax.Array) -> jax.Array:
    return jnp.where(mask, x, np.zeros((), x.dtype))


def _gather_jvp(primals: Arrays, tangents: Arrays, *, indexing: Indexing, fill: bytes) -> Pair:
    operand, *index = primals
    tangent = None if type(tangents[0]) is Zero else gather(tangents[0], index, indexing)
    return _pair(gather(operand, index, indexing, fill), tangent)


def _gather_transpose(cotangent: Any, *inputs: Any, indexing: Indexing, fill: bytes) -> list[Any]:
    operand, *index = inputs
    n = indexing.n_of(operand.aval.shape)
    return _cotangents(inputs, cotangent, lambda: bin_sum(cotangent, index, indexing, n))


def _bin_sum_jvp(primals: Arrays, tangents: Arrays, *, indexing: Indexing, n: Any) -> Pair:
    updates, *index = primals
    tangent = None if type(tangents[0]) is Zero else bin_sum(tangents[0], index, indexing, n)
    return _pair(bin_sum(updates, index, indexing, n), tangent)


def _bin_sum_transpose(cotangent: Any, *inputs: Any, indexing: Indexing, n: Any) -> list[Any]:
    return _cotangents(inputs, cotangent, lambda: gather(cotangent, inputs[1:], indexing))


def _scatter_jvp(primals: Arrays, tangents: Arrays, *, indexing: Indexing, op: Op) -> Pair:
    operand, updates, *index = primals
    d_operand, d_updates = (None if type(t) is Zero else t for t in tangents[:2])
    if d_operand is None and d_updates is None:
        return _pair(scatter(op, operand, updates, index, indexing), None)
    if op in (Op.MIN, Op.MAX):
        return _extreme_jvp(op, pin(operand), pin(updates), d_operand, d_updates, index, indexing)
    result = scatter(op, operand, updates, index, indexing)
    if op == Op.ADD:
        return _pair(result, _add(d_operand, d_updates, index, indexing, result))
    dense = [_compat.instantiate_zeros(tangent) for tangent in tangents[:2]]
    return _pair(result, scatter(Op.SET, dense[0], dense[1], index, indexing))


def _add(operand: Any, updates: Any, index: Arrays, indexing: Indexing, like: jax.Array) -> Any:
    """A scatter-add in which None stands for zeros."""
    if updates is None:
        return operand
    if operand is None:
        return bin_sum(updates, index, indexing, indexing.n_of(like.shape))
    return scatter(Op.ADD, operand, updates, index, indexing)


def _extreme_jvp(
    op: Op,
    operand: jax.Array,
    updates: jax.Array,
    d_operand: Any,
    d_updates: Any,
    index: Arrays,
    indexing: Indexing,
) -> Pair:
    """The terms that equal a bin's result share its derivative equally, as in JAX."""
    result = scatter(op, operand, updates, index, indexing)

    def wins(x: jax.Array, best: jax.Array) -> jax.Array:
        return (_sharded_as(best, jax.typeof(x)) == x) | jnp.isnan(x)

    operand_wins = wins(operand, result)
    updates_win = wins(updates, gather(lax.stop_gradient(result), index, indexing.as_written()))
    ties = scatter(
        Op.ADD, operand_wins.astype(np.int32), updates_win.astype(np.int32), index, indexing
    )
    # Half precision can hold neither a large count nor the sum of that many tangents.
    wide = np.float32 if result.dtype.itemsize < 4 else result.dtype
    total = _add(
        None if d_operand is None else _only(operand_wins, d_operand.astype(wide)),
        None if d_updates is None else _only(updates_win, d_updates.astype(wide)),
        index,
        indexing.as_written(),
        result,
    )
    return _pair(result, (total / jnp.maximum(ties, 1).astype(wide)).astype(result.dtype))


def _scatter_transpose(cotangent: Any, *inputs: Any, indexing: Indexing, op: Op) -> list[Any]:
    _, updates, *index = inputs
    if op == Op.ADD:
        return _cotangents(
            inputs, cotangent, lambda: cotangent, lambda: gather(cotangent, index, indexing)
        )
    if op != Op.SET:
        raise TypeError(f"a scatter of the {op.name.lower()} is not linear, so has no transpose")
    shape = updates.aval.shape if is_undefined_primal(updates) else updates.shape

    def of_operand() -> jax.Array:
        return scatter(Op.SET, cotangent, jnp.zeros(shape, cotangent.dtype), index, indexing)

    def of_updates() -> jax.Array:
        kept = _is_last(index[0], indexing, math.prod(indexing.n_of(cotangent.shape)))
        axes = [*range(indexing.batch_rank), *range(indexing.axis, indexing.inner_axis(kept.ndim))]
        kept = lax.expand_dims(kept, [axis for axis in range(len(shape)) if axis not in axes])
        return _only(kept, gather(cotangent, index, indexing.as_written()))

    return _cotangents(inputs, cotangent, of_operand, of_updates)


def _is_last(indices: jax.Array, indexing: Indexing, n: int) -> jax.Array:
    """Whether each index is the last to name its bin. Bins hold positions counted from 1."""
    rank = indexing.batch_rank
    flat = Indexing(rank, indexing.as_written().mode, rank)
    positions = jnp.ones(indices.shape, int)
    stride = 1
    for axis in reversed(range(rank, indices.ndim)):
        positions += lax.broadcasted_iota(positions.dtype, indices.shape, axis) * stride
        stride *= indices.shape[axis]
    empty = jnp.zeros((*indices.shape[:rank], n), positions.dtype)
    return gather(scatter(Op.SET, empty, positions, [indices], flat), [indices], flat) == positions


def register() -> None:
    _compat.jvp_rules.update(
        {gather_p: _gather_jvp, scatter_p: _scatter_jvp, bin_sum_p: _bin_sum_jvp}
    )
    _compat.transpose_rules.update(
        {gather_p: _gather_transpose, scatter_p: _scatter_transpose, bin_sum_p: _bin_sum_transpose}
    )
