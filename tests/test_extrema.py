import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import (
    DTYPES,
    assert_close,
    assert_same,
    compiled,
    normal,
    pick,
    random_shape,
    values,
    with_pullback,
)

import jaxext


@pytest.mark.parametrize("seed", range(30))
def test_values_and_split_gradients_match_jax(seed):
    random = np.random.default_rng(seed)
    x = values(
        random, random_shape(random, 0, 4), DTYPES[seed] if seed < len(DTYPES) else "float64"
    )
    some = tuple(
        int(a) - seed % 2 * x.ndim for a in random.permutation(x.ndim)[: random.integers(4)]
    )
    name, options = (
        pick(random, ["max", "min"]),
        {"axis": pick(random, [None, some, some]), "keepdims": seed % 3 == 0},
    )
    ours, theirs = (lambda x, m=module: getattr(m, name)(x, **options) for module in (jaxext, jnp))
    assert_same(ours(x), theirs(x))
    if x.dtype == np.float64:
        assert_close(with_pullback(ours)(x), with_pullback(theirs)(x))


def test_first_is_in_row_major_order():
    x = np.array([[[1.0, 0], [3, 3]], [[1, 0], [3, 1]]])
    gradient = jax.grad(lambda x: jaxext.max(x, (2, 0), ties="first").sum())(x)
    assert gradient.tolist() == [[[1, 0], [1, 0]], [[0, 0], [0, 0]]]
    assert (
        jax.grad(lambda x: jaxext.min(x, ties="first"))(x).ravel().tolist() == np.eye(8)[1].tolist()
    )


@pytest.mark.parametrize("ties", ["split", "first"])
def test_nan_propagates_and_infinities_keep_finite_weights(ties):
    assert np.isnan(jaxext.max([1, np.nan, 3], ties=ties))
    assert np.isnan(jaxext.min([1, np.nan, 3], ties=ties))
    assert jax.grad(lambda x: jaxext.max(x, ties=ties))(jnp.full(4, -np.inf)).sum() == 1


def test_many_ties_in_half_precision():
    gradient = jax.grad(jaxext.max)(jnp.ones(2**17, np.float16))
    assert np.asarray(gradient, float).sum() == 1


@pytest.mark.parametrize("ties", ["split", "first"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_weights_sum_to_one_under_jit_and_scan(ties, dtype):
    rows = normal(np.random.default_rng(0), (50, 333), dtype)

    def weights(_, x):
        return None, jax.grad(
            lambda shift: jaxext.max(jnp.tanh(x * 1.7 + 0.3) * x / 3 + shift, ties=ties)
        )(0 * x)

    found = np.asarray(jax.jit(lambda rows: lax.scan(weights, None, rows)[1])(rows), float)
    np.testing.assert_allclose(found.sum(1), 1, atol=0.01)


@pytest.mark.parametrize(
    "maximum",
    [
        lambda y: jaxext.max(y, 1),
        lambda y: jaxext.segment_max(y, np.arange(64) % 3, 3),
        lambda y: jaxext.at(y)[np.arange(3)].max(0.0),
    ],
)
def test_the_input_is_computed_once(maximum):
    """This is why the gradient is finite: no second copy exists to be rounded differently.

    Left alone, XLA's CPU compiler repeats a cheap function of one array in each of its consumers.
    """
    gradient = jax.grad(lambda y: maximum(y).sum())
    assert compiled(lambda x: gradient(jnp.floor(x)), jnp.ones((64, 333))).count(" floor(") == 1


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16", "float16", "complex64"])
def test_a_subnormal_wins_the_gradient_from_zero(dtype):
    tiny = jnp.finfo(dtype).smallest_subnormal
    x, one = np.array([0, tiny], jnp.dtype(dtype)), np.ones((), jnp.dtype(dtype))
    for function in [
        jaxext.max,
        lambda x: jaxext.max(x, ties="first"),
        lambda x: jaxext.at(x[:1])[np.array([0])].max(x[1:])[0],
        lambda x: jaxext.segment_max(x, [0, 0])[0],
    ]:
        assert jax.vjp(function, x)[1](one)[0].tolist() == [0, 1]
    assert jax.vjp(jaxext.min, x)[1](one)[0].tolist() == [1, 0]


def test_the_two_zeros_tie():
    assert jax.grad(jaxext.max)(np.array([0.0, -0.0])).tolist() == [0.5, 0.5]


def test_no_array_of_indices_is_made():
    x = jax.ShapeDtypeStruct((512, 512), np.float32)
    for axis in (None, 0, 1):
        program = jax.jit(lambda x, axis=axis: jaxext.max(x, axis)).lower(x).compile()
        assert program.memory_analysis().temp_size_in_bytes < 512 * 512 // 4


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize(("name", "winner"), [("max", 2j), ("min", -3j)])
def test_the_sign_of_a_zero_real_part_does_not_outrank_the_imaginary_part(name, winner, dtype):
    x = np.array([-1j, 2j, -3j], dtype)
    x.real = 0.0, -0.0, 0.0
    ids = np.zeros(3, int)
    assert getattr(jaxext, name)(x) == getattr(jaxext, f"segment_{name}")(x, ids)[0] == winner
    assert getattr(jaxext.at(x[:1])[ids], name)(x)[0] == winner
    with jaxext.enabled():
        assert getattr(jax.ops, f"segment_{name}")(x, ids, 1)[0] == winner
    ties = np.array([0.0, 1, -0.0, 1]).view(complex).astype(dtype)
    assert np.signbit(getattr(jaxext, name)(ties).real) == (name == "min")
