import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import (
    DTYPES,
    INDEX_DTYPES,
    assert_same,
    hostile_indices,
    pick,
    random_shape,
    tame,
    values,
    with_pullback,
)

import jaxext


@pytest.mark.parametrize("seed", range(60))
def test_take_and_its_gradient_match_jax(seed):
    random = np.random.default_rng(seed)
    with jax.enable_x64(seed % 4 > 0):
        a = values(random, random_shape(random, 1, 4), DTYPES[seed % len(DTYPES)])
        axis = pick(random, [None, *range(-a.ndim, a.ndim)])
        n = a.size if axis is None else a.shape[axis]
        indices = hostile_indices(random, random_shape(random), n, pick(random, INDEX_DTYPES))
        options = {
            "mode": pick(random, [None, "fill", "clip", "wrap"]),
            "fill_value": pick(random, [None, 1]),
        }
        given = jnp.asarray(indices) if seed % 4 > 1 else indices
        assert_same(
            with_pullback(lambda a: jaxext.take(a, given, axis, **options))(a),
            with_pullback(lambda a: jnp.take(a, tame(indices, n), axis, **options))(a),
        )


@pytest.mark.parametrize(
    "indices",
    [
        2,
        -1,
        [],
        [[0, 1], [3, -4]],
        (1, 2),
        range(3),
        np.uint8(3),
        np.array([True, False]),
        np.arange(8)[::-3] % 4,
        np.array([1, 2], ">i4"),
        [np.int16(1), jnp.asarray(2)],
    ],
    ids=repr,
)
def test_indices_as_users_write_them(indices, either_precision):
    a = [[1.0, 2, 3, 4], [5, 6, 7, 8]]
    expected = np.take(a, np.asarray(indices, int), -1)
    np.testing.assert_array_equal(jaxext.take(a, indices, -1), expected, strict=False)
    assert jax.jit(lambda: jaxext.take(a, indices, -1))().shape == expected.shape


def test_a_list_may_hold_tracers():
    assert jax.jit(lambda i: jaxext.take(jnp.arange(5), [i, i + 2]))(1).tolist() == [1, 3]


@pytest.mark.parametrize("index", [2**32 + 1, -(2**32) + 1, 2**63 + 1, 10**30])
def test_large_indices_are_never_truncated(index, either_precision):
    a = jnp.arange(7.0)
    assert np.isnan(jaxext.take(a, [index, -1])).tolist() == [True, False]
    assert jaxext.take(a, index, mode="wrap") == index % 7
    assert jaxext.take(a, index, mode="clip") == (6 if index > 0 else 0)
    assert jaxext.take(a, jaxext.plan([index], 7), mode="wrap") == index % 7
    assert np.isnan(jaxext.at(a[None])[0, [index]].get(mode="fill"))
    assert np.isnan(jaxext.take_along_axis(a, [index]))


def test_narrow_indices_wrap_on_an_axis_longer_than_their_range():
    a, indices = np.arange(1000), jnp.array([-1, -128, 127], np.int8)
    assert jaxext.take(a, indices).tolist() == [999, 872, 127]
    assert jaxext.at(a[None])[0, indices].get().tolist() == [999, 872, 127]
    assert jaxext.take_along_axis(a, indices).tolist() == [999, 872, 127]


def test_weak_type_and_fill_values_are_kept():
    weak = jnp.broadcast_to(1.5, (3,))
    assert_same(jaxext.take(weak, [0]), jnp.take(weak, np.array([0])))
    assert not np.signbit(jaxext.take(weak, 9, fill_value=0.0))
    assert np.signbit(jaxext.take(weak, 9, fill_value=-0.0))
    assert jaxext.take(np.ones(2, complex), 9, fill_value=2 - 3j) == 2 - 3j


@pytest.mark.parametrize("dtype", [jnp.int4, jnp.uint4, jnp.float8_e4m3fn])
def test_types_narrower_than_the_kernels_have(dtype):
    a = jnp.array([1, 2, 3], dtype)
    assert jaxext.take(a, [2, 7], fill_value=5).astype(int).tolist() == [3, 5]
    total = jaxext.scatter_add(a, [0, 0], a[1:])
    assert total.dtype == dtype and total.astype(int).tolist() == [6, 2, 3]


@pytest.mark.parametrize("seed", range(24))
def test_take_along_axis_and_its_gradient_match_jax(seed):
    random = np.random.default_rng(seed)
    shape = random_shape(random, 1, 4)
    axis = int(random.integers(-len(shape), len(shape)))
    # Any other axis of either array may be 1, and then broadcasts.
    arr_shape, index_shape = ([pick(random, [size, size, 1]) for size in shape] for _ in range(2))
    arr_shape[axis], index_shape[axis] = 4, int(random.integers(1, 7))
    arr = values(random, arr_shape, pick(random, ["complex128", "float32", "int8"]))
    indices = hostile_indices(random, index_shape, 4, pick(random, INDEX_DTYPES))
    options = {"mode": pick(random, [None, "clip", "fill"]), "fill_value": pick(random, [None, 2])}
    assert_same(
        with_pullback(lambda a: jaxext.take_along_axis(a, indices, axis, **options))(arr),
        with_pullback(lambda a: jnp.take_along_axis(a, tame(indices, 4), axis, **options))(arr),
    )


def test_take_along_axis_of_the_flattened_array():
    assert jaxext.take_along_axis([[1, 2], [3, 4]], [3, -4], None).tolist() == [4, 1]
