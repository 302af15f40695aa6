"""`multiply_add`, `sparse_terms`, and products along other axes."""

import pickle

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
    compiled,
    lowered,
    normal,
    uses_xla_indexing,
    values,
)
from test_matrix_arithmetic import drawn

import jaxext
from jaxext._tools import reference
from jaxext._tools.workloads.matrices import spin_ring

random = np.random.default_rng(0)


def sparse_values(shape, dtype="complex128"):
    return values(random, shape, dtype) * (random.random(shape) < 0.4)


def temporaries(function, *arguments, **options):
    return (
        jax.jit(function, **options)
        .lower(*arguments)
        .compile()
        .memory_analysis()
        .temp_size_in_bytes
    )


@pytest.mark.parametrize("dtype", ["complex128", "complex64", "float64", "float32", "float16"])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_multiply_add_rounds_each_step(dtype, is_transposed):
    a = drawn(0, (9, 9), dtype, 700, normal)[0]
    a = a.T if is_transposed else a
    (x, y), (alpha, beta) = normal(random, (2, 9, 3), dtype), normal(random, (2,), dtype)
    steps = [(alpha, np.asarray(a @ x)), (beta, y)]
    first, second = (reference.times(*pair).astype(dtype) for pair in steps)
    assert_bits(a.multiply_add(x, y, alpha, beta), first + second)


@pytest.mark.parametrize(
    ("matrix", "x", "y", "alpha"),
    [
        ("int32", "int32", "int32", 3),
        ("int32", "int32", "int32", 0.5),
        ("float32", "float32", "float32", 2j),
        ("float32", "float64", "complex64", -1),
        ("complex64", "float32", "float32", np.float64(2)),
        ("bfloat16", "bfloat16", "bfloat16", 2),
    ],
)
@pytest.mark.parametrize("shape", [(7,), (7, 0), (2, 7, 3)])
def test_multiply_add_promotes_and_broadcasts_as_its_formula(matrix, x, y, alpha, shape):
    a, dense = drawn(0, dtype=matrix)
    x = values(random, shape, x)
    product = jnp.asarray(dense) @ x
    y = values(random, product.shape, y)
    assert_same(a.multiply_add(x, y, alpha), np.asarray(alpha * product + y))


def test_a_real_factor_stays_real():
    a, y = jaxext.sparse_matrix(np.eye(1, dtype=complex)), np.array([complex(np.inf, 1)])
    assert a.multiply_add([1.0], y, 1j, 2.0).tolist() == [complex(np.inf, 3)]


def test_multiply_add_overwrites_only_what_is_donated():
    a, dense = drawn(0, (500, 500), "float64", 900)
    x = jnp.asarray(values(random, (500,)))
    assert_same(jax.jit(lambda x: a.multiply_add(x + 1, x + 1))(x), dense @ (x + 1) + x + 1)
    assert_same(jax.jit(lambda x: a.multiply_add(x, x), donate_argnums=0)(x + 0), dense @ x + x)
    assert temporaries(type(a).multiply_add, a, x, x, donate_argnums=2) < x.nbytes
    assert calls_in(compiled(a.multiply_add, x, x)) == ["sparse_matmul"]


def test_a_solver_may_transpose_multiply_add():
    a, dense = drawn(0, (6, 6), "float64")

    def norm(solve, shift):
        return (solve(shift, np.arange(6.0)) ** 2).sum()

    def ours(shift, b):
        return jax.scipy.sparse.linalg.gmres(
            lambda x: a.multiply_add(x, x, 1, shift), b, tol=1e-12
        )[0]

    def plain(shift, b):
        return jnp.linalg.solve(dense + shift * np.eye(6), b)

    assert_close(*(jax.grad(norm, 1)(solve, 20.0) for solve in (ours, plain)))


def structures():
    square = sparse_values((3, 9, 9))
    return {
        "Hermitian": square + square.conj().transpose(0, 2, 1),
        "antisymmetric": square - square.transpose(0, 2, 1),
        "raising and lowering": np.stack([np.eye(9, k=1), 2 * np.eye(9, k=-1), np.eye(9)]),
        "not square": sparse_values((3, 4, 9), "float64"),
        "integers": sparse_values((3, 9, 9), "int32"),
        "zeros": np.zeros((3, 2, 9)),
        "no rows": np.zeros((3, 0, 9)),
        "two bytes for a code": normal(random, (3, 20, 9), "complex128"),
    }


