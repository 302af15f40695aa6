"""Products on four CPU devices."""

import jax
import numpy as np
import pytest
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P
from support import assert_bits, assert_close, assert_same, collectives_in, normal, values
from test_sharding import KINDS, mesh_of, run

import jaxext

random = np.random.default_rng(0)
ROWS, COLS = random.integers(-1, 9, (2, 800))
W, X = values(random, (800,)), values(random, (8, 12), "complex128")


def product(w, rows, cols, x):
    return jaxext.sparse_matmul(w, rows, cols, x, 8)


def gradient_of_x(w, rows, cols, x):
    return jax.vjp(lambda x: product(w, rows, cols, x), x)[1](product(w, rows, cols, x))[0]


def dot(w, rows, cols, x):
    return jaxext.sampled_dot(x, rows, x, cols)


COLUMNS, ENTRIES = (P(), P(), P(), P(None, "d")), (P("d"), P("d"), P("d"), P())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("function", "specs", "collectives"),
    [
        (product, COLUMNS, []),
        (gradient_of_x, COLUMNS, []),
        (dot, COLUMNS, ["all-reduce"]),
        (product, ENTRIES, ["all-reduce"]),
        (gradient_of_x, ENTRIES, ["all-reduce"] * 2),
        (dot, ENTRIES, []),
        (product, (P(), P(), P(), P("d")), ["all-gather"]),
    ],
)
def test_communication(function, specs, collectives, kind):
    found, taken = run(function, mesh_of(kind), (W, ROWS, COLS, X), specs)
    assert_same(np.asarray(found), np.asarray(function(W, ROWS, COLS, X)))
    assert taken == collectives


def test_sharded_rows_of_the_result_have_the_bits_of_one_device():
    w, mesh = normal(random, (800,)), mesh_of("automatic")

    def function(*arrays):
        return jax.lax.with_sharding_constraint(product(*arrays), P("d"))

    found, taken = run(function, mesh, (w, ROWS, COLS, X), [P()] * 4)
    assert_bits(found, product(w, ROWS, COLS, X))
    assert taken == []


def test_inside_shard_map():
    function = jax.shard_map(
        lambda *arrays: jax.lax.psum(product(*arrays), "d"), in_specs=ENTRIES, out_specs=P()
    )
    found, taken = run(function, mesh_of("explicit"), (W, ROWS, COLS, X), ENTRIES)
    assert_same(np.asarray(found), np.asarray(product(W, ROWS, COLS, X)))
    assert taken == ["all-reduce"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("height", [8, 7, 2])
def test_a_matrix_split_by_rows(height, kind):
    whole = jaxext.sparse_matrix((normal(random, (800,)), (ROWS, COLS)), (height, 8), padded=True)
    split = whole.split_rows(NamedSharding(mesh_of(kind), P("d")))
    for leaf in jax.tree.leaves(split):
        assert leaf.addressable_data(0).shape[0] == 1 and leaf.shape[1] < 300
    y = split @ X
    assert_bits(y, whole @ X)
    assert_close(split.T.conj() @ y, whole.T.conj() @ np.asarray(y))
    with jax.set_mesh(mesh_of(kind)):
        gradient = jax.grad(lambda data: (split.with_data(data) @ X).real.sum())(split.data)
    expected = jax.grad(lambda data: (whole.with_data(data) @ X).real.sum())(whole.data)
    assert_close(np.asarray(gradient).sum(), np.asarray(expected).sum())
    if height == 8:
        assert y.addressable_data(0).shape == (2, 12)
        for function, x, collectives in [
            (lambda a, x: a @ x, X, []),
            (lambda a, x: a @ x, y, ["all-gather"]),
            (lambda a, x: a.T @ x, y, ["all-reduce"]),
        ]:
            assert (
                collectives_in(jax.jit(function).lower(split, x).compile().as_text()) == collectives
            )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("form", ["matrix", "terms"])
def test_multiply_add_keeps_the_rows_of_y_apart(form, kind):
    dense = normal(random, (2, 8, 8))
    a = jaxext.sparse_matrix(dense[0]) if form == "matrix" else jaxext.sparse_terms(dense)([2, 1j])

    def function(x, y):
        return a.multiply_add(x, y, 0.3, 0.7j)

    found, taken = run(function, mesh_of(kind), (X, X[::-1]), [P(), P("d")])
    assert_bits(found, function(X, X[::-1]))
    assert (taken, found.sharding.shard_shape(X.shape)) == ([], (2, 12))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("transposes", [False, True])
def test_each_device_has_more_rows_than_the_matrix_has_entries(kind, transposes):
    dense = np.zeros((40, 40))
    dense[[39, 3, 21, 21, 12], [0, 38, 11, 25, 12]] = normal(random, (5,))
    a, x = jaxext.sparse_matrix(dense), normal(random, (40, 3))
    a, dense = (a.T, dense.T) if transposes else (a, dense)
    split = NamedSharding(mesh_of(kind), P("d"))
    assert_close(jax.jit(lambda x: a @ x, out_shardings=split)(x), dense @ x)
    found, _ = run(lambda x, y: a @ x + y, mesh_of(kind), (x, x), [P(), P("d")])
    assert_close(found, dense @ x + x)


@pytest.mark.parametrize("rows", [8, 7])
def test_a_split_matrix_has_multiply_add(rows):
    a = jaxext.sparse_matrix(values(random, (rows, 8)))
    split = a.split_rows(NamedSharding(mesh_of("automatic"), P("d")))
    for whole, parts, x, y in [(a, split, X, X[:rows]), (a.T, split.T, X[:rows], X)]:
        assert_bits(parts.multiply_add(x, y, 0.3, 0.7j), whole.multiply_add(x, y, 0.3, 0.7j))
