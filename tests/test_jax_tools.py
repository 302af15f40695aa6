"""`checkify` and `jet`."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify, jet
from support import assert_close, normal

import jaxext

X, PAIR = np.arange(1.0, 7), np.array([0, 1])
TAPS = [np.array([[0.5], [2.0]])]

# Each takes an array of 6 and two indices.
INDEXING = {
    "take": lambda x, i: jaxext.take(x, i),
    "get": lambda x, i: jaxext.at(x)[i].get(),
    "set": lambda x, i: jaxext.at(x)[i].set(x[:2]),
    "multiply": lambda x, i: jaxext.at(x)[i].multiply(x[:2]),
    "scatter_add": lambda x, i: jaxext.scatter_add(x, i, x[:2]),
    "take_along_axis": lambda x, i: jaxext.take_along_axis(x, i),
    "segment_sum": lambda x, i: jaxext.segment_sum(x[:2], i, 6),
    "segment_max": lambda x, i: jaxext.segment_max(x[:2], i, 6)[1:2],
    "segment_prod": lambda x, i: jaxext.segment_prod(x[:2], i, 6),
    "segment_mean": lambda x, i: jaxext.segment_mean(x[:2], i, 6),
    "segment_logsumexp": lambda x, i: jaxext.segment_logsumexp(x[:2], i, 6)[1:2],
    "segment_softmax": lambda x, i: jaxext.segment_softmax(x[:2], i, 6),
    "rows": lambda x, i: jaxext.sparse_matmul(x[:2], i, PAIR, x, 6),
    "columns": lambda x, i: jaxext.sparse_matmul(x[:2], PAIR, i, x, 2),
    "sampled_dot": lambda x, i: jaxext.sampled_dot(x, PAIR, x, i),
    "plan": lambda x, i: jaxext.take(x, jaxext.plan(i, 6)),
}
SEVERAL_AXES = {
    "two arrays": lambda x, i: jaxext.at(x.reshape(2, 3))[PAIR, i].get(),
    "slices": lambda x, i: jaxext.at(jnp.stack([x] * 6))[i, :5].get(),
    "added slices": lambda x, i: jaxext.at(jnp.stack([x] * 6))[i, :5].add(x[:5]),
    "patches": lambda x, i: jaxext.patches(x, i[:, None], 2),
    "add_patches": lambda x, i: jaxext.add_patches(x, i[:, None], x[:2]),
    "interpolate": lambda x, i: jaxext.interpolate(x, i[:, None], [x.reshape(2, 3)]),
    "spread": lambda x, i: jaxext.spread(x, i[:, None], [x.reshape(2, 3)], x[:2]),
}
NEVER_OUT_OF_RANGE = {
    "clip": lambda x, i: jaxext.take(x, i, mode="clip"),
    "wrap": lambda x, i: jaxext.at(x)[i].add(x[:2], mode="wrap"),
    "window": lambda x, i: jaxext.prefix(jaxext.window(x, i[1], 9), i[0] + 2),
    "trace": lambda x, i: jaxext.trace(x.reshape(2, 3), i[1]),
    "partial_trace": lambda x, i: jaxext.partial_trace(x[:, None] * x[None], (2, 3), 0),
    "max": lambda x, i: jaxext.max(x.reshape(2, 3), 1),
    "matrix": lambda x, i: (
        jaxext.sparse_matrix((TAPS[0][:, 0], (PAIR, [8, 1])), (2, 6), padded=True) @ x
    ),
}


@functools.cache
def checked(function, errors):
    return jax.jit(checkify.checkify(function, errors))


def reported(function, *arguments, errors=checkify.index_checks):
    error, result = checked(function, errors)(*arguments)
    assert_close(result, function(*arguments))
    return error.get() or ""


@pytest.mark.parametrize("name", [*INDEXING, *SEVERAL_AXES])
def test_an_index_out_of_range_is_reported(name):
    function = (INDEXING | SEVERAL_AXES)[name]
    wanted = "index 8 is out of bounds for axis 0 with size 6" if name in INDEXING else "number 1,"
    assert wanted in reported(function, X, np.array([1, 8]))
    assert not reported(function, X, np.array([1, 2]))


@pytest.mark.parametrize("name", NEVER_OUT_OF_RANGE)
def test_what_is_defined_everywhere_is_not_reported(name):
    assert not reported(NEVER_OUT_OF_RANGE[name], X, np.array([1, 8]))


def test_reports_survive_grad_vmap_and_scan():
    def total(x, i):
        return jaxext.take(x, i).sum()

    for function in [
        jax.grad(total),
        jax.vmap(total, (None, 0)),
        lambda x, i: jax.lax.map(lambda i: total(x, i), i),
    ]:
        assert "index -7 " in reported(function, X, np.array([[-6], [-7]]))
        assert not reported(function, X, np.array([[-6], [5]]))


def test_nan_checks():
    def total(x):
        return jaxext.segment_sum(x, [0, 0], 1)

    assert "nan" in reported(total, np.array([np.inf, -np.inf]), errors=checkify.nan_checks)
    assert not reported(total, np.array([np.inf, 1]), errors=checkify.nan_checks)


FUNCTIONS = INDEXING | SEVERAL_AXES | NEVER_OUT_OF_RANGE
FUNCTIONS |= {
    f"the gradient of {name}": jax.grad(lambda x, i, f=FUNCTIONS[name]: (f(x, i) ** 2).sum())
    for name in ["take", "set", "max", "segment_max", "segment_prod", "rows", "spread"]
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_jet_gives_the_derivatives_of_nested_jvps(name):
    series = list(normal(np.random.default_rng(0), (2 if "gradient" in name else 3, 6)))

    def function(x):
        # As an argument of a jit, the indices have a series too.
        return jax.jit(FUNCTIONS[name])(jnp.sin(x), np.array([1, 1]))

    def along(t):
        return function(X + sum(x * t**k / math.factorial(k) for k, x in enumerate(series, 1)))

    def derivatives(t, order):
        if order == 0:
            return [along(t)]
        lower, higher = jax.jvp(lambda t: derivatives(t, order - 1), (t,), (1.0,))
        return [*lower, higher[-1]]

    expected = jax.jit(lambda t: derivatives(t, len(series)))(0.0)
    assert_close(jet.jet(function, [X], [series]), expected, 1e-9)