@pytest.mark.parametrize("name", structures())
def test_terms_behave_as_their_dense_sum(name):
    matrices, c = structures()[name], values(random, (3,), "complex128")
    x, y = (values(random, (n,), "complex128") for n in matrices.shape[:0:-1])
    terms = jaxext.sparse_terms(matrices)

    def uses(h):
        return [
            h @ x,
            y @ h,
            h.T @ y,
            h.conj() @ x,
            -h.T.conj() @ y,
            (2j * h / 4).conj().conj() @ x,
        ]

    def with_slopes(operator):
        found, pullback = jax.vjp(lambda c: uses(operator(c)), c)
        return found, pullback(found)

    assert_close(with_slopes(terms), with_slopes(lambda c: jnp.tensordot(c, matrices, 1)))
    assert_close(terms(c).H.todense(), np.tensordot(c, matrices, 1).T.conj())


def test_terms_take_every_form_of_matrix():
    dense = sparse_values((5, 7), "float64")
    csr = scipy.sparse.csr_array(dense)
    padded = drawn(0, dtype="float32")
    forms = [dense, dense.tolist(), csr.tocsc(), (csr.data, csr.indices, csr.indptr)]
    forms += [sparse.BCOO.fromdense(dense, nse=40), jaxext.sparse_matrix(dense.T).T, padded[0]]
    terms = jaxext.sparse_terms(iter(forms), (5, 7))
    assert (len(terms), terms.shape, terms.dtype) == (7, (5, 7), np.float64)
    assert_same(np.asarray(terms([1] * 7).todense()), 6 * dense + padded[1])


@pytest.mark.parametrize("dtype", ["float16", "float32", "complex64"])
def test_terms_keep_their_precision(dtype):
    matrices, c, x = (sparse_values(shape, dtype) for shape in [(2, 4, 4), (2,), (4,)])
    h, dense = jaxext.sparse_terms(matrices)(c), np.tensordot(c, matrices, 1)
    assert_same(
        [h @ x, h.todense(), h.multiply_add(x, x, 2)], [dense @ x, dense, 2 * dense @ x + x]
    )


def test_a_term_whose_values_all_differ():
    diagonal, x = normal(random, (2, 70000))
    terms = jaxext.sparse_terms([scipy.sparse.diags(diagonal), scipy.sparse.eye(70000, k=1)])
    assert_close(terms([2.0, 3.0]) @ x, 2 * diagonal * x + 3 * np.append(x[1:], 0))
    slopes = jax.grad(lambda c: x @ terms(c) @ x)(jnp.ones(2))
    assert_close(slopes, np.array([diagonal @ x**2, x[:-1] @ x[1:]]), 1e-9)


def test_a_hamiltonian_takes_few_bytes_and_its_gradient_stores_no_entries():
    ring = spin_ring(12, twist=0.3)
    terms = jaxext.sparse_terms([ring, -1j * ring.real])
    assert sum(x.nbytes for x in jax.tree.leaves(terms)) < 5.5 * terms.nnz
    x, c = normal(random, ring.shape[:1], "complex128"), np.ones(2)

    def slope(c, terms, x):
        return jax.vjp(lambda c: terms(c) @ x, c)[1](x)

    assert temporaries(slope, c, terms, x) < terms.nnz
    assert calls_in(compiled(lambda terms, x: terms(c).H @ x, terms, x)) == ["sparse_matmul"]
    assert not uses_xla_indexing(lowered(slope, c, terms, x, platform="cpu"))


