"""`segment_mean`, `segment_logsumexp` and `segment_softmax`."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import logsumexp
from support import assert_bits, assert_close, lowered, normal, with_pullback

import jaxext

FUNCTIONS = jaxext.segment_mean, jaxext.segment_logsumexp, jaxext.segment_softmax
IDS = np.array([2, 0, 2, 2, 1, 0, 2])


def by_hand(name, data):
    groups = [data[np.flatnonzero(IDS == i)] for i in range(3)]
    if name == "segment_mean":
        return jnp.stack([group.mean(0) for group in groups])
    logs = jnp.stack([logsumexp(group, 0) for group in groups])
    return logs if name == "segment_logsumexp" else jnp.exp(data - logs[IDS])


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_values_and_two_orders_of_derivatives(function, dtype):
    data = normal(np.random.default_rng(0), (7, 2), dtype) + 800

    def derivatives(f):
        return jax.jvp(with_pullback(f), [data], [data - 800])

    expected = derivatives(lambda x: by_hand(function.__name__, x))
    assert_close(derivatives(lambda x: function(x, IDS, 3)), expected)


@pytest.mark.parametrize("dtype", ["float32", "complex128", "bfloat16"])
def test_empty_segments_padding_and_infinities(dtype):
    inf = np.inf
    data = jnp.array([-inf, -inf, np.nan, inf, 5, -inf, inf, inf, 1], dtype)
    ids = [0, 0, -1, 9, 2, 2, 3, 3, 3]
    for function, expected in [
        (jaxext.segment_logsumexp, [-inf, -inf, 5, inf]),
        (jaxext.segment_softmax, [0, 0, 0, 0, 1, 0, 0.5, 0.5, 0]),
    ]:
        result, (gradient,) = with_pullback(lambda x, f=function: f(x, ids, 4))(data)
        assert result.dtype == data.dtype and result.tolist() == expected
        assert jnp.isfinite(gradient).all() and not gradient[:4].any()
    assert jaxext.segment_mean(data[2:5], ids[2:5], 3).tolist() == [0, 0, 5]


def test_a_nan_spoils_its_own_segment_only():
    for function in FUNCTIONS:
        result = function([np.nan, 1.0, 1.0], [0, 0, 1])
        assert np.isnan(result[:-1]).all() and result[-1] == 1


def test_integers_and_halves_do_not_overflow():
    assert jaxext.segment_mean(np.int8([100, 101]), [0, 0]).tolist() == [100.5]
    assert jaxext.segment_mean([True, False], [0, 0]).tolist() == [0.5]
    assert jaxext.segment_mean(np.full(70000, 3, np.float16), np.zeros(70000, int)).tolist() == [3]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_plans_hints_modes_and_vmap_keep_the_bits(function):
    random = np.random.default_rng(1)
    data, ids = normal(random, (2, 300, 3)), np.sort(random.integers(-1, 5, (2, 300)))
    expected = jnp.stack([function(x, i, 4) for x, i in zip(data, ids, strict=True)])
    assert_bits(jax.vmap(lambda x, i: function(x, i, 4))(data, ids), expected)
    assert_bits(function(data[0], jaxext.plan(ids[0], 4)), expected[0])
    assert_bits(function(data[0], ids[0], 4, indices_are_sorted=True), expected[0])
    assert_bits(function(data[0], ids[0], 4, mode="promise_in_bounds"), expected[0])
    assert_bits(function(data[0], ids[0], 4, mode="wrap"), function(data[0], ids[0] % 4, 4))


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_gpu_orders_the_ids_once_for_the_value_and_the_gradient(function):
    both = jax.value_and_grad(lambda x, ids: (function(x, ids, 5) ** 2).sum())
    module = lowered(both, np.ones(999), np.arange(999))
    scatters = re.findall(r"jaxext_cuda_scatter_v1.*", module)
    assert module.count("stablehlo.sort") == 1 and len(scatters) >= 2
    assert all(call.count("tensor<999xui32>") == 2 for call in scatters)


@pytest.mark.parametrize(
    ("data", "weights"), [([1, np.inf], [0, 1]), ([np.inf, -np.inf, np.inf], [0.5, 0, 0.5])]
)
def test_the_gradient_of_logsumexp_is_the_softmax_at_infinity_too(data, weights):
    data, ids = jnp.array(data), [0] * len(data)
    gradient = jax.grad(lambda x: jaxext.segment_logsumexp(x, ids)[0])(data)
    assert gradient.tolist() == jaxext.segment_softmax(data, ids).tolist() == weights


@pytest.mark.parametrize("ddof", [0, 1])
def test_variance_leaves_padding_out_of_values_and_gradients(ddof):
    data, ids = np.array([1e8 + 1j, np.nan, 1e8 + 3, 7, 1e8 - 4j]), [0, -1, 0, 2, 0]
    found, pullback = jax.vjp(lambda x: jaxext.segment_var(x, ids, 3, ddof), data)
    np.testing.assert_allclose(found, [np.var(data[::2], ddof=ddof), 0, 0])
    (slope,) = pullback(np.ones(3))
    assert np.isfinite(slope).all() and slope[1] == 0


@pytest.mark.parametrize("n", [3, 30])
def test_log_softmax_where_softmax_is_zero(n):
    data, ids = np.array([0, -2000, np.nan, -np.inf, 5]), [0, 0, -1, 1, 2]
    found, pullback = jax.vjp(lambda x: jaxext.segment_log_softmax(x, ids, n), data)
    assert found.tolist() == [0, -2000, -np.inf, -np.inf, 0]
    assert pullback(np.array([0, 1.0, 0, 0, 1]))[0].tolist() == [-1, 1, 0, 0, 0]
