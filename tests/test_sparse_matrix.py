import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from jax.experimental import sparse
from support import (
    assert_bits,
    assert_close,
    assert_same,
    calls_in,
    lowered,
    normal,
    uses_xla_indexing,
    values,
)

import jaxext

random = np.random.default_rng(0)
SHAPE = 6, 9
ROWS, COLS = random.choice([0, 2, 2, 2, 5], 400), random.integers(9, size=400)
DATA = values(random, (400,), "complex128")
COO = scipy.sparse.coo_array((DATA, (ROWS, COLS)), SHAPE)
CSR = COO.copy().tocsr()
DENSE, X = COO.toarray(), values(random, (9, 3), "complex128")

FORMS = {
    **{
        name: lambda name=name: [COO.copy().asformat(name)]
        for name in "coo csr csc bsr dia dok lil".split()
    },
    "matrix": lambda: [scipy.sparse.csr_matrix(COO)],
    "triplets": lambda: [(DATA, (ROWS, COLS)), SHAPE],
    "lists": lambda: [[list(DATA), [ROWS.tolist(), COLS.tolist()]], list(SHAPE)],
    "padded": lambda: [
        (np.r_[np.nan, DATA, np.inf], (np.r_[-1, ROWS, 0], np.r_[0, COLS, 2**40])),
        SHAPE,
    ],
    "BCOO from the end": lambda: [sparse.BCOO((DATA, np.c_[ROWS - 6, COLS - 9]), shape=SHAPE)],
    "BCSR from the end": lambda: [
        sparse.BCSR((CSR.data, CSR.indices - 9, CSR.indptr), shape=SHAPE)
    ],
    "BCOO": lambda: [sparse.BCOO.fromdense(DENSE, nse=40)],
    "BCSR": lambda: [sparse.BCSR.fromdense(DENSE, nse=40)],
    **{
        name: lambda name=name: [getattr(sparse, name).fromdense(DENSE, nse=40)]
        for name in ("COO", "CSR", "CSC")
    },
    "compressed": lambda: [(CSR.data, CSR.indices, CSR.indptr), SHAPE],
    "compressed lists": lambda: [
        (list(CSR.data), CSR.indices.tolist(), CSR.indptr.tolist()),
        SHAPE,
    ],
    "NumPy": lambda: [DENSE],
    "JAX": lambda: [jnp.asarray(DENSE)],
    "nested lists": lambda: [DENSE.tolist()],
    "SparseMatrix": lambda: [jaxext.sparse_matrix(COO.T).T],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_format(form):
    a = jaxext.sparse_matrix(*FORMS[form](), padded=form == "padded")
    assert (a.shape, a.dtype) == (SHAPE, DATA.dtype)
    assert_same((a.todense(), a @ X, a.T @ X[:6]), (DENSE, DENSE @ X, DENSE.T @ X[:6]))


@pytest.mark.parametrize("dense", [[[1, 2], [0, 4]], [[0, 1], [0, 1], [0, 2]]])
def test_small_nested_lists_are_not_taken_for_tuples_of_arrays(dense):
    assert jaxext.sparse_matrix(dense).todense().tolist() == dense


@pytest.mark.parametrize(
    "form", ["BCOO", "BCSR", "BCOO from the end", "triplets", "COO", "CSC", "compressed"]
)
def test_a_matrix_can_be_made_while_tracing(form):
    given, *shape = FORMS[form]()
    a = jax.jit(lambda given: jaxext.sparse_matrix(given, *shape))(given)
    eager = jaxext.sparse_matrix(given, *shape)
    assert_same(*((each.data, each.rows, each.cols, each @ X) for each in (a, eager)))


@pytest.mark.parametrize("form", ["coo", "csr", "csc", "BCOO", "BCSR"])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_entries_keep_the_callers_order(form, is_transposed):
    (given,) = FORMS[form]()
    a = jaxext.sparse_matrix(given)
    a, dense = (a.T, DENSE.T) if is_transposed else (a, DENSE)
    assert_same(
        (a.data, a.with_data(2 * given.data).todense()), (np.asarray(given.data), 2 * dense)
    )
    rebuilt = jaxext.sparse_matrix((given.data, (a.rows, a.cols)), a.shape, padded=True)
    assert_same(rebuilt.todense(), dense)


def test_csr_stores_no_permutation():
    stored = sum(x.nbytes for x in jax.tree.leaves(jaxext.sparse_matrix(CSR)))
    assert stored == CSR.data.nbytes + 16 * CSR.nnz + 4 * (sum(SHAPE) + 2)


def filtered_grad(function):
    """As Equinox's, whose gradient has None for each array of integers."""

    def gradient(tree):
        leaves, structure = jax.tree.flatten(tree)
        found = jax.tree.leaves(jax.grad(function, allow_int=True)(tree))
        pairs = zip(found, leaves, strict=True)
        return structure.unflatten(g if x.dtype.kind == "f" else None for g, x in pairs)

    return gradient


@pytest.mark.parametrize("grad", [filtered_grad, functools.partial(jax.grad, allow_int=True)])
def test_a_gradients_data_lines_up_or_names_with_data(grad):
    def function(a):
        return (a @ jnp.array([1.0, 10])) @ jnp.array([1.0, 100])

    a = jaxext.sparse_matrix(([1.0, 2, 3], ([0, 0, 1], [0, 1, 0])), (2, 2))
    assert grad(function)(a).data.tolist() == [1, 10, 100]
    assert grad(function)(a.T).data.tolist() == [1, 100, 10]
    unsorted = jaxext.sparse_matrix(([1.0, 2, 3], ([1, 0, 0], [0, 1, 0])), (2, 2))
    with pytest.raises(TypeError, match="with_data"):
        _ = grad(function)(unsorted).data
    by_data = jax.grad(lambda data: function(unsorted.with_data(data)))
    assert by_data(unsorted.data).tolist() == [100, 10, 1]


@pytest.mark.parametrize("convert", [list, np.array, jnp.array])
def test_triplets_out_of_range_are_padding_only_if_asked(convert):
    for rows, cols, message in [
        ([1, 2], [1, 1], r"rows\[1\] is 2"),
        ([0, 1], [-1, 1], r"cols\[0\] is -1"),
    ]:
        triplets = [1.0, 1.0], (convert(rows), convert(cols))
        with pytest.raises(ValueError, match=f"{message}.*padded=True"):
            jaxext.sparse_matrix(triplets, (2, 2))
        assert jaxext.sparse_matrix(triplets, (2, 2), padded=True).todense().tolist() == [
            [0, 0],
            [0, 1],
        ]


@pytest.mark.parametrize("data", [[3 * 10**9], np.array([3 * 10**9])])
def test_an_entry_that_would_wrap_is_refused(data):
    with jax.enable_x64(False), pytest.raises(ValueError, match="does not fit"):
        jaxext.sparse_matrix((data, ([0], [0])), (1, 1))


@pytest.mark.parametrize("is_transposed", [False, True])
def test_vmap_reads_a_few_rows_of_a_wide_matrix(is_transposed):
    dense = np.zeros((4, 50))
    dense[[3, 0, 0, 2], [7, 40, 2, 7]] = 1, 2, 3, 4
    a = jaxext.sparse_matrix(scipy.sparse.csr_array(dense.T if is_transposed else dense))
    a, x = a.T if is_transposed else a, values(random, (50, 2))
    found = jax.vmap(lambda scale: a.with_data(scale * a.data) @ x)(jnp.array([1.0, 3.0]))
    assert_same(found, np.stack([dense @ x, 3 * dense @ x]))


@pytest.mark.parametrize("shape", [(4, 3), (0, 3), (4, 0)])
def test_no_entries(shape):
    a = jaxext.sparse_matrix(scipy.sparse.csr_array(shape))
    assert_same((a @ np.ones(shape[1]), np.ones(shape[0]) @ a), tuple(map(np.zeros, shape)))


def test_both_sides_follow_numpys_rules():
    a = jaxext.sparse_matrix(COO)
    for shape in [(9,), (9, 2), (4, 9, 2)]:
        x = values(random, shape)
        assert_same(a.conj() @ x, DENSE.conj() @ x)
        for left in (np.asarray, jnp.asarray, np.ndarray.tolist):
            y = x.swapaxes(-1, -2) if x.ndim > 1 else x
            assert_same(left(y) @ a.T, y @ DENSE.T)


@pytest.mark.parametrize("is_transposed", [False, True])
def test_its_entries_give_its_bits_and_its_gradients(is_transposed):
    a = jaxext.sparse_matrix((normal(random, (400,), "float32"), (ROWS, COLS)), SHAPE)
    a = a.T if is_transposed else a
    x, n = normal(random, (a.shape[1], 2), "float32"), a.shape[0]
    assert_same(a.with_data(2 * a.data).data, 2 * a.data)
    y, pullback = jax.vjp(lambda data, x: a.with_data(data) @ x, a.data, x)
    z, expected = jax.vjp(lambda w, x: jaxext.sparse_matmul(w, a.rows, a.cols, x, n), a.data, x)
    assert_close(y, z, 1e-4) if is_transposed else assert_bits(y, z)
    assert_bits(pullback(y)[0], expected(y)[0])
    assert_close(pullback(y)[1], expected(y)[1], 1e-4)
    whole = jax.grad(lambda a: (a @ x * y).sum(), allow_int=True)(a)
    assert_bits(jax.tree.leaves(whole)[0], jax.tree.leaves(a.with_data(pullback(y)[0]))[0])


def test_nothing_is_sorted_in_a_product_or_its_gradient():
    def function(a, x):
        return jax.vjp(lambda x: a @ x, x)[1](a @ x)

    module = lowered(function, jaxext.sparse_matrix(COO), X)
    assert calls_in(module) == ["sparse_matmul"] * 2 and not uses_xla_indexing(module)
    assert module.count("compressed = true") == 2


def test_a_stack_of_matrices_under_vmap():
    matrices = [jaxext.sparse_matrix((DATA, (np.roll(ROWS, k), COLS)), SHAPE) for k in range(3)]
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *matrices)
    found = jax.vmap(lambda a: a.T @ (a @ X))(stacked)
    assert_same(found, np.stack([a.todense().T @ (a.todense() @ X) for a in matrices]))


