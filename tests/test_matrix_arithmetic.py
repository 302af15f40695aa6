"""A SparseMatrix behaves as the dense matrix that it stands for."""

import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
from support import assert_bits, assert_close, assert_same, normal, values

import jaxext
from jaxext._tools import reference


def drawn(seed, shape=(5, 7), dtype="complex128", m=30, draw=values):
    """A matrix with duplicates and padding, and its dense form."""
    random = np.random.default_rng(seed)
    rows, cols = (random.integers(-1, n + 1, m) for n in shape)
    data, dense = draw(random, (m,), dtype), np.zeros(np.add(shape, 1), dtype)
    np.add.at(dense, (rows, cols), data)
    return jaxext.sparse_matrix((data, (rows, cols)), shape, padded=True), dense[:-1, :-1]


EXPRESSIONS = {
    "signs": lambda a, b: -a + (+b),
    "scalars": lambda a, b: -1j * a * np.float64(2) / 4 + jnp.asarray(3) * b,
    "NumPy scalars first": lambda a, b: np.float64(2) * a - np.array(3) * b,
    "sum": lambda a, b: sum([a, b, a]),
    "transposes": lambda a, b: a.T - b.T.conj(),
    "astype": lambda a, b: a.astype(np.complex64),
}


@pytest.mark.parametrize("name", EXPRESSIONS)
@pytest.mark.parametrize("m", [0, 30])
def test_expressions(name, m):
    (a, dense_a), (b, dense_b) = drawn(0, m=m), drawn(1, dtype="float32", m=m)
    function = EXPRESSIONS[name]
    expected = np.asarray(function(dense_a, dense_b))
    for found in (function(a, b), jax.jit(function)(a, b), jax.jit(lambda: function(a, b))()):
        assert_same(found.todense(), expected)
        assert_same(found.to_scipy().toarray(), expected)
        assert_same(found.H @ np.ones(len(expected), "f4"), expected.conj().sum(0))


def test_a_sum_has_no_duplicates_and_the_same_bits_under_jit():
    (a, _), (b, _) = drawn(0, draw=normal), drawn(1, draw=normal)
    x = normal(np.random.default_rng(0), (7, 2))
    assert (a + b).nnz == (a.to_scipy() + b.to_scipy()).nnz < a.nnz == 30
    assert_bits(jax.jit(lambda a, b: (a + b) @ x)(a, b), (a + b) @ x)


@pytest.mark.parametrize("dtype", ["complex128", "float32", "int32", "bool"])
@pytest.mark.parametrize("m", [0, 4, 30])
def test_products_of_two_matrices(dtype, m):
    (a, dense_a), (b, dense_b) = drawn(0, dtype=dtype, m=m), drawn(1, (4, 7), dtype)
    for found, expected in [(a @ b.T, dense_a @ dense_b.T), (b.T @ b, dense_b.T @ dense_b)]:
        assert_same(found.todense(), expected)
        assert found.nnz == len(set(zip(found.rows.tolist(), found.cols.tolist(), strict=True)))


@pytest.mark.parametrize(
    ("of_a", "of_b"),
    [("float32", "float32"), ("complex128", "complex128"), ("complex64", "float64"),
     ("float32", "complex64"), ("bfloat16", "bfloat16"), ("float16", "int8")],
)  # fmt: skip
@pytest.mark.parametrize(("shape", "m"), [((40, 9000), 300), ((3, 2), 500), ((700, 5), 900)])
def test_a_product_has_the_same_bits_whether_or_not_its_data_is_traced(of_a, of_b, shape, m):
    (a, _), (b, _) = drawn(0, shape, of_a, m, normal), drawn(1, shape, of_b, m, normal)
    for product in (lambda a, b: a @ b.T, lambda a, b: a.T @ b):
        traced = jax.jit(lambda x, y, f=product: f(a.with_data(x), b.with_data(y)))(a.data, b.data)
        for found, wanted in zip(*map(jax.tree.leaves, (product(a, b), traced)), strict=True):
            assert_bits(found, wanted)


@pytest.mark.parametrize("terms", [63, 64, 4095, 4096, 300000])
def test_a_long_sum_in_a_product_keeps_the_order(terms):
    x, y = normal(np.random.default_rng(0), (2, terms, 1), "float32") * np.float32(1e-20)
    expected = reference.scatter_rows("add", np.zeros((1, 1), "f"), np.zeros(terms, int), x * y)
    assert_bits((jaxext.sparse_matrix(x).T @ jaxext.sparse_matrix(y)).todense(), expected)


