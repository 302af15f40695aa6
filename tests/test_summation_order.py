import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_bits, normal, run_script

import jaxext
from jaxext._tools import reference


def ordered_sum(terms):
    """The summation order, for one bin."""
    dtype = terms.dtype
    terms = terms.astype(np.float32) if dtype.itemsize < 4 else terms
    while len(terms) > 1:
        terms = np.stack([np.cumsum(terms[i : i + 64], 0)[-1] for i in range(0, len(terms), 64)])
    return terms[0].astype(dtype)


def expected_sums(operand, indices, updates):
    return np.stack(
        [
            ordered_sum(np.concatenate([x[None], updates[indices == i]]))
            for i, x in enumerate(operand)
        ]
    )


SIZES = [0, 1, 62, 63, 64, 65, 127, 128, 4094, 4095, 4096, 4097]


@pytest.mark.parametrize(
    "dtype", ["complex128", "complex64", "float64", "float32", "float16", "bfloat16"]
)
@pytest.mark.parametrize(("inner", "axis"), [(1, 0), (5, 0), (5, 1), (32, 0)])
def test_bins_at_the_edges_of_runs_and_levels(dtype, inner, axis):
    random = np.random.default_rng(inner)
    indices = random.permutation(np.repeat(np.arange(len(SIZES) + 1), [*SIZES, 100]))  # 100 drop.
    operand, updates = (normal(random, (rows, inner), dtype) for rows in (len(SIZES), len(indices)))
    expected = expected_sums(operand, indices, updates)
    assert_bits(reference.scatter("add", operand[None], indices, updates[None])[0], expected)

    def along(x):
        return x.T if axis else x

    assert_bits(jaxext.scatter_add(along(operand), indices, along(updates), axis), along(expected))
    pullback = jax.vjp(lambda x: jaxext.take(x, indices, axis), along(operand))[1]
    from_zero = expected_sums(np.zeros_like(operand), indices, updates)
    assert_bits(pullback(along(updates))[0], along(from_zero))


def test_up_to_64_updates_are_summed_as_numpy_does():
    random = np.random.default_rng(0)
    indices = random.permutation(np.repeat(np.arange(65), np.arange(65)))
    operand, updates = normal(random, (65,), "float32"), normal(random, indices.shape, "float32")
    result = jaxext.scatter_add(operand, indices, updates)
    np.add.at(operand, indices, updates)
    assert_bits(result, operand)


def test_half_precision_is_rounded_once():
    assert jaxext.segment_sum(jnp.ones(4096, jnp.bfloat16), np.zeros(4096, int), 1) == 4096


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16])
def test_every_half_value_survives_and_rounds_correctly(dtype):
    every = np.arange(2**16, dtype=np.uint16).view(dtype)
    others = np.random.default_rng(0).permutation(every)
    with np.errstate(all="ignore"):
        for updates in (np.full_like(every, -0.0), every, others):
            exact = (every.astype(np.float32) + updates.astype(np.float32)).astype(dtype)
            assert_bits(jaxext.scatter_add(every, np.arange(2**16), updates), exact)


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
def test_subnormals_are_kept(dtype):
    tiny = np.full(3, jnp.finfo(dtype).smallest_subnormal, jnp.dtype(dtype))

    def in_units(x):
        return np.asarray(x).view(f"u{x.itemsize}").tolist()

    assert in_units(jaxext.scatter_add(tiny, [0, 0, 1], tiny)) == [3, 2, 1]
    assert in_units(jaxext.at(tiny)[[0]].subtract(tiny[0])) == [0, 1, 1]
    assert in_units(jaxext.at(tiny[None])[0, [0]].subtract(tiny[0])[0]) == [0, 1, 1]
    assert in_units(jaxext.at(np.zeros_like(tiny))[[0]].max(tiny[0])) == [1, 0, 0]


def test_signed_zeros_and_infinities():
    minus = np.full(200, -0.0)
    assert np.signbit(jaxext.scatter_add(minus[:2], np.zeros(200, int), minus)).all()
    assert np.signbit(jax.jit(lambda: jaxext.scatter_add(jnp.full(2, -0.0), [0], -0.0))()).all()
    assert not np.signbit(jaxext.segment_sum(minus, np.zeros(200, int), 2)).any()
    sums = jaxext.segment_sum([np.inf, 1, np.inf, -np.inf, np.nan], [0, 0, 1, 1, 2], 4)
    assert_bits(sums, np.array([np.inf, np.nan, np.nan, 0]))


@pytest.mark.parametrize("mode", ["drop", "clip"])
@pytest.mark.parametrize("hint", ["indices_are_sorted", "unique_indices"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_true_hints_keep_the_bits_when_wrapping_or_clipping_spoils_them(mode, hint, dtype):
    random = np.random.default_rng(0)
    indices = random.permutation(600) - 300
    if hint == "indices_are_sorted":
        indices = np.sort(random.integers(-130, 130, 20000))
    operand, updates = normal(random, (100,), dtype), normal(random, indices.shape, dtype)
    bins = np.where(indices < 0, indices + 100, indices)
    expected = expected_sums(operand, bins.clip(0, 99) if mode == "clip" else bins, updates)
    assert_bits(jaxext.scatter_add(operand, indices, updates, mode=mode, **{hint: True}), expected)
    with jaxext.enabled():
        assert_bits(
            jnp.asarray(operand).at[indices].add(updates, mode=mode, **{hint: True}), expected
        )


@pytest.mark.parametrize("threads", [1, 3, 32])
def test_any_size_of_thread_pool_gives_the_same_bits(threads):
    script = """
        import glob, jax, numpy as np, jaxext
        from jaxext._tools import reference
        random = np.random.default_rng(0)
        shapes = (1, 1, 300000, 1), (1, 50, 300000, 1), (16, 9, 40000, 1), (1, 9000, 9000, 32)
        for outer, n, m, inner in shapes:
            x, u = (random.normal(size=(outer, rows, inner)).astype("f4") for rows in (n, m))
            i = random.integers(n, size=m)
            assert np.array_equal(jaxext.scatter_add(x, i, u, 1), reference.scatter("add", x, i, u))
        names = [open(file).read() for file in glob.glob("/proc/self/task/*/comm")]
        print(sum("XLAEigen" in name for name in names))
    """
    assert int(run_script(script, NPROC=str(threads), JAX_PLATFORMS="cpu").stdout) == threads
