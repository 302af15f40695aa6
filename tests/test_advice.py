"""Errors say what to do instead. Each case makes the error, follows its advice, and checks that."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

import jaxext
from jaxext import at

DENSE = np.array([[0, -1.0, 0], [5, 0, 0], [0, 2, 4]])
V, IDX = np.array([1.0, 2, 4]), np.array([2, 0, 2])
# Out of order, and with duplicates.
A = jaxext.sparse_matrix(([4.0, 2, 5, -3, 2], ([2, 0, 1, 0, 2], [2, 1, 0, 1, 1])), (3, 3))
TERMS = jaxext.sparse_terms([A, A.T])
H, CSC = TERMS([1.0, 0.0]), scipy.sparse.csc_array(DENSE[:2])
SPLIT = A.split_rows(
    jax.NamedSharding(jax.make_mesh((1,), ("d",), (jax.sharding.AxisType.Auto,)), jax.P("d"))
)
MASKED, KEYS = np.ma.masked_array([1, 0, 2], [0, 1, 0]), jax.random.split(jax.random.key(0), 3)


def tangent_of(a):
    """As a solver's `custom_jvp` gets it. It equals the matrix."""
    return jax.tree.map(
        lambda x: x if x.dtype.kind == "f" else np.zeros(x.shape, jax.dtypes.float0), a
    )


def each_element(function):
    b = A.sum_duplicates()
    return b.with_data(function(b.data)).todense()


def traced(function, *arguments):
    return lambda: jax.jit(function)(*arguments)