def test_a_product_stores_no_terms_or_is_refused():
    x = scipy.sparse.random_array((1500, 400), density=0.8, rng=0, format="csr")
    a = jaxext.sparse_matrix(x)
    tracemalloc.start()
    found, peak = a.T @ a, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50 * (a.nnz + found.nnz)
    assert_close(found.todense(), (x.T @ x).toarray())
    with pytest.raises(ValueError, match="at most 134217728 terms"):
        jax.jit(lambda data: a.T @ a.with_data(data))(a.data)


def test_zero_can_be_added_and_subtracted():
    a, dense = drawn(0)
    assert_same([x.todense() for x in (a - 0, 0 - a, a + 0.0)], [dense, 0 - dense, dense])


def test_gradients_reach_scalars_and_data():
    (a, _), (b, _) = drawn(0), drawn(1)

    def loss(form, c, data):
        p, q = form(a.with_data(data)), form(b)
        return (abs(((c * p - q / c) @ p.T).diagonal()) ** 2).sum()

    gradient = jax.jit(jax.grad(loss, (1, 2)), static_argnums=0)
    data = np.where(a.rows < 5, a.data, np.nan)
    assert_close(gradient(lambda x: x, 2 - 1j, data), gradient(lambda x: x.todense(), 2 - 1j, data))


@pytest.mark.parametrize("dtype", ["complex128", "bool"])
def test_diagonals(dtype):
    a, dense = drawn(0, dtype=dtype)
    for k in (0, 2, -2, 6, 9):
        assert_same((a.diagonal(k), a.T.diagonal(k)), (dense.diagonal(k), dense.T.diagonal(k)))


@pytest.mark.parametrize(
    ("of_a", "of_x"), [("int64", "int64"), ("bool", "int8"), ("uint8", "int32"), ("bool", "bool")]
)
def test_integer_products_are_exact(of_a, of_x):
    a, dense = drawn(0, dtype=of_a)
    a = jaxext.sparse_matrix(a.todense())
    x = np.random.default_rng(0).integers(2**60, size=(7, 3)).astype(of_x)
    assert_same((a @ x, x.T @ a.T), (dense @ x, x.T @ dense.T))
    mesh = jax.make_mesh((jax.device_count(),), ("d",), (jax.sharding.AxisType.Auto,))
    split = a.split_rows(jax.NamedSharding(mesh, jax.P("d")))
    assert_same((split @ x, split.T @ x[:5]), (dense @ x, dense.T @ x[:5]))


def test_unsigned_matrices_are_widened_before_they_are_subtracted():
    a, b = (jaxext.sparse_matrix(np.array([[1]], dtype)) for dtype in ("float32", "uint8"))
    assert (a - 3 * b).todense().item() == -2


def test_scipys_solvers_take_it():
    dense = drawn(0, (30, 30), m=90)[1] + 20 * np.eye(30)
    hermitian, b = dense + dense.conj().T, np.arange(30) + 1j
    a, h, linalg = jaxext.sparse_matrix(dense), jaxext.sparse_matrix(hermitian), scipy.sparse.linalg
    lowest = linalg.eigsh(h, 1, which="SA", v0=b)[0]
    np.testing.assert_allclose(lowest, np.linalg.eigvalsh(hermitian)[:1])
    for solve, matrix in [(linalg.cg, h), (linalg.gmres, a), (linalg.bicg, a)]:
        np.testing.assert_allclose(matrix @ solve(matrix, b, rtol=1e-10)[0], b, atol=1e-6)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: a * a, TypeError, "Use @"),
        (lambda a: a * [1, 2], TypeError, "and a scalar"),
        (lambda a: np.ones(7) * a, TypeError, "and a scalar"),
        (lambda a: a * "2", TypeError, r"other side of \*"),
        (lambda a: a + 1, TypeError, "todense"),
        (lambda a: jnp.ones((5, 7)) - a, TypeError, "todense"),
        (lambda a: a - a.to_scipy(), TypeError, "jaxext.sparse_matrix"),
        (lambda a: a + a.T, ValueError, r"\(5, 7\) and \(7, 5\)"),
        (lambda a: a @ a, ValueError, "do not fit"),
        (jax.jit(lambda a: a @ a.T), TypeError, "depends on their indices"),
        (jax.jit(lambda a: a.to_scipy()), TypeError, "outside jit"),
        (lambda a: a.with_data(np.ones(30, "f2")).to_scipy(), TypeError, "float32"),
        (lambda a: a[0], TypeError, "todense"),
        (list, TypeError, "todense"),
        (np.asarray, TypeError, "todense"),
    ],
)
def test_anything_else_says_what_would_work(call, error, message):
    with pytest.raises(error, match=message):
        call(drawn(0)[0])
