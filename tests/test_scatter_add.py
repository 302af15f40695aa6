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

SUMMABLE = [dtype for dtype in DTYPES if dtype != "bool"]


@pytest.mark.parametrize("seed", range(60))
def test_scatter_add_and_its_gradient_match_jax(seed):
    random = np.random.default_rng(seed)
    with jax.enable_x64(seed % 4 > 0):
        operand = values(random, random_shape(random, 1, 4), SUMMABLE[seed % len(SUMMABLE)])
        axis = int(random.integers(operand.ndim))
        n = operand.shape[axis]
        indices = hostile_indices(random, random_shape(random), n, pick(random, INDEX_DTYPES))
        shape = (*operand.shape[:axis], *indices.shape, *operand.shape[axis + 1 :])
        updates = values(random, shape[pick(random, [0, 0, 1, 9]) :], operand.dtype)
        mode = pick(random, [None, "drop", "fill", "clip", "promise_in_bounds"])
        given = jnp.asarray(indices) if seed % 4 > 1 else indices
        given_axis = axis - seed % 2 * operand.ndim
        index = (*[slice(None)] * axis, tame(indices, n))
        assert_same(
            with_pullback(lambda x, u: jaxext.scatter_add(x, given, u, given_axis, mode=mode))(
                operand, updates
            ),
            with_pullback(lambda x, u: x.at[index].add(u, mode=mode))(operand, updates),
        )


@pytest.mark.parametrize(
    ("operand", "updates"),
    [
        (np.ones(3, np.complex64), np.float32(2)),
        (np.ones(3, np.float16), 2.5),
        (np.ones(3, np.uint8), 200),
        (np.ones(3, np.uint32), 2**32 - 2),
        (np.ones(3, np.int32), np.array([True, False])),
        (1.0, 2),
    ],
)
def test_promotion_and_weak_types(operand, updates, either_precision):
    indices = np.array([1, 1])
    operand = jnp.broadcast_to(operand, (3,))
    assert_same(jaxext.scatter_add(operand, indices, updates), operand.at[indices].add(updates))


def test_an_unsafe_cast_warns_as_in_jax():
    operand, indices = jnp.ones(3, np.int32), np.array([1, 1])
    with pytest.warns(FutureWarning):
        expected = operand.at[indices].add(0.75)
    with pytest.warns(FutureWarning, match="cannot be cast safely"):
        assert_same(jaxext.scatter_add(operand, indices, 0.75), expected)


def test_lists_and_masks():
    assert jaxext.scatter_add([1, 2, 3], [0, -1, 0], [10, 20, 30]).tolist() == [41, 2, 23]
    assert jaxext.scatter_add([1, 2, 3], [True, False, True], [10, 20]).tolist() == [11, 2, 23]


def test_the_operand_is_left_alone_unless_donated():
    operand = jnp.zeros(100)
    assert jaxext.scatter_add(operand, [3], 1.0).sum() == 1
    assert operand.sum() == 0
    twice = jax.jit(lambda x: (jaxext.scatter_add(x + 1, [3], 1.0), x + 1))(operand)
    assert [each.sum() for each in twice] == [101, 100]


def test_one_array_may_be_both_operand_and_updates():
    reverse = jax.jit(lambda x: jaxext.at(x)[np.arange(8)[::-1]].set(x), donate_argnums=0)
    assert reverse(jnp.arange(8.0)).tolist() == [7, 6, 5, 4, 3, 2, 1, 0]


@pytest.mark.parametrize("empty", range(5), ids=["batch", "outer", "n", "m", "inner"])
@pytest.mark.parametrize("method", ["get", "add", "set", "max"])
def test_every_axis_empty_in_turn(empty, method):
    batch, outer, n, m, inner = (0 if axis == empty else 2 for axis in range(5))
    operand, updates = np.ones((batch, outer, n, inner)), np.full((batch, outer, m, inner), 2.0)
    indices = np.broadcast_to(np.arange(m), (batch, m))

    def apply(x, i, u):
        selection = jaxext.at(x)[:, i]
        return (
            selection.get(mode="fill", fill_value=0)
            if method == "get"
            else getattr(selection, method)(u)
        )

    if method == "get" and n == 0:
        with pytest.raises(TypeError):  # As in JAX.
            jax.vmap(apply)(operand, indices, updates)
        return
    out, gradients = with_pullback(lambda x, u: jax.vmap(apply)(x, indices, u))(operand, updates)
    assert_same(out, np.zeros_like(updates) if method == "get" else operand)
    assert [each.shape for each in gradients] == [operand.shape, updates.shape]


def test_gradient_of_an_empty_take():
    assert jax.grad(lambda a: jaxext.take(a, [], 0).sum())(jnp.ones((0, 3))).shape == (0, 3)
    assert jax.grad(lambda a: jaxext.take(a, [], 0).sum())(jnp.ones(2)).tolist() == [0, 0]
