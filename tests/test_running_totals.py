"""The gradient of a lookup, added to a total that is much larger than it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import PartitionSpec as P
from jax.test_util import check_grads
from support import (
    MERGING_CALL,
    assert_bits,
    assert_same,
    calls_in,
    lowered,
    normal,
    uses_xla_indexing,
    values,
)
from test_sharding import mesh_of, run

import jaxext
from jaxext._tools import reference

N = 9000
random = np.random.default_rng(0)
TOKENS = random.choice([0, 1, 1, 1, -1, N - 1, N, 77], (3, 160))


def gradient(table, tokens, cotangents):
    def look_up(table):
        return lax.map(lambda i: jaxext.take(table, i, 0, fill_value=0), tokens)

    return jax.vjp(look_up, table)[1](cotangents)[0]


@pytest.mark.parametrize("dtype", ["float32", "complex128", "bfloat16"])
def test_each_steps_finished_sums_are_added(dtype):
    cotangents = normal(random, (3, 160, 2), dtype)
    expected = zeros = np.zeros((N, 2), cotangents.dtype)
    for tokens, rows in zip(TOKENS[::-1], cotangents[::-1], strict=True):
        expected = expected + reference.scatter_rows("add", zeros, tokens + N * (tokens < 0), rows)
    assert_bits(jax.jit(gradient)(zeros, TOKENS, cotangents), expected)


def test_its_memory_does_not_follow_the_table():
    arguments = np.zeros((N, 64)), TOKENS[:, :80], np.ones((3, 80, 64))
    program = jax.jit(gradient).lower(*arguments).compile()
    assert program.memory_analysis().temp_size_in_bytes < arguments[0].nbytes / 10
    assert MERGING_CALL in calls_in(program.as_text())
    module = lowered(gradient, *arguments)
    assert "first_positions" in calls_in(module) and not uses_xla_indexing(module)


def test_it_can_be_differentiated_mapped_and_sharded():
    def loss(x):
        return sum(
            jnp.sin(jaxext.take(x, i, mode="clip")).sum() for i in jnp.asarray(TOKENS[:, :4] % 3)
        )

    assert "jaxext_add_sums" in str(jax.make_jaxpr(jax.grad(loss))(np.ones(200)))
    check_grads(jax.jit(jax.grad(loss)), [normal(random, (200,))], 2)
    table, cotangents = np.zeros((N, 4)), values(random, (3, 160, 4))
    expected = jax.jit(gradient)(table, TOKENS, cotangents)
    mapped = jax.vmap(gradient, (1, None, 2), 1)(table, TOKENS, cotangents)
    assert_same(mapped, expected)
    for specs, collectives in [
        ((P(), P(None, "d"), P(None, "d")), ["all-reduce"]),
        ((P(), P(), P(None, None, "d")), []),
    ]:
        found, taken = run(gradient, mesh_of("automatic"), (table, TOKENS, cotangents), specs)
        assert_same(found, expected)
        assert taken == collectives


@pytest.mark.skipif(jaxext.backend().startswith("CUDA"), reason="a rule of XLA's CPU client")
def test_a_large_call_does_not_look_free_to_xla():
    """Below 1000 operations, XLA would run the program on the caller's thread."""
    x, i = np.ones((3000, 3000), np.float32), np.arange(3000, dtype=np.int32)
    for function, value in [
        (lambda x, i: jaxext.take(x, i, 0), 1),
        (lambda x, i: jaxext.scatter_add(x, i, x), 2),
    ]:
        program = jax.jit(function).lower(x, i).compile()
        assert program.cost_analysis()["flops"] >= 1000 and (program(x, i) == value).all()
