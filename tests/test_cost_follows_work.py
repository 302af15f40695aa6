"""What touches a little of a large array neither converts, zeroes nor adds all of it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy.ndimage import map_coordinates
from operations import OPERATIONS, sample
from support import assert_bits, assert_close, calls_in

import jaxext

TABLE = 40000
READERS = [name for name, row in OPERATIONS.items() if row.reads_little and name != "trace"]


def temporaries(function, *arrays):
    program = jax.jit(function).lower(*arrays).compile()
    return program.memory_analysis().temp_size_in_bytes, program(*arrays)


def gradient_of_a_loop(function, moved):
    """By the first large array, which each step reads with other small ones."""

    def gradient(*arrays):
        large = next(i for i, x in enumerate(arrays) if x.shape[:1] == (TABLE,))

        def loss(table):
            def step(k):
                own = [x if x.shape[:1] == (TABLE,) else moved(x, k) for x in arrays]
                return jnp.sin(function(*own[:large], table, *own[large + 1 :])).sum()

            return lax.map(step, jnp.arange(3)).sum()

        return jax.grad(loss)(arrays[large])

    return gradient


@pytest.mark.parametrize("name", [*READERS, "matrix @ x"])
@pytest.mark.parametrize("count", [5, 100])
def test_a_gradient_in_a_loop_adds_to_its_total_in_place(name, count):
    row, arrays = OPERATIONS[name], sample(OPERATIONS[name], "float64", TABLE, count)

    def moved(x, k):
        return (x + k.astype(x.dtype)) % 4

    used, found = temporaries(gradient_of_a_loop(row.ours, moved), *arrays)
    assert used < found.nbytes / 2
    assert_close(found, jax.jit(gradient_of_a_loop(row.plain, moved))(*arrays))


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="a rule for the CPU")
def test_under_enable_a_chain_of_sums_goes_into_the_total():
    random = np.random.default_rng(0)
    arrays = random.normal(size=(TABLE, 8, 4)), 4 * random.random((3, 100))
    gradient = gradient_of_a_loop(lambda x, at: map_coordinates(x, list(at), 1, "wrap"), jnp.add)
    expected = jax.jit(gradient)(*arrays)
    with jaxext.enabled():
        used, found = temporaries(gradient, *arrays)
        assert calls_in(jax.jit(gradient).lower(*arrays).as_text())
    assert used < found.nbytes / 2
    assert_close(found, expected)


@pytest.mark.parametrize("dtype", ["int16", "uint8", "bool"])
@pytest.mark.parametrize("mode", ["constant", "mirror", "cut"])
@pytest.mark.parametrize("order", [1, 2, 3])
def test_a_few_points_of_an_integer_volume_read_what_many_do(dtype, mode, order):
    random = np.random.default_rng(order)
    volume = random.integers(0, 2 if dtype == "bool" else 200, (60, 50, 40, 2)).astype(dtype)
    where = np.float32(random.uniform(-0.1, 1.1, (3, 20000)) * [[60], [50], [40]])
    where[:, :3] = -1e-10, 0.5, np.nan

    def read(volume, where):
        return jaxext.map_coordinates(volume, where, order, mode, 7.5, prefilter=False)

    used, found = temporaries(read, volume, where[:, :60])
    assert used < volume.size
    assert_bits(found, read(volume, where)[:60])
