import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import (
    DTYPES,
    assert_close,
    assert_same,
    hostile_indices,
    pick,
    random_shape,
    tame,
    values,
    with_pullback,
)

import jaxext

NAMES = ["segment_sum", "segment_max", "segment_min"]


@pytest.mark.parametrize(
    ("name", "dtype"), [(n, d) for n in NAMES for d in DTYPES if (n, d) != ("segment_sum", "bool")]
)
def test_values_match_jax(name, dtype):
    random = np.random.default_rng([len(dtype), *name.encode()])
    data = values(random, (12, *random_shape(random, 0, 2)), dtype)
    ids = hostile_indices(random, (12,), 6, pick(random, ["int8", "int64", "uint32"]))
    mode = pick(random, [None, "clip", "promise_in_bounds"])
    theirs = jax.jit(lambda data: getattr(jax.ops, name)(data, tame(ids, 6), 6, mode=mode))
    assert_same(getattr(jaxext, name)(data, ids, 6, mode=mode), theirs(data))


@pytest.mark.parametrize("name", NAMES)
def test_gradients_with_ties_match_jax_under_vmap(name):
    random = np.random.default_rng(0)
    data, ids = values(random, (3, 30, 2)), random.integers(4, size=(3, 30))

    def mapped(module):
        return with_pullback(
            lambda x: jax.vmap(lambda x, i: getattr(module, name)(x, i, 4))(x, ids)
        )

    assert_close(mapped(jaxext)(data), mapped(jax.ops)(data))


def test_empty_segments_and_dropped_data_get_finite_gradients():
    gradient = jax.grad(lambda x: jaxext.segment_max(x, [0, 0, -1, 7], 3)[0])(
        np.array([1.0, 2, 9, 0])
    )
    assert gradient.tolist() == [0, 1, 0, 0]


def test_the_number_of_segments_may_be_inferred():
    assert jaxext.segment_sum([1, 2, 3], [2, 0, 2]).tolist() == [2, 0, 4]
    assert jax.jit(lambda x: jaxext.segment_min(x, [1, 0, 1]))(np.array([4, 2, 3])).tolist() == [
        2,
        3,
    ]
    assert jaxext.segment_sum([1, 2], jaxext.plan([0, -1], 3), bucket_size=1).tolist() == [1, 0, 0]


def test_a_sum_of_weakly_typed_data_is_strongly_typed_as_in_jax():
    data, ids = jnp.broadcast_to(1.0, (3,)), np.array([0, 1, 0])
    assert data.weak_type
    assert_same(jaxext.segment_sum(data, ids, 2), jax.ops.segment_sum(data, ids, 2))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_the_first_winning_position(name, dtype):
    random = np.random.default_rng(0)
    data, ids = values(random, (300, 3), dtype), random.integers(-1, 42, 300)
    ids[ids == 7] = 8
    if jnp.issubdtype(data.dtype, jnp.inexact):
        data[random.random(data.shape) < 0.05] = np.nan
        data[ids == 3], data[ids == 4] = np.inf, -np.inf
    if data.dtype.kind == "c":
        data[ids == 5], data[ids == 6] = complex(-np.inf, -1), complex(np.inf, 1)
    members = [np.flatnonzero(ids == i) for i in range(40)]
    expected = [own[getattr(np, name)(data[own], 0)] if own.size else [-1] * 3 for own in members]
    assert_same(getattr(jaxext, f"segment_{name}")(data, ids, 40), np.array(expected))


def test_a_subnormal_beats_zero():
    assert jaxext.segment_argmax(np.array([0, 1e-45, 0], np.float32), [0, 0, 0]).tolist() == [1]
