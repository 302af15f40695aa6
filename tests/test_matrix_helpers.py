"""`kron`, sums, traces and elementwise products of matrices, and SciPy's solvers on them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from scipy.sparse.linalg import aslinearoperator, expm_multiply, lobpcg
from support import assert_bits, normal, values

import jaxext
from jaxext._matrices import codes


def drawn(seed, shape, dtype="complex128", count=30):
    """Ours, with duplicates and NaN in its padding, and the same as an array."""
    random = np.random.default_rng(seed)
    rows, cols = (random.integers(-1, n, count) for n in shape)
    data, is_entry = values(random, (count,), dtype), (rows >= 0) & (cols >= 0)
    dense = np.zeros(shape, dtype)
    np.add.at(dense, (rows[is_entry], cols[is_entry]), data[is_entry])
    data = np.where(is_entry, data, np.nan) if dense.dtype.kind in "fc" else data
    return jaxext.sparse_matrix((data, (rows, cols)), shape, padded=True), dense


@pytest.mark.parametrize("dtype", ["complex128", "float32", "int32"])
@pytest.mark.parametrize("call", [lambda f, *a: f(*a), lambda f, *a: jax.jit(f)(*a)])
def test_against_numpy(dtype, call):
    (a, x), (b, y) = drawn(0, (4, 5), dtype), drawn(1, (3, 2), "float32")
    np.testing.assert_array_equal(call(jaxext.kron, a, b.T).todense(), np.kron(x, y.T))
    for axis in (None, 0, 1, -1):
        np.testing.assert_array_equal(call(lambda a, axis=axis: a.T.sum(axis), a), x.T.sum(axis))
    for k in (0, 1, -2, 9):
        np.testing.assert_array_equal(call(lambda a, k=k: a.trace(k), a), x.trace(k))
    for shape in [(), (5,), (4, 1), (1, 5), (4, 5)]:
        factors = values(np.random.default_rng(2), shape, "float32")
        scaled = call(lambda a, factors: a.multiply(factors), a, factors)
        np.testing.assert_array_equal(scaled.todense(), x * factors)


def test_the_product_by_element_of_two_matrices():
    (a, x), (b, y) = drawn(0, (4, 5)), drawn(1, (5, 4), "float64", 9)
    for other in (b.T, scipy.sparse.csr_array(y.T)):
        np.testing.assert_array_equal(a.multiply(other).todense(), x * y.T)
    slope = jax.jit(jax.grad(lambda data: a.multiply(b.with_data(data).T).sum().real))(b.data)
    expected = np.pad(x.real, (0, 1))[np.asarray(b.cols), np.asarray(b.rows)]
    np.testing.assert_array_equal(slope, expected)


def test_narrow_integers_and_bools_are_summed_wide():
    for dtype in ("int8", "bool"):
        a = jaxext.sparse_matrix(np.ones((300, 300), dtype))
        assert (a.sum(), a.trace(), a.sum(0)[0]) == (90000, 300, 300)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda a: a.multiply(np.ones(4)), ValueError, "must broadcast"),
        (lambda a: a.multiply(a.T), ValueError, "one shape"),
        (lambda a: jax.jit(lambda a: a.multiply(a))(a), TypeError, "traced"),
        (lambda a: a.sum(2), ValueError, "axis 2"),
        (lambda a: jaxext.kron(*2 * [scipy.sparse.eye(50000)]), ValueError, "kron takes at most"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call(drawn(0, (4, 5))[0])


@pytest.mark.parametrize("dtype", ["complex128", "float32", "bfloat16", "int8", "bool"])
@pytest.mark.parametrize("other", [lambda a, b: b, lambda a, b: a.T, lambda a, b: a])
def test_an_eager_sum_compiles_nothing_and_has_the_traced_one_s_bits(dtype, other, caplog):
    random = np.random.default_rng(0)
    a, b = (jaxext.sparse_matrix(random.random((9, 9)) < 0.4) for _ in "ab")
    a, b = (x.with_data((normal(random, (x.nnz,)) * (x.cols % 3)).astype(dtype)) for x in (a, b))
    b = other(a, b)
    with jax.log_compiles():
        eager = a + b
    assert "Compiling" not in caplog.text
    traced = jax.jit(lambda data: a + b.with_data(data))(b.data)
    for pair in zip(*map(jax.tree.leaves, (eager, traced)), strict=True):
        assert_bits(*pair)


def test_a_weighted_sum_as_a_matrix():
    parts = [drawn(seed, (4, 5))[1] for seed in range(3)]
    terms, c = jaxext.sparse_terms(parts), np.array([1, 2j, -3])
    expected = np.tensordot(c, parts, 1)
    np.testing.assert_array_equal(terms(c).H.to_scipy().toarray(), expected.T.conj())
    for found in [
        jaxext.sparse_matrix(terms(c)),
        jax.jit(lambda c: jaxext.sparse_matrix(terms(c)))(c),
        jax.jit(jaxext.sparse_matrix)(terms(c)),
    ]:
        np.testing.assert_array_equal(found.todense(), expected)
    np.testing.assert_array_equal(
        jax.jit(lambda h: h.T.diagonal(1))(terms(c)), expected.diagonal(-1)
    )


def test_what_they_print():
    a = jaxext.sparse_matrix(np.eye(3, dtype="f"))
    assert repr(a) == "SparseMatrix(shape=(3, 3), dtype=float32, nnz=3)"
    assert "dtype=float32, nnz=6" in repr(jaxext.sparse_terms([a, a])([1, 2]))
    assert "shape=(3, 3)" in repr(jax.tree.map(str, jaxext.sparse_terms([a])))


def test_values_whose_hashes_collide_get_codes_of_their_own():
    keys = np.random.default_rng(0).integers(2**63, size=300000).astype(np.uint64)
    keys = np.concatenate([keys, keys[::-7]])  # Of so many, about ten pairs share 32 bits of hash.
    numbers, firsts = codes._numbered(keys)
    assert firsts.tolist() == list(range(300000)) and (keys[firsts][numbers] == keys).all()


def test_the_manuals_lines_for_scipy():
    x = drawn(0, (40, 40), count=300)[1]
    dense = x + x.T.conj()
    a, start = jaxext.sparse_matrix(dense), normal(np.random.default_rng(0), (40, 2), "complex128")
    energies = lobpcg(aslinearoperator(a), start, largest=False, tol=1e-6, maxiter=300)[0]
    np.testing.assert_allclose(energies, np.linalg.eigvalsh(dense)[:2])
    found = expm_multiply(aslinearoperator(-0.1j * a), start, traceA=complex(-0.1j * a.trace()))
    np.testing.assert_allclose(found, jax.scipy.linalg.expm(-0.1j * jnp.array(dense)) @ start)
