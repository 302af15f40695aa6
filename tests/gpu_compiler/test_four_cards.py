"""The table of communication in docs/integration.md, as XLA compiles it for four H100s."""

import jax
import numpy as np
import pytest
from gpu_model.h100 import mesh
from jax.sharding import AxisType
from jax.sharding import PartitionSpec as P
from program import Program
from support import collectives_in

import jaxext

X, IDX, U = np.ones((4, 64, 8), complex), np.zeros(4096, np.int32), np.ones((4, 4096, 8), complex)


def take(x, i, u):
    return jaxext.take(x, i, 1)


def add(x, i, u):
    return jaxext.scatter_add(x, i, u, 1)


def pull_back(x, i, u):
    return jax.vjp(lambda x: take(x, i, u), x)[1](u)[0]


def put(x, i, u):
    return jaxext.at(x)[:, i].set(u)


def greatest(x, i, u):
    return jaxext.max(u, 1)


OUTER, INNER = (P("d"), P(), P("d")), (P(None, None, "d"), P(), P(None, None, "d"))
INDICES, BINS = (P(), P("d"), P(None, "d")), (P(None, "d"), P(), P())
TABLE = [
    *((function, specs, []) for function in (take, add, pull_back) for specs in (OUTER, INNER)),
    (take, INDICES, []),
    (add, INDICES, ["all-reduce"]),
    (pull_back, INDICES, ["all-reduce"]),
    (put, INDICES, ["all-gather", "all-gather"]),
    (greatest, INDICES, ["all-reduce"]),
    (take, BINS, ["all-reduce"]),
    (add, BINS, []),
    (put, BINS, []),
]


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit], ids=str)
@pytest.mark.parametrize(("function", "specs", "collectives"), TABLE)
def test_communication(function, specs, collectives, kind):
    program = Program(function, X, IDX, U, on=mesh(4, kind), specs=specs)
    assert program.calls and program.hazards() == []
    # XLA may combine collectives of one kind.
    assert collectives_in(program.text) in (collectives, collectives[:1])


def test_a_shard_is_updated_in_place():
    def function(x, i, u):
        return add(x.at[:, :32].set(jaxext.take(x[:, :32], i[:32], 1)), i, u)

    program = Program(function, X, IDX, U, on=mesh(4), specs=OUTER, donate=0)
    assert len(program.calls) == 2 and program.hazards() == []
    assert program.copies_of((1, 64, 8)) == [] and collectives_in(program.text) == []


@pytest.mark.parametrize(
    ("specs", "collectives"),
    [((P(), P(), P(None, "d")), []), ((P("d"), P("d"), P()), ["all-reduce"])],
)
def test_products(specs, collectives):
    def function(w, i, x):
        return jaxext.sparse_matmul(w, i, i + 1, x, 64)

    program = Program(function, U[0, :, 0], IDX, X[0], on=mesh(4), specs=specs)
    assert program.hazards() == [] and collectives_in(program.text) == collectives


def test_sharded_points_take_one_all_reduce():
    def function(grid, starts, values):
        return jaxext.spread(grid, starts[:, None], [values.real], values)

    program = Program(function, X[0], IDX, U[0], on=mesh(4), specs=(P(), P("d"), P("d")))
    assert program.hazards() == [] and collectives_in(program.text) == ["all-reduce"]
