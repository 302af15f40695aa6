"""The CPU's calls that take JAX's starts for each axis, against a loop over the slices."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import EMULATED, assert_bits, calls_in, compiled, hostile_indices, normal, pick

import jaxext
from jaxext._tools import reference

pytestmark = pytest.mark.skipif(
    EMULATED or jax.default_backend() != "cpu", reason="only the CPU has these calls"
)
DTYPES = ["float32", "float64", "complex64", "complex128", "bfloat16", "float16"]


@pytest.fixture(scope="module", autouse=True)
def enabled():
    with jaxext.enabled():
        yield


def bins_of(shape, size, starts, mode):
    """Of each cell of each slice, in the flattened array. A dropped one is past its end."""
    starts, last = starts.astype(object), np.subtract(shape, size)
    fitted = starts.clip(0, last).astype(int)
    cells = fitted[:, None] + np.array(list(itertools.product(*map(range, size))))
    bins = np.ravel_multi_index(tuple(np.moveaxis(cells, -1, 0)), shape)
    is_kept = (fitted == starts).all(1) | (mode == "clip")
    return np.where(is_kept[:, None], bins, np.prod(shape))


def drawn_slices(random, shape, m):
    """Some axes have no starts, and on some the slices are whole."""
    size = [int(pick(random, [1, 1, min(side, 2), min(side, 3)])) for side in shape]
    size[0] = 1
    axes = [0, *(axis for axis in range(1, len(shape)) if random.random() < 0.7)]
    axes = [int(axis) for axis in random.permutation(axes)]
    dtype = pick(random, ["int32", "int32", "int64", "uint32", "uint64", "int16"])
    starts = np.zeros((m, len(shape)), dtype)
    for axis in axes:
        fitting = random.integers(shape[axis] - size[axis] + 1, size=m).astype(dtype)
        hostile = hostile_indices(random, (m,), min(shape[axis], 30000), dtype)
        starts[:, axis] = np.where(random.random(m) < 0.1, hostile, fitting)
    numbers = lax.ScatterDimensionNumbers(tuple(range(1, len(shape) + 1)), (), tuple(axes))
    return size, starts, axes, numbers


@pytest.mark.parametrize("seed", range(30))
def test_a_scatter_of_slices(seed):
    random = np.random.default_rng(seed)
    shape = [(7, 5), (3, 4, 5), (40, 2, 6), (2, 9, 1, 4)][seed % 4]
    size, starts, axes, numbers = drawn_slices(random, shape, pick(random, [70, 500, 20000]))
    dtype, mode = DTYPES[seed % 6], pick(random, ["drop", "clip"])
    op, scatter = pick(random, [("add", lax.scatter_add)] * 2 + [("max", lax.scatter_max)])
    x, updates = normal(random, shape, dtype), normal(random, (len(starts), *size), dtype)
    found = jax.jit(lambda *arrays: scatter(*arrays, numbers, mode=mode))(
        x, starts[:, axes], updates
    )
    bins = bins_of(shape, size, starts, mode)
    expected = reference.scatter_rows(op, x.ravel(), bins, updates.ravel())
    assert_bits(found, expected.reshape(shape))


@pytest.mark.parametrize("seed", range(30))
def test_sums_of_slices_are_added_to_a_total(seed):
    random = np.random.default_rng(seed)
    shape, m = [((60, 40), 70), ((30000, 2), 300), ((9000, 5, 3), 900), ((30000, 40), 20000)][
        seed % 4
    ]
    size, starts, axes, numbers = drawn_slices(random, shape, m)
    starts[random.random(m) < pick(random, [0, 0.05, 0.9])] = starts[0]
    dtype, mode = DTYPES[seed % 5], pick(random, ["drop", "clip"])
    total, updates = normal(random, shape, dtype), normal(random, (m, *size), dtype)

    def program(total, starts, updates):
        return lax.scatter_add(jnp.zeros_like(total), starts, updates, numbers, mode=mode) + total

    bins, arrays = bins_of(shape, size, starts, mode), (total, starts[:, axes], updates)
    sums = reference.scatter_rows("add", np.zeros_like(total.ravel()), bins, updates.ravel())
    assert calls_in(compiled(program, *arrays)) == ["add_sums"]
    assert_bits(jax.jit(program)(*arrays), total + sums.reshape(shape))


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("is_added", [False, True])
def test_batches_and_indices_from_the_end(axis, is_added):
    random = np.random.default_rng(axis)
    x, updates = normal(random, (3, 2, 500, 6, 4)), normal(random, (3, 2, 80, 4))
    i, j = random.integers(-9, 9, (2, 3, 80))

    def program(x, i, j, u):
        return x + jnp.zeros_like(x).at[:, i, j].add(u) if is_added else x.at[:, i, j].add(u)

    bins = np.where((j >= -6) & (j < 6), i % 500 * 6 + j % 6, 3000)
    rows = x.reshape(3, 2, 3000, 4)
    each = zip(rows * (not is_added), bins, updates, strict=True)
    expected = np.stack([reference.scatter("add", *batch) for batch in each]) + rows * is_added
    mapped, arrays = jax.vmap(program, (axis, 0, 0, 0), axis), (x.swapaxes(0, axis), i, j, updates)
    assert calls_in(compiled(mapped, *arrays)) == ["add_sums" if is_added else "scatter_slices"]
    assert_bits(jax.jit(mapped)(*arrays), expected.reshape(x.shape).swapaxes(0, axis))


@pytest.mark.parametrize(
    ("call", "changes", "cause"),
    [
        ("scatter_slices", {"indexed": 4}, "slices must fit"),
        ("scatter_slices", {"indexed": 0}, "slices must fit"),
        ("scatter_slices", {"out_of_range": 2}, "drop or clip"),
        ("scatter_slices", {"updates": np.ones((5, 4, 1))}, "slices must fit"),
        ("scatter_slices", {"second": np.zeros(4, np.int32)}, "one dtype and shape"),
        ("scatter_slices", {"first": np.zeros(5, np.int8)}, "indices must be int32"),
        ("add_sums", {}, "in place"),
    ],
)
def test_a_malformed_call_is_refused(call, changes, cause):
    starts = np.zeros(5, np.int32)
    arrays = {"updates": np.ones((5, 1, 1)), "first": starts, "second": starts}
    numbers = {"op": 0, "batch_rank": 0, "axis": 0, "span": 2, "out_of_range": 0, "indexed": 3}
    function = jax.ffi.ffi_call(f"jaxext_cpu_{call}_v1", jax.ShapeDtypeStruct((3, 3), float))
    with pytest.raises(jax.errors.JaxRuntimeError, match=cause):
        function(
            *(changes.get(name, array) for name, array in arrays.items()),
            **{name: np.int32(changes.get(name, number)) for name, number in numbers.items()},
            wrap_negative=True,
        ).block_until_ready()
