import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_bits, normal

import jaxext

random = np.random.default_rng(0)
X, UPDATES = normal(random, (3, 20), "complex64"), normal(random, (3, 50, 60), "complex64")


@jax.jit
def uses(indices):
    results = [jaxext.scatter_add(X, indices, UPDATES, 1, mode=mode) for mode in ("drop", "clip")]
    for mode in ("fill", "clip", "wrap"):
        taken, pullback = jax.vjp(lambda x, mode=mode: jaxext.take(x, indices, 1, mode=mode), X)
        results += [taken, pullback(UPDATES)[0]]
    selection = jaxext.at(X)[:, indices]
    return [
        *results,
        selection.set(UPDATES),
        selection.max(UPDATES),
        jaxext.segment_sum(UPDATES[0, 0, :1], indices, 20),
    ]


@pytest.mark.parametrize("margin", [0, 30])
@pytest.mark.parametrize(
    "make", [jaxext.plan, jax.jit(jaxext.plan, static_argnums=1)], ids=["host", "traced"]
)
def test_a_plan_gives_the_bits_of_its_indices_in_every_mode(make, margin):
    indices = random.integers(-margin, 20 + margin, (50, 60))
    for got, expected in zip(uses(make(indices, 20)), uses(indices), strict=True):
        assert_bits(got, expected)


def test_plans_can_be_mapped_and_scanned_over():
    tables = jnp.asarray(random.integers(-20, 20, (2, 50, 60)))
    plans = jax.vmap(lambda table: jaxext.plan(table, 20))(tables)
    expected = np.stack([jaxext.scatter_add(X, table, UPDATES, 1) for table in tables])

    def add(plan):
        return jaxext.scatter_add(X, plan, UPDATES, 1)

    assert_bits(jax.vmap(add)(plans), expected)
    assert_bits(jax.lax.map(add, plans), expected)
    assert_bits(
        jax.vmap(lambda plan: jaxext.take(X, plan, 1))(plans), np.moveaxis(X[:, tables], 1, 0)
    )
    assert_bits(jaxext.take(X, plans, 1), X[:, tables])


def test_a_plan_made_under_jit_from_a_constant_is_concrete():
    kept = []
    jax.jit(lambda: kept.append(jaxext.plan([2, 0, 2, -3], 3)))()
    assert kept[0].bins.tolist() == [0, 0, 2, 2] and kept[0].positions.tolist() == [1, 3, 0, 2]


@pytest.mark.parametrize("indices", [[], 1])
def test_empty_and_scalar_plans(indices):
    x = np.arange(3.0)
    assert_bits(
        jaxext.scatter_add(x, jaxext.plan(indices, 3), 2.0), jaxext.scatter_add(x, indices, 2.0)
    )
