"""Products in unchanged code. Fusing one must keep the bits of its gather, multiply and scatter."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import sparse
from support import (
    assert_bits,
    assert_same,
    calls_in,
    compiled,
    hostile_indices,
    lowered,
    normal,
    values,
)

import jaxext

random = np.random.default_rng(0)
M = 900
ROWS, COLS = (hostile_indices(random, M, n) for n in (4, 6))


@pytest.fixture(scope="module", autouse=True)
def enabled():
    with jaxext.enabled():
        yield


def plain(function):
    return lambda w, x, rows, cols: function(w, x, rows, cols, lambda x: x.at)


def summed(at, terms, rows, **options):
    return at(jnp.zeros((4, *terms.shape[1:]), terms.dtype))[rows].add(terms, **options)


FUSED = {
    "vector": lambda w, x, r, c, at: summed(at, w[:, 0] * at(x[:, 0, 0])[c].get(), r),
    "rows": lambda w, x, r, c, at: summed(at, at(x)[c].get() * w[:, 0, None, None], r),
    "heads": lambda w, x, r, c, at: summed(at, w[..., None] * at(x)[c].get(), r, mode="clip"),
    "elementwise": lambda w, x, r, c, at: summed(at, w * at(x[..., 0])[c].get(), r),
    "scalar": lambda w, x, r, c, at: summed(at, 2 * at(x)[c].get(), r),
    "no weights": lambda w, x, r, c, at: summed(at, at(x)[c].get(), r, wrap_negative_indices=False),
    "einsum": lambda w, x, r, c, at: summed(
        at, jnp.einsum("e,ed->ed", w[:, 0], at(x[:, 0])[c].get()), r
    ),
    "zero fill": lambda w, x, r, c, at: summed(
        at, w * at(x[..., 0])[c].get(mode="fill", fill_value=0), r
    ),
}


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("name", FUSED)
def test_a_product_by_hand_and_its_gradient_are_fused_with_the_same_bits(name, dtype):
    # Powers of two multiply exactly, so it does not matter whether XLA would contract.
    w, x = random.choice([0.5, -2, 4], (M, 2)).astype("float32"), normal(random, (6, 2, 3), dtype)
    w = w.astype(x.real.dtype)

    def with_gradient(at):
        def function(w, x, rows, cols):
            y, pullback = jax.vjp(lambda x: FUSED[name](w, x, rows, cols, at), x)
            return y, pullback(y)[0]

        return jax.jit(function)

    fused, arguments = with_gradient(lambda x: x.at), (w, x, ROWS, COLS)
    entries = [
        e
        for e in jaxext.explain(fused, *arguments)
        if e.runner == "jaxext" or e.operation == "gather"
    ]
    assert [(e.operation, e.reason[:5]) for e in entries] == [("sparse_matmul", "fused")] * 2
    for got, wanted in zip(fused(*arguments), with_gradient(jaxext.at)(*arguments), strict=True):
        assert_bits(got, wanted)


def segment_sum(terms, rows):
    return jax.ops.segment_sum(terms, rows, 4)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x, r, c: x[:4].at[r].add(2 * x[c]), "does not start from zeros"),
        (lambda x, r, c: segment_sum(2 * jnp.take(x, c, 0), r), "as jnp.take does"),
        (lambda x, r, c: segment_sum(2 * x.at[c].get(mode="fill"), r), "other than zero"),
        (lambda x, r, c: segment_sum(x[0] * x[c], r), "weights would be copied"),
        (lambda x, r, c: segment_sum(x[0, 0] * x[c] * 2, r), "end in a `multiply`"),
        (lambda x, r, c: segment_sum(-(x[0, 0] * x[c]), r), "end in a `negate`"),
        (lambda x, r, c: segment_sum(x[c] / x[0, 0], r), "end in a `divide`"),
        (lambda x, r, c: segment_sum(x[c, c], r), "whole rows"),
        (lambda x, r, c: segment_sum(2 * x.astype("bfloat16")[c], r), "in bfloat16"),
    ],
)
def test_explain_says_why_not(function, reason):
    last = jaxext.explain(function, np.ones((6, 3)), ROWS, COLS)[-1]
    assert last.operation == "scatter-add" and "not fused" in last.reason and reason in last.reason


def test_a_gather_in_a_jitted_helper_is_fused_whatever_its_name():
    @jax.jit
    def uptake(x, c):
        return x[c]

    def product(w, x, rows, cols):
        return segment_sum(w[:, None] * uptake(x, cols), rows)

    w, x = values(random, (M,)), values(random, (6, 3))
    (entry,) = jaxext.explain(product, w, x, ROWS, COLS)
    assert (entry.operation, entry.runner) == ("sparse_matmul", "jaxext")
    expected = jaxext.segment_sum(w[:, None] * jaxext.at(x)[COLS].get(), ROWS, 4)
    assert_bits(jax.jit(product)(w, x, ROWS, COLS), expected)


DENSE = values(random, (7, 5)) * (random.random((7, 5)) < 0.6)
PRODUCTS = {
    "vector": lambda a, x: a @ x[:5, 0],
    "columns": lambda a, x: a @ x[:5],
    "from the left": lambda a, x: x.T @ a,
    "gradient": lambda a, x: jax.vjp(lambda x: a @ x, x[:5])[1](x)[0],
    "vmap": lambda a, x: jax.vmap(lambda x: a @ x, 1)(x[:5]),
    "vmap of the data": lambda a, x: jax.vmap(lambda k: (a * k) @ x[:5])(jnp.arange(3.0)),
}


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize(
    ("kind", "name"),
    [
        *(("BCOO", name) for name in PRODUCTS),
        *(("BCSR", name) for name in ("vector", "columns", "gradient")),
    ],
)
def test_jaxs_sparse_arrays(kind, name, dtype):
    a, x = getattr(sparse, kind).fromdense(DENSE, nse=30), values(random, (7, 3), dtype)
    assert_same(jax.jit(PRODUCTS[name])(a, x), np.asarray(PRODUCTS[name](jnp.asarray(DENSE), x)))
    assert "sparse_matmul" in calls_in(compiled(PRODUCTS[name], a, x))


def test_a_bcsr_with_more_rows_than_entries():
    dense = np.zeros((3000, 7))
    dense[::10, 2] = normal(random, (300,))
    a, x = sparse.BCSR.fromdense(dense), values(random, (7, 30))
    with jaxext.enabled():
        assert_same(jax.jit(lambda a, x: a @ x)(a, x), dense @ x)
        assert "sparse_matmul" in calls_in(compiled(lambda a, x: a @ x, a, x))


def test_the_indices_are_read_where_they_lie():
    pairs, w, x = np.zeros((10**5, 2), np.int32), np.ones(10**5), np.ones((9, 4), complex)
    programs = [
        (lambda w, pairs, x: sparse.BCOO((w, pairs), shape=(9, 9)) @ x, pairs),
        (lambda w, i, x: jnp.zeros_like(x).at[i].add(w[:, None] * x[i]), pairs[:, 0]),
    ]
    for function, indices in programs:
        text = compiled(function, w, indices, x)
        assert calls_in(text) == ["sparse_matmul"] and " fusion(" not in text


IDS = np.arange(128, dtype=np.int32)
FEW = sparse.BCOO((np.ones(128, np.float32), np.c_[IDS * 7, IDS % 16]), shape=(50000, 16))


@pytest.mark.parametrize(
    "function",
    [
        lambda q, c: jax.ops.segment_sum((q * 0.1)[c], c % 16, 16),
        lambda q, c: jax.ops.segment_sum(q.reshape(64, -1).T[c], c % 16, 16),
        lambda q, c: q.reshape(64, -1) @ FEW,
        lambda q, c: FEW.T @ jnp.sin(q),
    ],
)
def test_a_large_table_is_not_computed_for_a_few_of_its_rows(function):
    table = jax.ShapeDtypeStruct((50000, 64), np.float32)

    def temporaries():
        return jax.jit(function).lower(table, IDS).compile().memory_analysis().temp_size_in_bytes

    by_jax = temporaries()
    with jaxext.enabled():
        assert temporaries() < by_jax + 10**6


def test_a_large_table_that_is_an_argument_is_read_where_it_lies():
    with jaxext.enabled():
        module = lowered(
            lambda q, c: jax.ops.segment_sum(q[c], c % 16, 16), np.ones((50000, 8)), IDS
        )
    assert calls_in(module) == ["sparse_matmul"]


@pytest.mark.parametrize("kind", ["BCOO", "BCSR"])
def test_a_sparse_array_with_a_dense_axis_is_left_to_jax(kind):
    dense, x = np.stack([DENSE, 2 * DENSE], -1), values(random, (5, 3))
    a, numbers = getattr(sparse, kind).fromdense(dense, n_dense=1), (([1], [0]), ([], []))
    product = getattr(sparse, f"{kind.lower()}_dot_general")
    assert_same(product(a, x, dimension_numbers=numbers), np.einsum("ijk,jl->ikl", dense, x))
