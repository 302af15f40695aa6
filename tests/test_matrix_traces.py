import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import DTYPES, assert_close, assert_same, normal, random_shape, values, with_pullback

import jaxext


@pytest.mark.parametrize("seed", range(25))
def test_trace_and_its_gradient_match_jax(seed):
    random = np.random.default_rng(seed)
    a = values(
        random, random_shape(random, 2, 4, (0, 1, 3, 3, 4, 4, 5)), DTYPES[seed % len(DTYPES)]
    )
    axes = [int(axis) - seed % 2 * a.ndim for axis in random.permutation(a.ndim)[:2]]
    offset = int(random.integers(-4, 5))
    assert_same(
        *(with_pullback(lambda a, m=m: m.trace(a, offset, *axes))(a) for m in (jaxext, jnp))
    )


def test_the_gradient_of_a_trace_is_the_identity():
    a = jnp.ones((3, 3), complex)
    assert jaxext.trace(a).shape == ()
    assert_same(jax.grad(jaxext.trace, holomorphic=True)(a), np.eye(3, dtype=complex))
    whole = jax.grad(lambda a: jaxext.partial_trace(a, [3], ()), holomorphic=True)
    assert_same(whole(a), np.eye(3, dtype=complex))


def test_offset_may_be_traced_and_dtype_chosen():
    a = np.arange(9).reshape(3, 3)
    traces = jax.vmap(lambda k: jaxext.trace(a, k, dtype=np.float32))(jnp.arange(-3, 4))
    assert_same(traces, np.float32([np.trace(a, k) for k in range(-3, 4)]))


@pytest.mark.parametrize(
    ("keep", "subscripts"),
    [
        ((), "abcabc->"),
        (1, "abcaec->be"),
        ([0, 2], "abcdbf->acdf"),
        ((-1, 0), "abcdbf->cafd"),
        (range(3), "abcdef->abcdef"),
    ],
)
@pytest.mark.parametrize("batch", [(), (2, 3)])
def test_partial_trace_and_its_gradient_match_einsum(keep, subscripts, batch):
    dims = (2, 3, 4)
    rho = normal(np.random.default_rng(0), (*batch, 24, 24), "complex128")

    def by_einsum(rho):
        tensor = jnp.einsum(
            "..." + subscripts.replace("->", "->..."), rho.reshape(*batch, *dims, *dims)
        )
        size = round(np.prod(tensor.shape[len(batch) :]) ** 0.5)
        return tensor if keep == () else tensor.reshape(*batch, size, size)

    assert_close(
        with_pullback(lambda rho: jaxext.partial_trace(rho, dims, keep))(rho),
        with_pullback(by_einsum)(rho),
    )


@pytest.mark.parametrize(
    "function",
    [
        jaxext.trace,
        lambda a: jaxext.trace(a.reshape(64, 4096, 64), 0, 0, 2),
        lambda a: jaxext.partial_trace(a, [2] * 12, [0, 5]),
    ],
)
def test_no_pass_is_made_over_the_whole_matrix(function):
    program = jax.jit(function).lower(jax.ShapeDtypeStruct((4096, 4096), complex)).compile()
    assert program.memory_analysis().temp_size_in_bytes < 4096 * 4096
    rows = [
        line
        for line in program.as_text().splitlines()
        if " = c128[16777216]" in line or " = c128[4096,4096]" in line
    ]
    assert rows and all("parameter(" in line or "bitcast(" in line for line in rows)


@pytest.mark.parametrize("keep", [(), 1, (2, 0), (0, 1, 2)])
@pytest.mark.parametrize("dtype", ["complex128", "int32"])
def test_a_state_vector_stands_for_its_density_matrix(keep, dtype):
    state = values(np.random.default_rng(0), (24,), dtype)
    expected = jaxext.partial_trace(np.outer(state, state.conj()), (2, 3, 4), keep)
    found = jaxext.partial_trace(state, (2, 3, 4), keep)
    assert found.tolist() == expected.tolist()


def test_a_state_vector_takes_no_memory_for_its_density_matrix():
    function = jax.jit(lambda state: jaxext.partial_trace(state, [2] * 16, [3, 9]))
    state = np.full(2**16, 2**-8, np.complex64)
    assert function.lower(state).compile().memory_analysis().temp_size_in_bytes < 4 * state.nbytes
    assert (function(state) == 0.25).all()