def test_conjugate_gradients_and_their_derivative():
    matrix = DENSE @ DENSE.conj().T / 99 + np.eye(6)
    a, b = jaxext.sparse_matrix(scipy.sparse.csr_array(matrix)), X[:6, 0]

    def solve(scale):
        return jax.scipy.sparse.linalg.cg(a.with_data(scale * a.data), b, tol=1e-13)[0]

    solution = np.linalg.solve(matrix, b)
    assert_close(jax.jvp(jax.jit(solve), [1.0], [1.0]), (solution, -solution), 1e-8)
    assert_close(jax.grad(lambda scale: solve(scale).real.sum())(1.0), -solution.real.sum(), 1e-8)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: jaxext.sparse_matrix({}), TypeError, "takes one of SciPy's"),
        (lambda a: jaxext.sparse_matrix(DATA), ValueError, "has two axes"),
        (lambda a: jax.jit(jaxext.sparse_matrix)(DENSE), TypeError, "traced array.*with_data"),
        (lambda a: jaxext.sparse_matrix(([1], [0], [0, 1])), TypeError, "needs a shape"),
        (lambda a: jaxext.sparse_matrix(([1], [0], [0, 1]), (2, 1)), ValueError, r"shape \(3,\)"),
        (lambda a: jaxext.sparse_matrix(([1], [0], [0, 2, 1]), (2, 1)), ValueError, "ascend"),
        (lambda a: jaxext.sparse_matrix(([1], [1], [0, 1]), (1, 1)), ValueError, "out of range"),
        (lambda a: jaxext.sparse_matrix((DATA, (ROWS, COLS))), TypeError, "needs a shape"),
        (lambda a: jaxext.sparse_matrix(COO, (6, 6)), ValueError, r"has shape \(6, 9\)"),
        (lambda a: jaxext.sparse_matrix((DATA[1:], (ROWS, COLS)), SHAPE), ValueError, "data must"),
        (lambda a: jaxext.sparse_matrix((DATA, (ROWS / 1, COLS)), SHAPE), TypeError, "rows must"),
        (
            lambda a: jaxext.sparse_matrix(sparse.BCOO.fromdense(DENSE, n_batch=1)),
            ValueError,
            "n_batch=1",
        ),
        (lambda a: a @ X[:6], ValueError, r"\(6, 9\) @ \(6, 3\) do not fit"),
        (lambda a: a @ sparse.BCOO.fromdense(X), TypeError, "must be dense"),
        (lambda a: COO.T @ a, TypeError, "to_scipy"),
        (lambda a: X @ a, ValueError, r"\(9, 3\) @ \(6, 9\) do not fit"),
        (lambda a: a.with_data(DATA[1:]), ValueError, r"shape \(400,\)"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call(jaxext.sparse_matrix(COO))
