"""`segment_prod`, and `multiply`, `divide` and `power` of `at`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import (
    DTYPES,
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
from jaxext._tools import reference
from jaxext._tools.cases.case import as_factors


def dense_product(data, ids, n):
    """`jnp.prod` has exact derivatives of every order."""
    members = (np.arange(n)[:, None] == ids).reshape(n, -1, *[1] * (data.ndim - 1))
    return jnp.where(members, data, 1).prod(1)


@pytest.mark.parametrize("dtype", DTYPES[:-1])
def test_as_jax(dtype):
    random = np.random.default_rng(0)
    data, ids = values(random, (9, 2), dtype), random.integers(-1, 5, 9)
    assert_same(jaxext.segment_prod(data, ids, 4), jax.ops.segment_prod(data, ids, 4))


@pytest.mark.parametrize("dtype", ["complex128", "float32", "bfloat16"])
def test_the_order_is_that_of_sums_with_and_without_enable(dtype):
    random = np.random.default_rng(1)
    x, factors = normal(random, (3,), dtype), as_factors(normal(random, (15000,), dtype) / 4)
    factors, ids = factors.astype(x.dtype), random.integers(0, 3, 15000)
    expected = reference.scatter_rows("multiply", x, ids, factors)
    assert np.isfinite(expected.astype(complex)).all() and (expected != 0).all()
    assert_bits(jaxext.at(x)[ids].multiply(factors), expected)
    with jaxext.enabled():
        for m in (1, 63, 15000):
            expected = reference.scatter_rows("multiply", x, ids[:m], factors[:m])
            assert_bits(jnp.asarray(x).at[ids[:m]].multiply(factors[:m]), expected)


def test_a_complex_one_changes_nothing():
    data = np.array([complex(np.inf, 0), 1, complex(-0.0, -0.0)])
    assert_bits(jaxext.segment_prod(data, [0, 0, 1]), data[::2])


@pytest.mark.parametrize("method", ["multiply", "divide", "power"])
@pytest.mark.parametrize("dtype", ["int32", "float32", "complex128"])
@pytest.mark.parametrize(
    "index",
    [np.s_[np.array([0, 2, 0, 9])], np.s_[np.array([1, 1]), 1:6], np.s_[1, np.array([3, 3])]],
)
def test_methods_of_at(method, dtype, index):
    x = jnp.arange(1, 22).reshape(3, 7).astype(dtype)
    assert_close(getattr(jaxext.at(x)[index], method)(2), getattr(x.at[index], method)(2), 1e-6)


def test_what_does_not_work_says_what_to_use():
    with pytest.raises(NotImplementedError, match=r"picked.set\(function"):
        jaxext.at([1.0])[0].apply(jnp.sin)
    with pytest.raises(TypeError, match="min for `and`"):
        jaxext.segment_prod([True], [0])


@pytest.mark.parametrize(
    ("factors", "gradient"),
    [
        ([2, 0, 3], [0, 6, 0]),
        ([2, 5, 3], [15, 6, 10]),
        ([0, 0, 3], [0, 0, 0]),
        ([0], [1]),
        ([np.inf, 2, 3], [6, np.inf, np.inf]),
        ([np.inf, -np.inf, -3], [np.inf, -np.inf, -np.inf]),
        ([0, np.inf], [np.inf, 0]),
        ([0, 1e30, 1e30], [np.inf, 0, 0]),
        ([2.0**-100, 2.0**-100], [2.0**-100, 2.0**-100]),  # The product underflows.
    ],
)
def test_gradient(factors, gradient):
    def product(x):
        return jaxext.segment_prod(x, [0] * len(factors))[0]

    assert jax.grad(product)(np.float32(factors)).tolist() == gradient


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize(
    "factors",
    [
        [1e-25, 1e20, 1e20, 1e-10],
        [1e30, 1e30, 1e-30, -1e-30, 3],
        [0, 1e30, 1e30],
        [1e-30, 1e-30, 0, 1e35],
        [1.3] * 600 + [-1 / 1.3] * 600,
        [0.999] * 5000,
    ],
    ids=len,
)
def test_a_gradient_that_is_in_range_is_found(factors, dtype):
    x = np.array(factors, np.float32)
    with np.errstate(over="ignore"):
        exact = np.float32([np.delete(x, i).astype(float).prod() for i in range(len(x))])
    for product in (
        lambda x: jaxext.segment_prod(x, [0] * len(x))[0],
        lambda x: jaxext.at(x[:1])[[0] * (len(x) - 1)].multiply(x[1:])[0],
    ):
        found = jax.grad(product, holomorphic=dtype == "complex64")(x.astype(dtype))
        np.testing.assert_allclose(found.real[np.isfinite(exact)], exact[np.isfinite(exact)], 3e-4)
        assert not np.isfinite(found[np.isinf(exact)]).any()


def test_second_derivatives_near_the_ends_of_the_range():
    x, ids = np.float32([1e-25, 1e20, 1e15, 1e-10, 0]), np.zeros(5, int)
    found = jax.hessian(lambda x: jaxext.segment_prod(x, ids, 1)[0])(x)
    exact = jax.hessian(jnp.prod)(x.astype(float))
    np.testing.assert_allclose(found, exact, 1e-5)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_three_orders_of_derivatives_with_up_to_four_zeros(dtype):
    ids = np.array([0, 1, 2, 3, 4, 4, 3, 2, 1, 0, 2, 3, 4, 4, 3, -1, 9])
    data = normal(np.random.default_rng(2), (17,), dtype)
    data[[1, 2, 7, 3, 6, 11, 4, 5, 12, 13]] = 0

    def derivatives(product):
        first = jax.grad(lambda x: product(x, ids, 6) @ np.arange(1.0, 7), holomorphic=holomorphic)
        second = jax.jacrev(first, holomorphic=holomorphic)
        return jax.jit(
            lambda x: (first(x), second(x), jax.jacfwd(second, holomorphic=holomorphic)(x))
        )

    holomorphic = dtype == "complex128"
    expected = derivatives(dense_product)(data)
    data[-2:] = np.nan
    assert_close(derivatives(jaxext.segment_prod)(data), expected)


@pytest.mark.parametrize("columns", [np.s_[:], np.s_[1:6]])
def test_derivatives_in_the_operand_and_under_vmap(columns):
    random = np.random.default_rng(3)
    x, ids = values(random, (2, 3, 7)), random.integers(0, 3, (2, 6))
    factors = values(random, (2, 6, 7))[..., columns]

    def ours(x, factors, ids):
        return jaxext.at(x)[ids, columns].multiply(factors)

    def dense(x, factors, ids):
        return x.at[:, columns].multiply(dense_product(factors, ids, 3))

    def derivatives(function):
        def loss(*arrays):
            return (jax.vmap(function)(*arrays, ids) ** 2).sum()

        return jax.jit(lambda *a: jax.jvp(jax.grad(loss, (0, 1)), a, a))(x, factors)

    assert_close(derivatives(ours), derivatives(dense))


def test_a_gradient_on_a_gpu_takes_only_our_kernels():
    gradient = jax.grad(lambda x, ids: jaxext.segment_prod(x, ids, 3).sum())
    module = lowered(gradient, np.ones(99), np.arange(99))
    assert calls_in(module) and not uses_xla_indexing(module)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_unique_factors_that_meet_from_both_ends_keep_their_derivatives(dtype):
    x, factors = np.array([2, 0, 3, 5], dtype), np.array([7, 0, 11, np.nan, 13, 1], dtype)
    indices = np.array([0, 2, -2, 9, 1, -4])

    def derivatives(is_unique):
        def total(x, factors):
            return jaxext.at(x)[indices].multiply(factors, unique_indices=is_unique).sum().real

        slopes = jax.grad(total, (0, 1))
        return jax.jit(lambda *a: jax.jvp(slopes, a, tuple(map(jnp.ones_like, a))))(x, factors)

    (_, by_factors), _ = found = derivatives(True)
    assert by_factors.tolist() == [2, 33, 0, 0, 0, 14]
    jax.tree.map(np.testing.assert_allclose, found, derivatives(False))