T = tangent_of(A)
# What fails, the advice in its error, that advice followed, and what was meant.
CASES = [
    (lambda: A**2, "a @ a for the matrix's square", lambda: (A @ A).todense(), DENSE @ DENSE),
    (lambda: A**2, "sum_duplicates.*with_data", lambda: each_element(lambda x: x**2), DENSE**2),
    (lambda: abs(A), "sum_duplicates.*with_data", lambda: each_element(abs), abs(DENSE)),
    (lambda: 2**A, r"Use \.todense", lambda: 2 ** A.todense(), 2**DENSE),
    (lambda: A < 1, r"Use \.todense", lambda: A.todense() < 1, DENSE < 1),
    (lambda: A + 1, r"use \.todense", lambda: A.todense() + 1, DENSE + 1),
    (lambda: A * V, r"use \.multiply", lambda: A.multiply(V).todense(), DENSE * V),
    (
        lambda: A - CSC,
        "jaxext.sparse_matrix",
        lambda: (A - jaxext.sparse_matrix(A.to_scipy())).todense(),
        0 * DENSE,
    ),
    (lambda: H**2, r"Use \.todense\(\)\.$", lambda: H.todense() ** 2, DENSE**2),
    (lambda: H[0], r"Use \.todense\(\)\.$", lambda: H.todense()[0], DENSE[0]),
    (lambda: abs(SPLIT), "todense.*before split_rows", lambda: abs(A.todense()), abs(DENSE)),
    (lambda: H + H, "add the coefficients", lambda: TERMS([2.0, 0.0]) @ V, 2 * DENSE @ V),
    (
        lambda: H - H.T,
        "multiply_add",
        lambda: H.multiply_add(V, H.T @ V, 1, -1),
        (DENSE - DENSE.T) @ V,
    ),
    (
        lambda: H.astype("f4"),
        "Cast the matrices and the coefficients",
        lambda: jaxext.sparse_terms([A.astype("f4")])(np.ones(1, "f4")).dtype == "f4",
        True,
    ),
    (lambda: TERMS @ V, r"terms\(c\) @ x", lambda: TERMS([1, 0]) @ V, DENSE @ V),
    (
        lambda: TERMS(np.eye(2)),
        "jax.vmap",
        lambda: jax.vmap(lambda c: TERMS(c) @ V)(np.eye(2)),
        [DENSE @ V, V @ DENSE],
    ),
    (
        lambda: jaxext.sparse_terms(A),
        r"sparse_terms\(\[a\]\)",
        lambda: jaxext.sparse_terms([A])([1]) @ V,
        DENSE @ V,
    ),
    (lambda: T @ V, r"a.with_data\(t\)", lambda: A.with_data(T) @ V, DENSE @ V),
    (lambda: V @ T, r"a.with_data\(t\)", lambda: V @ A.with_data(T), V @ DENSE),
    (lambda: 2 * T, r"a.with_data\(t\)", lambda: 2 * A.with_data(T) @ V, 2 * DENSE @ V),
    (lambda: A - T, r"a.with_data\(t\)", lambda: (A - A.with_data(T)) @ V, 0 * V),
    (lambda: A @ T, r"a.with_data\(t\)", lambda: A @ A.with_data(T) @ V, DENSE @ DENSE @ V),
    (lambda: T.T.todense(), r"a.with_data\(t\)", lambda: A.T.with_data(T.T).todense(), DENSE.T),
    (
        lambda: T.data,
        "jax.grad",
        lambda: jax.grad(lambda data: (A.with_data(data) @ V).sum())(A.data),
        V[A.cols],
    ),
    (
        lambda: tangent_of(SPLIT) @ V,
        r"a.with_data\(t.data\)",
        lambda: SPLIT.with_data(tangent_of(SPLIT).data) @ V,
        DENSE @ V,
    ),
    (
        lambda: tangent_of(H) @ V,
        r"terms\(c\) inside",
        lambda: jax.grad(lambda c: V @ TERMS(c) @ V)(np.ones(2)),
        [V @ DENSE @ V] * 2,
    ),
    (
        traced(lambda a: a @ a, A),
        "trace only their data",
        traced(lambda x: (A.with_data(x) @ A).todense(), A.data),
        DENSE @ DENSE,
    ),
    (
        traced(lambda a: a @ a, A),
        r"a @ \(b @ x\)",
        traced(lambda a: a @ (a @ V), A),
        DENSE @ DENSE @ V,
    ),
    (
        traced(jaxext.sparse_matrix, DENSE),
        "trace its data",
        traced(lambda x: jaxext.sparse_matrix(DENSE).with_data(x) @ V, DENSE[DENSE != 0]),
        DENSE @ V,
    ),
    (
        lambda: A.astype("f2").to_scipy(),
        r"astype\('float32'\)",
        lambda: A.astype("f2").astype("float32").to_scipy() @ V,
        DENSE @ V,
    ),
    (
        lambda: jaxext.sparse_matrix((CSC.data, CSC.indices, CSC.indptr), (2, 3)),
        "swap the shape and take .T",
        lambda: jaxext.sparse_matrix((CSC.data, CSC.indices, CSC.indptr), (3, 2)).T @ V,
        DENSE[:2] @ V,
    ),
    (
        lambda: jaxext.sparse_matrix((V, (IDX, IDX)), (2, 2)),
        "padded=True",
        lambda: jaxext.sparse_matrix((V, (IDX, IDX)), (2, 2), padded=True).diagonal(),
        [2, 0],
    ),
    (
        lambda: jaxext.take(A, IDX, 0),
        r"its \.todense",
        lambda: jaxext.take(A.todense(), IDX, 0),
        DENSE[IDX],
    ),
    (
        lambda: jaxext.take(V, MASKED),
        r"\.compressed",
        lambda: jaxext.take(V, MASKED.compressed()),
        [2, 4],
    ),
    (lambda: jaxext.max(MASKED), r"\.filled", lambda: jaxext.max(MASKED.filled(0)), 2),
    (
        lambda: jaxext.take(V, V - 1),
        r"astype\(int\)",
        lambda: jaxext.take(V, (V - 1).astype(int), mode="clip"),
        [1, 2, 4],
    ),
    (
        lambda: jaxext.take(KEYS, IDX),
        "key_data",
        lambda: jaxext.take(jax.random.key_data(KEYS), IDX, 0),
        jax.random.key_data(KEYS[IDX]),
    ),
    (
        traced(lambda fill: jaxext.take(V, IDX + 1, fill_value=fill), 7.0),
        "jnp.where",
        lambda: jnp.where(IDX + 1 < 3, jaxext.take(V, IDX + 1), 7.0),
        [7, 2, 7],
    ),
    (
        lambda: jaxext.segment_sum(V > 1, IDX),
        "Cast them to count",
        lambda: jaxext.segment_sum((V > 0).astype(int), IDX),
        [1, 0, 2],
    ),
    (
        lambda: jaxext.segment_sum(V > 1, IDX),
        "max for `or`",
        lambda: jaxext.segment_max(V > 2, IDX),
        [False, False, True],
    ),
    (
        lambda: jaxext.segment_prod(V > 1, IDX),
        "min for `and`",
        lambda: jaxext.segment_min(V > 1, IDX),
        [True, True, False],
    ),
    (
        lambda: at(V)[IDX].apply(jnp.square),
        r"picked.set\(function\(picked.get",
        lambda: (picked := at(V)[IDX]).set(jnp.square(picked.get())),
        [1, 2, 16],
    ),
    (
        lambda: at(V)[jax.ds(2, 2)].get(mode="wrap"),
        r"start \+ arange",
        lambda: at(V)[2 + np.arange(2)].get(mode="wrap"),
        [4, 1],
    ),
    (
        traced(lambda n: at(V)[:n].get(), 2),
        "jaxext.prefix",
        traced(lambda n: jaxext.prefix(V, n), 2),
        [1, 2, 0],
    ),
    (
        traced(lambda n: jaxext.window(V, 1, n), 1),
        "length=",
        traced(lambda n: jaxext.window(V, 1, 2, length=n), 1),
        [2, 0],
    ),
    (
        lambda: jaxext.prefix(V, IDX),
        "jax.vmap",
        lambda: jax.vmap(jaxext.prefix, (None, 0))(V, IDX).sum(1),
        [3, 0, 3],
    ),
    (
        lambda: jaxext.patches(V, IDX, [1]),
        r"starts\[..., None\]",
        lambda: jaxext.patches(V, IDX[..., None], [1])[:, 0],
        V[IDX],
    ),
    (
        lambda: jaxext.interpolate(V, [[0.25]], [[1]]),
        "jnp.floor.*fractions in the weights",
        lambda: jaxext.interpolate(V, jnp.floor(jnp.array([[0.25]])).astype(int), [[0.75, 0.25]]),
        [1.25],
    ),
    (
        lambda: jaxext.interpolate(V, [[1]], V[:2]),
        r"use \[weights\]",
        lambda: jaxext.interpolate(V, [[1]], [V[:2]]),
        [10],
    ),
    (
        lambda: jaxext.interpolate(V, [[0]], [1j * V]),
        "blocks of `patches`",
        lambda: jaxext.patches(V, [[0]], 3) @ (1j * V),
        [21j],
    ),
    (
        lambda: jaxext.map_coordinates(DENSE, np.c_[IDX, IDX], 1),
        "positions.T",
        lambda: jaxext.map_coordinates(DENSE, np.c_[IDX, IDX].T, 1),
        [4, 0, 4],
    ),
    (
        lambda: jaxext.map_coordinates(V, [[5]], 1, cval=1j),
        "Cast that to complex",
        lambda: jaxext.map_coordinates(V + 0j, [[5]], 1, cval=1j),
        [1j],
    ),
    (
        lambda: jaxext.deposit(IDX, [[0.5]], 1, 1),
        "Cast to one of",
        lambda: jaxext.deposit(IDX * 1.0, [[0.5]], 1, 1),
        [2.5, 0.5, 2],
    ),
]


@pytest.mark.parametrize(
    ("fails", "advice", "follows", "meant"), CASES, ids=[case[1] for case in CASES]
)
def test_following_the_advice_gives_what_was_meant(fails, advice, follows, meant):
    with pytest.raises((TypeError, ValueError, IndexError, NotImplementedError), match=advice):
        fails()
    np.testing.assert_allclose(follows(), meant)


@pytest.mark.parametrize("rows", [[0, 1, 2], [2, 0, 1]])
def test_a_solver_can_use_the_tangent_that_it_is_given(rows):
    a = jaxext.sparse_matrix((V, (rows, [0, 1, 2])), (3, 3))
    product = jax.custom_jvp(lambda a: a @ V)
    product.defjvp(lambda a, t: (a[0] @ V, a[0].with_data(t[0]) @ V))
    assert jax.grad(lambda data: product(a.with_data(data)).sum())(V).tolist() == V.tolist()
