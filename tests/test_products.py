"""`sparse_matmul` and `sampled_dot`, against NumPy's statement of them and against dense JAX."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from support import (
    assert_bits,
    assert_close,
    assert_same,
    calls_in,
    hostile_indices,
    lowered,
    normal,
    pick,
    uses_xla_indexing,
    values,
)

import jaxext
from jaxext._core.registry import DEFINITIONS
from jaxext._tools import reference

DTYPES = ["complex128", "complex64", "float64", "float32", "float16", "bfloat16"]
random = np.random.default_rng(0)
ROWS, COLS = random.integers(-1, 6, 150), random.integers(-1, 8, 150)
X, A = normal(random, (7, 2, 3), "complex128"), normal(random, (5, 2, 3), "complex128")
W = normal(random, (150, 2), "complex128")


def dense_matmul(w, rows, cols, x, n):
    selectors = jax.nn.one_hot(rows, n), jax.nn.one_hot(cols, len(x))
    return jnp.einsum("kr,kc,kh,chw->rhw", *selectors, w, x)


def dense_dot(a, rows, b, cols):
    selectors = jax.nn.one_hot(rows, len(a)), jax.nn.one_hot(cols, len(b))
    return jnp.einsum("kr,kc,rhw,chw->kh", *selectors, a, b)


@pytest.mark.parametrize("seed", range(36))
def test_random_products_have_the_bits_of_the_reference(seed):
    random = np.random.default_rng(seed)
    dtype, row = DTYPES[seed % 6], pick(random, [(), (1,), (5,), (3, 8), (2, 2, 40), (0,)])
    n_rows, n_cols, m = (pick(random, sizes) for sizes in ([1, 3, 90], [1, 40], [0, 9, 700]))
    rows = hostile_indices(random, m, n_rows, pick(random, ["int8", "int32", "uint32", "int64"]))
    cols = random.integers(-pick(random, [0, 2]), n_cols, m)
    is_sorted, heads = pick(random, [False, True]), random.integers(len(row) + 1)
    rows = np.sort(rows) if is_sorted else rows
    x, a = normal(random, (n_cols, *row), dtype), normal(random, (n_rows, *row), dtype)
    w = normal(random, (m, *row[:heads]), dtype)
    w = pick(random, [w, w, w.real, None])
    x = pick(random, [x, x, x, x.real]) if w is not None else x
    given = pick(random, [jnp.asarray, np.asarray, functools.partial(jaxext.plan, n=n_rows)])(rows)

    def both(w, x, a):
        product = jaxext.sparse_matmul(w, given, cols, x, n_rows, indices_are_sorted=is_sorted)
        return product, jaxext.sampled_dot(a, given, x, cols, keep=heads)

    product, dots = jax.jit(both)(w, x, a)
    assert_bits(product, reference.sparse_matmul(w, rows, cols, x, n_rows))
    assert_bits(dots, reference.sampled_dot(a, rows, x, cols, heads))


def test_values_gradients_and_the_fallback_are_the_dense_ones():
    def derivatives(matmul, dot):
        def function(w, x, a):
            return matmul(w, ROWS, COLS, x, 5), dot(a, ROWS, x, COLS)

        def both(w):
            out, pullback = jax.vjp(function, w, X, A)
            return out, pullback(out), jax.jvp(function, (w, X, A), (w, X, A))[1]

        return jax.jit(lambda: (both(W), both(W.real)))

    ours = derivatives(jaxext.sparse_matmul, functools.partial(jaxext.sampled_dot, keep=1))
    expected = derivatives(dense_matmul, dense_dot)()
    assert_close(ours(), expected, 1e-9)

    def by_fallback(function, *arrays):
        closed = jax.make_jaxpr(function)(*arrays)
        (equation,) = closed.eqns
        definition = DEFINITIONS[equation.primitive]
        inputs = [arrays[closed.jaxpr.invars.index(each)] for each in equation.invars]
        return definition.fallback(
            definition.unpack(list(map(jnp.asarray, inputs)), equation.params)
        )

    found = (
        by_fallback(functools.partial(jaxext.sparse_matmul, num_rows=5), W, ROWS, COLS, X),
        by_fallback(functools.partial(jaxext.sampled_dot, keep=1), A, ROWS, X, COLS),
    )
    assert_close(found, expected[0][0])


@pytest.mark.parametrize("w", [W[:20], W[:20, 0].real], ids=["complex", "real"])
def test_third_derivatives_by_finite_differences(w):
    @jax.jit
    def function(w, x):
        y = jaxext.sparse_matmul(w, ROWS[:20], COLS[:20], x, 5)
        return jaxext.sampled_dot(
            y, ROWS[:9], jaxext.sparse_matmul(None, COLS, ROWS, y, 7), COLS[:9]
        )

    check_grads(function, (w / 9, X), 3, modes=["rev"], eps=1e-5)
    check_grads(function, (w / 9, X), 2, modes=["fwd"], eps=1e-5)


@pytest.mark.parametrize("mapped", list(itertools.product([False, True], repeat=4))[1:])
def test_vmap_equals_stacked_calls(mapped):
    random = np.random.default_rng(1)
    stacks = [
        normal(random, (3, 150, 2), "float32"),
        random.integers(-1, 3, (3, 150)),
        random.integers(-1, 8, (3, 150)),
        normal(random, (3, 7, 2, 35), "float32"),
    ]

    def function(w, rows, cols, x):
        y, pullback = jax.vjp(lambda w, x: jaxext.sparse_matmul(w, rows, cols, x, 2), w, x)
        return y, *pullback(y), jaxext.sampled_dot(x, rows, x[::-1], cols)

    axes = [
        int(random.integers(x.ndim)) if m else None for x, m in zip(stacks, mapped, strict=True)
    ]
    given = [x[0] if a is None else np.moveaxis(x, 0, a) for x, a in zip(stacks, axes, strict=True)]
    once = jax.jit(function)
    calls = [once(*(x[k * m] for x, m in zip(stacks, mapped, strict=True))) for k in range(3)]
    found = jax.jit(jax.vmap(function, axes))(*given)
    for got, each in zip(found, zip(*calls, strict=True), strict=True):
        assert_bits(got, np.stack(each))


def test_padding_is_no_term_and_its_weight_is_never_read():
    """Each padded entry would otherwise shift the runs after it."""
    w, x = normal(random, (300,), "float32"), normal(random, (4,), "float32")
    cols = random.integers(-1, 5, 300)
    kept = (cols >= 0) & (cols < 4)
    rows, poisoned = np.zeros(300, int), np.where(kept, w, np.float32(np.nan))
    expected = jaxext.sparse_matmul(w[kept], rows[kept], cols[kept], x, 1)
    for given in (rows, jaxext.plan(rows, 1)):
        y, pullback = jax.vjp(
            lambda w, x, r=given: jaxext.sparse_matmul(w, r, cols, x, 1), poisoned, x
        )
        assert_bits(y, expected)
        dw, dx = pullback(y)
        assert np.isfinite(dx).all() and np.isfinite(dw).all() and not np.any(dw[~kept])


def test_a_real_factor_stays_real():
    infinite = np.array([complex(np.inf, 1)])
    for w, x in [(np.ones(1), infinite), (infinite, np.ones(1))]:
        assert_bits(jaxext.sparse_matmul(w, [0], [0], x, 1), infinite)
        assert_bits(jaxext.sampled_dot(w, [0], x, [0]), infinite)


@pytest.mark.parametrize("platform", ["cpu", "cuda"])
def test_nothing_of_m_rows_is_stored(platform):
    def gradients(w, rows, cols, x):
        def loss(w, x):
            return jax.vmap(lambda x: jaxext.sparse_matmul(w, rows, cols, x, 5), 2)(x).real.sum()

        return jax.value_and_grad(loss, (0, 1))(w, x)

    module = lowered(gradients, W[:, 0].real, ROWS, COLS, X, platform=platform)
    assert sorted(calls_in(module)) == ["sampled_dot", "sparse_matmul", "sparse_matmul"]
    assert "<150xf64>" in module and "<150xcomplex" not in module and "<150x2" not in module
    assert "<150x3" not in module and not uses_xla_indexing(module)


def test_dtypes_promote(either_precision):
    x = values(random, (7, 2), "float32")
    for w in ([1] * 150, np.ones((150, 1), np.float16), np.ones(150, bool)):
        assert_same(
            jaxext.sparse_matmul(w, ROWS, COLS, x, 5), jaxext.sparse_matmul(None, ROWS, COLS, x, 5)
        )
    assert jaxext.sparse_matmul(W[:, 0].real, ROWS, COLS, x + 0j, 5).dtype == jnp.result_type(
        complex
    )


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: jaxext.sparse_matmul(W[:9], ROWS, COLS, X, 5),
            ValueError,
            r"\(150,\) or \(150, 2\)",
        ),
        (lambda: jaxext.sparse_matmul(2.0, ROWS, COLS, X, 5), ValueError, r"has shape \(\)"),
        (lambda: jaxext.sparse_matmul(W, ROWS[1:], COLS, X, 5), ValueError, r"\(149,\) and \(150,"),
        (
            lambda: jaxext.sparse_matmul(W, ROWS, 1.0 * COLS, X, 5),
            TypeError,
            "cols must have an int",
        ),
        (lambda: jaxext.sparse_matmul(W, ROWS, COLS, 1.0, 5), ValueError, "x must have an axis"),
        (
            lambda: jaxext.sparse_matmul(W, ROWS, COLS, X, -5),
            ValueError,
            "num_rows must not be neg",
        ),
        (
            lambda: jaxext.sparse_matmul(W, ROWS, COLS, X, 2**31),
            ValueError,
            "at most 2147483647 rows",
        ),
        (
            lambda: jaxext.sparse_matmul(None, ROWS, COLS, ROWS, 5),
            TypeError,
            "x of dtype int64. Cast",
        ),
        (lambda: jaxext.sparse_matmul(W, jaxext.plan(ROWS, 4), COLS, X, 5), ValueError, "size 4"),
        (lambda: jaxext.sampled_dot(A[:, 0], ROWS, X, COLS), ValueError, "agree after their first"),
        (
            lambda: jaxext.sampled_dot(A, ROWS, X, COLS, keep=3),
            ValueError,
            "keep must be from 0 to 2",
        ),
    ],
)
def test_errors_come_while_tracing(call, error, message):
    with pytest.raises(error, match=message):
        jax.eval_shape(call)


def test_rows_that_are_sorted_only_once_the_program_has_wrapped_them():
    rows = np.arange(300, dtype=np.int32) // 3
    cols, x = rows % 7, np.arange(7.0)

    def product(given):
        wrapped = jax.lax.select(given < 0, given + 100, given)
        return jaxext.sparse_matmul(None, wrapped, cols, x, 100, indices_are_sorted=True)

    found = jax.jit(product)(np.where(rows % 2, rows - 100, rows))
    assert found.tolist() == np.bincount(rows, x[cols]).tolist()
