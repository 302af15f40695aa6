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
    pick,
    random_shape,
    uses_xla_indexing,
    values,
    with_pullback,
)

import jaxext

MODES = [None, "fill", "clip", "promise_in_bounds"]


def random_index(random, shape, margin):
    """Arrays that broadcast, among slices, integers, masks, None and an ellipsis."""
    grid, index, has_mask = random_shape(random, 1, 2, (2, 3)), [], random.random() < 0.2
    for n in shape:
        kind = pick(random, ["array", "array", "slice", "whole", "integer"])
        if kind == "array" and has_mask:
            index.append(random.permutation(n) < 2)
        elif kind == "array":
            index.append(
                random.integers(-n - margin, n + margin, [pick(random, [s, s, 1]) for s in grid])
            )
        elif kind == "integer":
            index.append(int(random.integers(-n, n)))
        else:
            parts = [
                pick(random, [None, 1, -2]),
                pick(random, [None, -1, 9]),
                pick(random, [None, 1, 2, -1]),
            ]
            index.append(slice(None) if kind == "whole" else slice(*parts))
    if random.random() < 0.3:
        start = random.integers(len(index))
        index[start : start + random.integers(1, 3)] = [...]
    if random.random() < 0.3:
        index.insert(random.integers(len(index) + 1), None)
    return tuple(index)


@pytest.mark.parametrize("seed", range(50))
def test_get_and_its_gradient_match_jax(seed):
    random = np.random.default_rng(seed)
    x = values(random, random_shape(random, 1, 4, (2, 3, 5)), pick(random, ["complex128", *DTYPES]))
    index = random_index(random, x.shape, margin=2)
    options = {"mode": pick(random, MODES), "fill_value": pick(random, [None, 1])}
    ours = with_pullback(lambda x: jaxext.at(x)[index].get(**options))
    assert_same(ours(x), with_pullback(lambda x: x.at[index].get(**options))(x))
    assert not uses_xla_indexing(lowered(ours, x))


@pytest.mark.parametrize("seed", range(60))
def test_updates_and_their_gradients_match_jax(seed):
    random = np.random.default_rng(seed)
    method = ["add", "subtract", "min", "max"][seed % 4]
    dtype = pick(
        random, ["float64", "float64", "int32", "uint8", "complex128" if seed % 4 < 2 else "int64"]
    )
    x = values(random, random_shape(random, 1, 4, (2, 3, 5)), dtype)
    mode = pick(random, MODES)
    # With promise_in_bounds, JAX's min and max give a gradient to updates that they dropped.
    index = random_index(random, x.shape, margin=0 if seed % 4 > 1 and dtype == "float64" else 2)
    updates = values(random, jax.eval_shape(lambda x: x[index], x).shape, dtype)
    ours = with_pullback(lambda x, u: getattr(jaxext.at(x)[index], method)(u, mode=mode))
    theirs = with_pullback(lambda x, u: getattr(x.at[index], method)(u, mode=mode))
    assert_close(ours(x, updates), theirs(x, updates))
    assert not uses_xla_indexing(lowered(ours, x, updates))


@pytest.mark.parametrize("seed", range(30))
def test_set_keeps_the_last_and_its_gradient_goes_there(seed):
    random = np.random.default_rng(seed)
    shape = random_shape(random, 1, 4, (2, 3, 5))
    index = random_index(random, shape, margin=0)
    cells = np.arange(np.prod(shape)).reshape(shape)[index]
    x, updates, cotangent = (normal(random, s, "complex128") for s in (shape, cells.shape, shape))
    last = {cell: i for i, cell in enumerate(np.ravel(cells))}
    expected, of_x, of_updates = x.copy(), cotangent.copy(), np.zeros_like(updates)
    for cell, i in last.items():
        expected.flat[cell], of_x.flat[cell], of_updates.flat[i] = (
            updates.flat[i],
            0,
            cotangent.flat[cell],
        )

    @jax.jit
    def both(x, updates):
        result, pullback = jax.vjp(lambda x, u: jaxext.at(x)[index].set(u), x, updates)
        return result, pullback(cotangent)

    assert_same(both(x, updates), (expected, (of_x, of_updates)))


@pytest.mark.parametrize(
    "index",
    [
        (),
        ...,
        True,
        False,
        (True, 1),
        (1, 2),
        np.s_[::-1, 1:3],
        np.s_[5:, [0]],
        np.s_[1, ..., None],
        np.arange(12).reshape(3, 4) % 3 == 0,
        np.zeros(3, bool),
        ([], []),
        (jax.ds(1, 2), np.array([3, 0])),
    ],
    ids=range(13),
)
def test_corners_of_the_syntax(index):
    x = jnp.arange(12.0).reshape(3, 4)
    theirs = jax.tree.map(
        lambda i: np.array(i, int) if isinstance(i, list) else i,
        index,
        is_leaf=lambda i: isinstance(i, list),
    )
    assert_same(jaxext.at(x)[index].get(), x[theirs])
    assert_same(jaxext.at(x)[index].set(-1), x.at[theirs].set(-1))


