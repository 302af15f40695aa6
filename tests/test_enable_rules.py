"""What `enable()` leaves to XLA must have the bits of our kernels."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import (
    EMULATED,
    INDEX_DTYPES,
    assert_bits,
    calls_in,
    compiled,
    lowered,
    normal,
    pick,
    values,
)

import jaxext
from jaxext._tools import reference

on_cpu = pytest.mark.skipif(jax.default_backend() != "cpu", reason="a rule for the CPU")


@pytest.fixture(scope="module", autouse=True)
def enabled():
    with jaxext.enabled():
        yield


def runners(function, *args, platform="cpu"):
    return [entry.runner for entry in jaxext.explain_on(platform, function, *args)]


def in_a_loop(function):
    return lambda x, *rest: lax.scan(lambda x, _: (function(x, *rest), None), x, length=1)[0]


def drawn(random, shape, dtype):
    """Reals whose sums depend on the order, with zeros of both signs."""
    if "int" in dtype:
        return values(random, shape, dtype)
    x = normal(random, shape, dtype)
    return np.where(random.random(shape) < 0.4, 0 * x, x)


KEPT_BY_XLA = [
    *(("add", dtype, 63) for dtype in ("float32", "float64", "complex64", "complex128")),
    *(("add", dtype, m) for dtype in ("float16", "bfloat16") for m in (1, 7, 63)),
    *((op, dtype, 500) for op in ("min", "max") for dtype in ("float32", "bfloat16", "int8")),
    *((op, "complex64", m) for op in ("min", "max") for m in (1, 500)),
    *(("set", dtype, 500) for dtype in ("complex128", "float16")),
    ("add", "int32", 500),
]


@on_cpu
@pytest.mark.parametrize(("op", "dtype", "m"), KEPT_BY_XLA)
def test_what_xla_keeps_on_a_cpu_has_our_bits(op, dtype, m):
    random = np.random.default_rng(m)
    x, updates = drawn(random, (4, 3, 200, 2), dtype), drawn(random, (4, 3, m, 2), dtype)
    indices = random.integers([[1], [3], [40], [200]], size=(4, m))
    function = in_a_loop(jax.vmap(lambda x, i, u: getattr(x.at[:, i], op)(u)))
    assert set(runners(function, x, indices, updates)) == {"XLA"}
    expected = [reference.scatter(op, *each) for each in zip(x, indices, updates, strict=True)]
    assert_bits(jax.jit(function)(x, indices, updates), np.stack(expected))


@pytest.mark.parametrize(
    ("op", "dtype", "m", "platform", "runner"),
    [
        ("add", "float32", 64, "cpu", "jaxext"),
        ("add", "bfloat16", 64, "cpu", "jaxext"),
        ("multiply", "complex64", 1, "cpu", "jaxext"),
        ("set", "float32", 10**5, "cpu", "jaxext"),
        ("add", "float32", 1, "cuda", "XLA"),
        ("set", "complex128", 1, "cuda", "jaxext"),
        ("add", "float32", 2, "cuda", "jaxext"),
        ("set", "int32", 2, "cuda", "jaxext"),
    ],
)
def test_who_runs_a_scatter_in_each_batch(op, dtype, m, platform, runner):
    function = in_a_loop(jax.vmap(lambda x, i: getattr(x.at[i], op)(1)))
    arrays = np.zeros((5, 9), jnp.dtype(dtype)), np.zeros((5, m), int)
    assert bool(calls_in(lowered(function, *arrays, platform=platform))) == (runner == "jaxext")
    assert runners(function, *arrays, platform=platform) == [runner]


@on_cpu
@pytest.mark.parametrize("op", ["min", "max"])
def test_a_complex_extreme_that_xla_runs_has_our_winner_for_each_pair(op):
    parts = [np.nan, -np.inf, -1, -0.0, 0, 1]
    numbers = np.array([complex(real, imag) for real in parts for imag in parts])
    x, updates = (each.ravel() for each in np.meshgrid(numbers, numbers))
    indices = np.arange(len(x))

    def function(x, updates):
        return getattr(x.at[indices], op)(updates)

    assert runners(function, x, updates) == ["XLA"]
    assert_bits(jax.jit(function)(x, updates), reference.scatter_rows(op, x, indices, updates))


@pytest.mark.skipif(jax.device_count() < 2, reason="it needs two devices")
@pytest.mark.parametrize("kind", [jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit])
@pytest.mark.parametrize("specs", [("d", None, None), (None, "d", "d")])
def test_a_small_complex_maximum_on_a_mesh(kind, specs):
    random, mesh = np.random.default_rng(0), jax.make_mesh((2,), ("d",), (kind,))
    arrays = [normal(random, (8,), "complex64"), random.integers(8, size=20)]
    arrays.append(np.where(np.arange(20) % 9, normal(random, (20,), "complex64"), np.nan))

    def function(x, i, u):
        return x.at[i].max(u)

    if kind == jax.sharding.AxisType.Explicit:
        function = jax.sharding.auto_axes(function, out_sharding=jax.P(specs[0]))
    with jax.set_mesh(mesh):
        found = jax.jit(function)(*map(jax.device_put, arrays, map(jax.P, specs)))
    assert_bits(found, reference.scatter_rows("max", *arrays))


def test_a_complex_nan_wins_with_and_without_vmap():
    x, updates = jnp.ones((2, 3), complex), jnp.array([complex(0, np.nan), complex(np.nan, 0)])

    def function(x, k, update):
        return x.at[k].max(update)

    stacked = np.stack([jax.jit(function)(x[k], k, updates[k]) for k in range(2)])
    assert_bits(jax.vmap(function)(x, jnp.arange(2), updates), stacked)
    assert np.isnan(stacked.diagonal()).all()


@pytest.mark.parametrize("seed", range(15))
def test_a_running_total_gets_each_bins_finished_sum(seed):
    """XLA would rather add the updates to the total one by one."""
    random = np.random.default_rng(seed)
    dtype = ["float32", "complex128", "float16"][seed % 3]
    n, m = [(4, 30), (3000, 5), (3000, 61), (3000, 150), (40, 150)][seed % 5]
    total, updates = normal(random, (2, n, 3), dtype), normal(random, (2, 2, m, 3), dtype)
    indices = random.choice([0, 1, 1, 1, -1, n - 2, n, -n - 1], (2, m))
    mode = pick(random, ["drop", "clip"])

    def program(at, total):
        def step(total, each):
            return total + at(jnp.zeros_like(total))[:, each[0]].add(each[1], mode=mode), None

        return lax.scan(step, total, (indices, updates))[0]

    found = jax.jit(lambda total: program(lambda x: x.at, total))(total)
    assert_bits(found, jax.jit(lambda total: program(jaxext.at, total))(total))


@pytest.mark.parametrize("add", [jnp.add, jax.jit(lambda a, b: a + b)], ids=["seen", "hidden"])
@pytest.mark.parametrize("repeats", [3, 100])
@pytest.mark.parametrize("dtype", ["float32", "complex128", "bfloat16"])
def test_overlapping_windows_are_merged_cell_by_cell(add, repeats, dtype):
    n = 30000
    random = np.random.default_rng(n)
    starts = random.permutation([*[5] * repeats, *random.integers(0, 40, 110 - repeats)])
    cells = (starts[:, None] + np.arange(2)).ravel()
    total, updates = normal(random, (n, 8), dtype), normal(random, (110, 2, 8), dtype)
    numbers = lax.ScatterDimensionNumbers((1, 2), (), (0,))

    @in_a_loop
    def program(total, starts, updates):
        zeros = jnp.zeros_like(total)
        return add(total, lax.scatter_add(zeros, starts[:, None], updates, numbers))

    sums = reference.scatter_rows("add", np.zeros_like(total), cells, updates.reshape(-1, 8))
    assert_bits(jax.jit(program)(total, starts, updates), total + sums)
    (entry,) = jaxext.explain_on("cpu", program, total, starts, updates)
    assert entry.reason.startswith("merged")


@on_cpu
@pytest.mark.parametrize("mode", ["drop", "clip"])
@pytest.mark.parametrize(
    ("dtype", "is_added"), [("float32", True), ("bfloat16", True), ("bfloat16", False)]
)
def test_a_few_overlapping_windows_are_summed_with_no_call(dtype, is_added, mode):
    random = np.random.default_rng(0)
    starts = random.choice([-1, 0, 1, 2, 4, 897, 898], (4, 5))
    x, updates = normal(random, (2, 900), dtype), normal(random, (4, 2, 5, 3), dtype)
    numbers = lax.ScatterDimensionNumbers((1, 3), (), (1,))

    @in_a_loop
    def program(x, starts, updates):
        start = jnp.zeros_like(x) if is_added else x
        result = lax.scatter_add(start, starts[..., None], updates, numbers, mode=mode)
        return x + result if is_added else result

    fitted = starts.clip(0, 897)[..., None]
    cells = np.where((fitted == starts[..., None]) | (mode == "clip"), fitted + np.arange(3), 900)
    start, terms = np.zeros_like(x) if is_added else x, np.moveaxis(updates, 1, -1)
    expected = reference.scatter_rows("add", start.T, cells, terms).T
    assert calls_in(lowered(program, x, starts, updates, platform="cpu")) == []
    assert_bits(jax.jit(program)(x, starts, updates), x + expected if is_added else expected)


@on_cpu
@pytest.mark.parametrize("m", [16, 80])
def test_the_gradient_of_a_lookup_in_a_loop_takes_no_memory_for_the_table(m):
    def loss(table, tokens):
        return lax.scan(lambda h, t: (jnp.tanh(h + table[t]), None), table[:m], tokens)[0].sum()

    table, tokens = np.ones((20000, 8)), np.arange(10 * m).reshape(10, m) % 5
    program = jax.jit(jax.grad(loss)).lower(table, tokens).compile()
    assert program.memory_analysis().temp_size_in_bytes < table.nbytes / 10
    calls, expected = calls_in(program.as_text()), "first_positions" if EMULATED else "add_sums"
    assert expected in calls if m > 63 else calls == []


@on_cpu
@pytest.mark.skipif(EMULATED, reason="a rule of the CPU kernels")
def test_a_small_update_in_a_loop_is_no_call():
    def program(x, sites):
        return lax.scan(lambda x, i: (x.at[i].add(1.0).at[i + 1].set(x[0]), None), x, sites)[0]

    assert calls_in(compiled(program, np.ones(16), np.zeros((100, 2), int))) == []


@on_cpu
@pytest.mark.parametrize(("n", "is_merged"), [(3000, False), (2_000_000, True)])
def test_outside_a_loop_a_sum_is_merged_only_if_its_result_is_large(n, is_merged):
    def program(indices, updates):
        return jax.ops.segment_sum(updates, indices, n)

    text = lowered(program, np.arange(20), np.ones(20), platform="cpu")
    assert text.count('"stablehlo.scatter"') == 1 and bool(calls_in(text)) == is_merged


@on_cpu
def test_indices_for_several_axes_are_not_stacked_for_the_call():
    random = np.random.default_rng(0)
    x, u = values(random, (30, 40), "float32"), values(random, (500,), "float32")
    i, j = random.integers(-45, 45, (2, 500), np.int32)

    def add(x, i, j, u):
        return x.at[i, j].add(u)

    text = compiled(add, x, i, j, u)
    assert calls_in(text) == ["scatter" if EMULATED else "scatter_slices"]
    assert "s32[500,2]" not in text
    assert EMULATED or " select(" not in text
    fits, expected = (-30 <= i) & (i < 30) & (-40 <= j) & (j < 40), np.array(x)
    np.add.at(expected, (i[fits], j[fits]), u[fits])
    assert_bits(jax.jit(add)(x, i, j, u), expected)


@pytest.mark.skipif(EMULATED or jax.default_backend() != "cpu", reason="only the CPU's call does")
@pytest.mark.parametrize("mode", ["drop", "clip"])
def test_the_call_itself_counts_negative_indices_from_the_end(mode):
    random = np.random.default_rng(0)
    x, u = values(random, (30,), "float32"), values(random, (500,), "float32")
    i = random.integers(-70, 70, 500, np.int32)

    def add(x, i, u):
        return x.at[i].add(u, mode=mode)

    assert " select(" not in compiled(add, x, i, u)
    bins, expected = np.where(i < 0, i + 30, i), np.array(x)
    is_kept = (bins == bins.clip(0, 29)) | (mode == "clip")
    np.add.at(expected, bins.clip(0, 29)[is_kept], u[is_kept])
    assert_bits(jax.jit(add)(x, i, u), expected)


@pytest.mark.parametrize("dtype", INDEX_DTYPES)
@pytest.mark.parametrize("mode", ["fill", "clip"])
def test_what_xla_keeps_is_right_for_every_dtype_of_index(dtype, mode):
    """It would take some for negative, and others for out of range."""
    limits, numbers = np.iinfo(dtype), lax.ScatterDimensionNumbers((), (0,), (0,))
    given = [limits.min, 1, 100, min(limits.max, 150), min(limits.max, 40000), limits.max]
    for n, chosen in itertools.product([260, 70000], [given[3:4], given]):
        indices, x = np.array(chosen, dtype)[:, None], np.arange(n, dtype="f")
        bins = np.array(
            [min(max(i, 0), n - 1) if mode == "clip" or 0 <= i < n else n for i in chosen]
        )

        def function(x, indices):
            read = lax.GatherDimensionNumbers((), (0,), (0,))
            found = lax.gather(x, indices, read, (1,), mode=mode, fill_value=-1)
            return found, lax.scatter_add(
                x, indices, jnp.ones(len(indices), "f"), numbers, mode=mode
            )

        assert runners(function, x, indices) == ["XLA", "XLA"] or EMULATED
        found, added = jax.jit(function)(x, indices)
        assert_bits(found, np.append(x, np.float32(-1))[bins])
        assert_bits(added, x + np.bincount(bins, minlength=n + 1)[:n].astype("f"))


@pytest.mark.parametrize("shape", [(), (3,), (2, 3)])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int32"])
@pytest.mark.parametrize("op", ["add", "max"])
def test_index_vectors_of_length_zero(shape, dtype, op):
    updates = values(np.random.default_rng(1), (5, *shape), dtype)
    numbers = lax.ScatterDimensionNumbers(tuple(range(1, len(shape) + 1)), (), ())

    @in_a_loop
    def function(x, updates):
        scatter = getattr(lax, f"scatter_{op}")
        return x + scatter(jnp.zeros_like(x), np.zeros((5, 0), np.int32), updates, numbers)

    expected = 1 + (updates.sum(0) if op == "add" else np.maximum(updates.max(0), 0))
    assert runners(function, updates[0], updates) == ["jaxext"]
    assert_bits(
        jax.jit(function)(np.ones(shape, updates.dtype), updates), expected.astype(updates.dtype)
    )
