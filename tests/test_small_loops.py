"""What XLA runs for our own functions has the kernels' bits, and only what should is left to it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import (
    DTYPES,
    ON_CPU_KERNELS,
    assert_bits,
    calls_in,
    lowered,
    normal,
    uses_xla_indexing,
)

import jaxext
from jaxext._core import bits
from jaxext._core.ops import Op
from jaxext._tools import reference
from jaxext._tools.cases.case import random_values


def in_a_loop(function):
    return lambda x, *rest: lax.scan(lambda _, x: (None, function(x, *rest)), None, x[None])[1][0]


def assert_by_xla(function, arrays, expected):
    program = jax.jit(in_a_loop(function)).lower(*arrays)
    assert bool(calls_in(program.as_text())) != ON_CPU_KERNELS
    assert_bits(program.compile()(*arrays), expected)


def near_the_subnormals(random, shape, dtype):
    """Any mantissa and sign, with exponents from the least to beyond where `bits` changes ways."""
    limits, unsigned = np.finfo(dtype), f"u{np.dtype(dtype).itemsize}"
    exponents = random.choice([0, 0, 1, 2, 22, 25, 26, 52, 55, 62, 63, 64, 65], shape)
    mantissas = random.integers(2**limits.nmant, size=shape) >> random.choice([0, 20, 60], shape)
    sizes = (exponents << limits.nmant | mantissas).astype(unsigned).view(dtype)
    return np.where(random.random(shape) < 0.5, sizes, -sizes)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_sum_by_bits_is_numpys(dtype):
    a, b = near_the_subnormals(np.random.default_rng(0), (2, 400000), dtype)
    special = np.array([0, -0.0, np.inf, -np.inf, np.nan, np.finfo(dtype).max, 1], dtype)
    a[:49], b[:49] = (each.ravel() for each in np.meshgrid(special, special))
    with np.errstate(all="ignore"):
        assert_bits(jax.jit(lambda a, b: bits.combined(Op.ADD, a, b))(a, b), a + b)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("method", ["get", "set", "add", "min", "max"])
def test_lookups(dtype, method):
    x, updates = (random_values(f"{k}", (k, 3), dtype, special=True) for k in (5, 40))
    indices = np.random.default_rng(0).integers(-7, 7, 40, np.int32)
    bins = np.where((indices < -5) | (indices > 4), 5, indices % 5)
    is_half = "float16" in dtype
    if method == "get":
        expected = reference.gather(x[None], bins, 1)[0]
        assert_by_xla(lambda x, i: jaxext.take(x, i, 0, fill_value=1), (x, indices), expected)
    elif (method, dtype) != ("add", "bool"):

        def function(x, i, u):
            return getattr(jaxext.at(x)[i], method)(u)

        expected = reference.scatter_rows(method, x, bins, updates)
        if is_half and method == "add":
            assert calls_in(jax.jit(in_a_loop(function)).lower(x, indices, updates).as_text())
        else:
            assert_by_xla(function, (x, indices, updates), expected)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "complex128", "int8"])
@pytest.mark.parametrize("name", ["min", "max"])
def test_extremes(dtype, name):
    x = random_values(name, (4, 50), dtype, special=True)
    x[:, :1] = np.array([[0], [-0.0], [0], [-0.0]]).astype(x.dtype)
    if dtype != "int8":
        x[1, 1], x[2, 2] = np.nan, -np.float32(np.nan)
    expected = reference.scatter_rows(name, x[:1], np.zeros(4, int), x)[0]
    assert_by_xla(lambda x: getattr(jaxext, name)(x, 0), (x,), expected)


@pytest.mark.parametrize("m", [1, 63])
def test_a_product_is_not_contracted_into_the_sum(m):
    random = np.random.default_rng(m)
    x, (a, b) = normal(random, (9, 8), "float32"), normal(random, (2, m, 8), "float32")
    indices = random.integers(9, size=m)
    expected = reference.scatter_rows("add", x, indices, a * b)
    assert_by_xla(lambda x, i, a, b: jaxext.scatter_add(x, i, a * b), (x, indices, a, b), expected)


def test_a_sum_from_zeros_is_never_minus_zero():
    assert_by_xla(lambda u: jaxext.segment_sum(u, [0], 1), (np.array([-0.0]),), np.zeros(1))


@pytest.mark.parametrize(("m", "method"), [(64, "add"), (2, "multiply"), (10**5, "set")])
def test_what_keeps_its_call(m, method):
    function = in_a_loop(lambda x, i: getattr(jaxext.at(x)[i], method)(2))
    assert calls_in(jax.jit(function).lower(np.ones(9), np.zeros(m, int)).as_text())


@pytest.mark.parametrize("platform", ["cpu", "cuda"])
@pytest.mark.parametrize("index", [np.s_[1:-1, 2:], np.s_[3, :5], np.s_[..., 1:]], ids=str)
def test_a_plain_slice_is_a_slice_at_any_size(platform, index):
    def function(x):
        return jaxext.at(x)[index].set(2 * jaxext.at(x)[index].get())

    x = normal(np.random.default_rng(0), (3, 300, 400), "complex64")
    module = lowered(jax.vmap(function), x, platform=platform)
    assert not calls_in(module) and not uses_xla_indexing(module)
    expected = x[0].copy()
    expected[index] *= 2
    assert_bits(jax.jit(jax.vmap(function))(x)[0], expected)


def test_eager_slices_of_one_size_are_compiled_once(caplog):
    x = jnp.arange(40.0).reshape(20, 2)
    for k in range(4):
        with jax.log_compiles(k > 0):
            found = jaxext.at(x)[k : k + 4].get(), jaxext.at(x)[k : k + 4, [0]].add(1)
        expected = np.array(x)
        expected[k : k + 4, 0] += 1
        assert_bits(found[0], np.array(x)[k : k + 4])
        assert_bits(found[1], expected)
    assert "Compiling" not in caplog.text
    with jax.log_compiles():
        jaxext.at(x)[:7].get()
    assert "Compiling" in caplog.text