def test_each_axis_is_checked_by_itself():
    x, rows, columns = jnp.arange(12.0).reshape(3, 4), np.array([0, 1, -4]), np.array([5, -5, 9])
    assert np.isnan(jaxext.at(x)[rows, columns].get(mode="fill")).all()
    assert jaxext.at(x)[rows, columns].get().tolist() == [3, 4, 3]
    assert_same(jaxext.at(x)[rows, columns].set(0), x)
    assert not jax.grad(lambda x: jaxext.at(x)[rows, columns].get().sum())(x).any()


@pytest.mark.parametrize("index", [np.array([-1, 1]), (np.array([-1, 1]), 0)])
def test_negative_indices_need_not_wrap(index):
    x, options = jnp.arange(6.0).reshape(3, 2), {"mode": "fill", "wrap_negative_indices": False}
    assert_same(jaxext.at(x)[index].get(**options), x.at[index].get(**options))
    assert_same(jaxext.at(x)[index].add(1, **options), x.at[index].add(1, **options))


def test_vmap_over_scalar_and_array_indices():
    random = np.random.default_rng(0)
    x, i, j = (
        values(random, (5, 3, 4, 2)),
        random.integers(-3, 3, 5),
        random.integers(-2, 2, (5, 6)),
    )

    def mapped(at):
        def one(x, i, j):
            return at(x)[i, 1:, j].add(at(x)[i, :3, 0].get())

        return with_pullback(lambda x: jax.vmap(one)(x, i, j))

    assert_same(mapped(jaxext.at)(x), mapped(lambda x: x.at)(x))
    assert not uses_xla_indexing(lowered(mapped(jaxext.at), x))


def test_several_indices_sum_in_the_order_of_one():
    random = np.random.default_rng(0)
    rows, columns = random.integers(3, size=(2, 5000))
    x, updates = normal(random, (3, 3), "float32"), normal(random, (5000,), "float32")
    flat = jaxext.scatter_add(x.ravel(), 3 * rows + columns, updates)
    assert_bits(jaxext.at(x)[rows, columns].add(updates), flat.reshape(3, 3))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("inner", [1, 31])
def test_minimum_and_maximum_of_special_values(inner, dtype):
    def rows(*values):
        return np.array(values, dtype)[:, None].repeat(inner, 1)

    least = np.finfo(dtype).smallest_subnormal
    at = jaxext.at(rows(0.0, -0.0, np.nan, 1, -np.inf, least))[np.arange(6)]
    updates = rows(-0.0, 0.0, 5, np.nan, np.inf, 2 * least)
    assert_bits(at.max(updates), rows(0, 0, np.nan, np.nan, np.inf, 2 * least))
    assert_bits(at.min(updates), rows(-0.0, -0.0, np.nan, np.nan, -np.inf, least))


def test_a_dense_set_keeps_a_lone_first_update_and_an_untouched_bin():
    found = jaxext.at(np.full(3, -1))[[0] + [1] * 5000].set(np.arange(5001))
    assert found.tolist() == [0, 5000, -1]


def test_a_donated_operand_may_be_the_indices_and_updates_too():
    x = np.random.default_rng(0).permutation(5000)
    found = jax.jit(lambda x: jaxext.at(x)[x].add(x), donate_argnums=0)(jnp.array(x))
    assert_bits(found, x + np.arange(5000))


def test_the_maximum_of_complex_values():
    largest = jaxext.at(np.array([1 + 1j, 1 + 1j, 5]))[[0, 0, 1, 2]].max(
        [1 + 2j, 9j, 2 - 9j, complex(0, np.nan)]
    )
    assert largest[:2].tolist() == [1 + 2j, 2 - 9j] and np.isnan(largest[2])


@pytest.mark.parametrize("shape", [(10**7,), (10**4, 10**3), (10**3, 10, 10**3)], ids=str)
def test_a_donated_sparse_set_takes_memory_for_its_updates_only(shape):
    def update(x, i):
        return jaxext.at(x)[{1: i, 2: (i, i), 3: (i, slice(None), i)}[len(shape)]].set(1j)

    arguments = jax.ShapeDtypeStruct(shape, complex), jax.ShapeDtypeStruct((10**4,), np.int32)
    program = jax.jit(update, donate_argnums=0).lower(*arguments).compile()
    assert calls_in(program.as_text()) == ["scatter"]
    assert program.memory_analysis().alias_size_in_bytes >= 16 * 10**7
    assert program.memory_analysis().temp_size_in_bytes < 10**7