def test_terms_may_be_stacked_pickled_and_exported():
    matrices, x = sparse_values((2, 5, 5)), values(random, (5,))
    pair = [jaxext.sparse_terms(each) for each in (matrices, 2 * matrices)]
    h, expected = pair[0]([1.0, 2.0]).H, (matrices[0] + 2 * matrices[1]).T.conj() @ x
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *pair)
    found = jax.vmap(lambda terms: terms([1.0, 2.0]).H @ x)(stacked)
    assert_same(np.asarray(found), np.stack([expected, 2 * expected]))
    assert b"jaxext._" not in pickle.dumps(h)
    assert_same(np.asarray(pickle.loads(pickle.dumps(h)) @ x), expected)
    export = jax.export.export(jax.jit(lambda h: h @ x), disabled_checks=jaxext.export_checks())
    assert_same(np.asarray(jax.export.deserialize(export(h).serialize()).call(h)), expected)


TERMS = jaxext.sparse_terms([np.eye(2)])
X = np.ones(2)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: jaxext.sparse_terms([]), ValueError, "one or more"),
        (lambda: jaxext.sparse_terms([np.eye(2), np.eye(3)]), ValueError, r"\(2, 2\), \(3, 3\)"),
        (lambda: jaxext.sparse_terms(scipy.sparse.eye(2)), TypeError, r"sparse_terms\(\[a\]\)"),
        (
            lambda: jax.jit(lambda w: jaxext.sparse_terms([(w, ([0, 1], [0, 1]))], (2, 2)))(X),
            TypeError,
            "constant matrices",
        ),
        (lambda: TERMS(X), ValueError, r"shape \(1,\)"),
        (lambda: TERMS @ X, TypeError, r"terms\(c\) @ x"),
        (lambda: TERMS([1.0]) + TERMS([1.0]), TypeError, "add the coefficients"),
        (lambda: TERMS([1.0]).multiply_add(X, np.ones(3)), ValueError, r"y must .* \(2,\)"),
        (lambda: TERMS([1.0]).multiply_add(X, X, beta=X), ValueError, "beta must be a scalar"),
    ],
)
def test_errors_name_their_cause(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize("shape", [(3, 40), (37, 40), (2, 5, 40)])
@pytest.mark.parametrize("dtype", ["complex64", "float64"])
def test_a_product_along_a_later_axis_transposes_nothing(shape, dtype):
    a, x = drawn(0, (40, 30), dtype, 100, normal)[0], normal(random, shape, dtype)
    by_row = np.stack([row @ a for row in x.reshape(-1, 40)]).reshape(*shape[:-1], 30)
    assert_bits(x @ a, by_row)
    assert " transpose(" not in compiled(lambda x, a: x @ a, x, a)


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_single_weights_are_not_copied_for_a_double_vector(dtype):
    a, x = drawn(0, (9, 9), dtype, 5000, normal)[0], normal(random, (9,), "complex128")
    wide = a.astype(np.promote_types(dtype, "float64"))

    def uses(a):
        triplets = jaxext.sparse_matmul(a.data, a.rows, a.cols, x, 9)
        return jnp.stack([a @ x, x @ a, triplets, a.multiply_add(x, x)])

    assert_bits(uses(a), uses(wide))
    assert temporaries(lambda a, x: a @ x, a, x) < a.data.nbytes / 2
    slopes = (jax.grad(lambda w, m=m: abs(uses(m.with_data(w))).sum())(m.data) for m in (a, wide))
    assert_close(next(slopes), next(slopes).astype(dtype), 1e-5)


@pytest.mark.parametrize("c", [[100000], np.uint8([200]), np.float16([1000]), [True]])
def test_coefficients_are_scaled_in_the_precision_of_the_product(c):
    with jax.enable_x64(False):
        h = jaxext.sparse_terms([np.eye(1)])(c)
        found = [(each @ np.ones(1)).item() for each in (100000 * h, -h, h / 8)]
    np.testing.assert_allclose(found, float(c[0]) * np.array([100000, -1, 1 / 8]), 1e-6)


@pytest.mark.filterwarnings("error")
def test_matrices_of_dtypes_that_need_x64_to_meet():
    with jax.enable_x64(False):
        assert jaxext.sparse_terms([scipy.sparse.eye_array(3)]).dtype == np.float32
        terms = jaxext.sparse_terms([np.uint32([[2**31]]), np.int32([[-1]])])
        assert terms([1, 256]).todense().item() == 2**31 - 256
