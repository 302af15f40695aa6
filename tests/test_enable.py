import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import sparse
from support import (
    EMULATED,
    ON_CPU_KERNELS,
    assert_bits,
    assert_close,
    calls_in,
    lowered,
    normal,
    run_script,
    uses_xla_indexing,
    values,
    with_pullback,
)

import jaxext

IDX, J = np.array([2, 0, 2, -1, 9]), np.array([1, 1, 1, 0, -2])
MANY = np.arange(99) % 4  # Too many for XLA to sum in our order.
WINDOWS = lax.GatherDimensionNumbers((0, 2, 3), (), (2, 0))
OVERLAPPING = lax.ScatterDimensionNumbers((1, 2), (1,), (0, 1))

PROGRAMS = {
    "take": lambda x: jnp.take(x, IDX, 1, fill_value=3),
    "index": lambda x: x[IDX],
    "apart": lambda x: x[IDX, :, J],
    "sliced": lambda x: x[1:3, IDX, ::2],
    "take_along_axis": lambda x: jnp.take_along_axis(
        x, np.argsort(-np.arange(60).reshape(4, 5, 3) % 7, 1), 1
    ),
    "add": lambda x: x.at[:, IDX].add(x[:, J], mode="clip"),
    "subtract": lambda x: x.at[IDX, J].subtract(x[0, 0]),
    "set": lambda x: x.at[J[2:], 1:].set(2 * x[0, 1:]),
    "one_slice": lambda x: x.at[1:, 2].add(x[1:, 0]),
    "max": lambda x: x.at[J].max(x[J + 1]),
    "segment_sum": lambda x: jax.ops.segment_sum(x, IDX[1:], 3),
    "vmap": lambda x: jax.vmap(lambda row, i: row.at[i].add(row[i - 1]), (1, 0), 2)(x, J),
    "scan": lambda x: lax.scan(lambda x, i: (x.at[i].add(x[i - 1]), None), x, np.stack([IDX, J]))[
        0
    ],
    "windows": lambda x: lax.gather(
        x, np.array([[1, 0], [0, 2], [2, 3]]), WINDOWS, (2, 4, 2), mode="fill", fill_value=1
    ),
    "overlapping": lambda x: lax.scatter_add(
        x, np.array([[0, 1], [1, 1], [3, 0]]), x[:3, :2], OVERLAPPING, mode="drop"
    ),
    "sort": lambda x: jnp.sort(x + jnp.arange(3) / 8),
}
X = values(np.random.default_rng(0), (4, 5, 3))


@pytest.mark.parametrize("name", PROGRAMS)
def test_unchanged_programs_and_their_gradients_run_on_our_kernels(name):
    program = with_pullback(PROGRAMS[name])
    expected = program(X)
    with jaxext.enabled(gathers="all"):
        assert_close(program(X), expected)
        for platform in ("cpu", "cuda"):
            module = lowered(program, X, platform=platform)
            assert calls_in(module) and not uses_xla_indexing(module.replace("stablehlo.sort", ""))


def test_switching_reaches_jitted_functions_and_restores_jax_exactly():
    @jax.jit
    def count(ones):
        return jax.ops.segment_sum(ones, jnp.zeros(ones.shape, int), 1), jnp.zeros(3, complex).at[
            J
        ].add(1j)

    ones = jnp.ones(4096, jnp.bfloat16)
    before = [lowered(count, ones, platform=platform) for platform in ("cpu", "cuda")]
    assert count(ones)[0] < 4096
    jaxext.enable()
    try:
        jaxext.enable()
        assert count(ones)[0] == 4096
    finally:
        jaxext.disable()
    assert count(ones)[0] < 4096
    assert [lowered(count, ones, platform=platform) for platform in ("cpu", "cuda")] == before


def test_a_program_that_leaves_it_on_ends_in_silence():
    script = "import jax, jaxext; jaxext.enable(); jax.numpy.ones(3).at[[1, 1],].add(1)"
    assert "Traceback" not in run_script(script).stderr


def test_blocks_nest_and_unwind_on_an_exception():
    def runners():
        return [
            entry.runner for entry in jaxext.explain(jax.grad(lambda x: (x[MANY] ** 2).sum()), X)
        ]

    with pytest.raises(KeyError), jaxext.enabled():
        with jaxext.enabled(gathers="all"):
            assert runners() == ["jaxext", "jaxext"]
        assert runners() == ["XLA", "jaxext"]
        raise KeyError
    assert runners() == ["XLA", "XLA"]


@pytest.mark.parametrize("platform", ["cpu", "cuda"])
def test_by_default_xla_keeps_its_gathers(platform):
    with jaxext.enabled():
        module = lowered(
            lambda x, i: x[i], np.ones((9, 8)), np.zeros(2**17, int), platform=platform
        )
    assert calls_in(module) == []


def test_several_platforms_can_be_exported_at_once():
    program = with_pullback(PROGRAMS["add"])
    with jaxext.enabled(gathers="all"):
        exporter = jax.export.export(
            program, platforms=("cpu", "tpu"), disabled_checks=jaxext.export_checks()
        )
        exported = exporter(X)
    assert calls_in(exported.mlir_module())
    assert_close(exported.call(jax.device_put(X, jax.devices("cpu")[0])), program(X))


def test_blocks_may_overlap_as_two_threads_do():
    def is_on():
        return jaxext.explain(lambda x: x[IDX], X)[0].reason != "jaxext.enable() is off"

    first, second = jaxext.enabled(), jaxext.enabled()
    first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
    inside = is_on()
    second.__exit__(None, None, None)
    assert inside and not is_on()


def test_a_switch_inside_a_block_ends_with_it():
    with jaxext.enabled(gathers="all"):
        with jaxext.enabled():
            jaxext.disable()
            assert jaxext.explain(lambda x: x[IDX], X)[0].runner == "XLA"
        assert jaxext.explain(lambda x: x[IDX], X)[0].runner == "jaxext"


def test_explain_sees_what_only_lowering_makes():
    matrix = sparse.BCOO((np.ones(99), np.zeros((99, 2), int)), shape=(3, 3))
    systems = np.ones((5, 3, 3)) + np.eye(3)
    line = inspect.currentframe().f_lineno
    programs = (lambda v: matrix @ v), (lambda v: jnp.linalg.solve(systems, v))
    with jaxext.enabled():
        product, solve = (jaxext.explain_on("cpu", program, X[0, 0]) for program in programs)
    assert product[-1][:2] == ("sparse_matmul", "float64[3]") and product[-1].runner == "jaxext"
    assert "scatter-set" in [entry.operation for entry in solve]
    assert all(entry.source.endswith(f"test_enable.py:{line + 1}") for entry in [*product, *solve])


def test_explain_for_a_platform_without_kernels():
    (entry,) = jaxext.explain_on("tpu", lambda x: jaxext.take(x, J, 0), X)
    assert (entry.runner, entry.reason) == ("XLA", "there are no kernels for this platform")


def test_a_gradient_has_our_bits_and_writes_its_own_zeros():
    random = np.random.default_rng(0)
    indices, cotangents = random.integers(5, size=9000), normal(random, (2, 9000), "complex64")

    def gradient(take):
        return jax.vmap(
            lambda c: jax.vjp(lambda x: take(x, indices), np.zeros(5, np.complex64))[1](c)[0]
        )

    with jaxext.enabled():
        assert_bits(gradient(jnp.take)(cotangents), gradient(jaxext.take)(cotangents))
        module = lowered(gradient(jnp.take), cotangents, platform="cpu")
    assert calls_in(module) == ["scatter"] and "output_operand_aliases" not in module
    assert ("jaxext_cuda" in module) == EMULATED


def test_what_the_kernels_cannot_express_stays_with_jax():
    def program(x, keys):
        picked = keys.at[J[2:4]].set(keys[IDX[:2]])
        return x.at[J[2:]].apply(jnp.sin), jax.random.key_data(picked)

    keys = jax.random.split(jax.random.key(0), 4)
    expected = program(jnp.asarray(X), keys)
    with jaxext.enabled(gathers="all"):
        assert_close(jax.jit(program)(X, keys), expected)
        entries = jaxext.explain(program, X, keys)
    assert {entry.runner for entry in entries} == {"XLA"}
    for entry, cause in zip(entries, ["key", "key", "function"], strict=True):
        assert cause in entry.reason


def test_explain_gives_each_operations_line():
    line = inspect.currentframe().f_lineno

    def program(x, label, axis):
        a = jnp.take(x, J, axis)
        b = jnp.take(x, J, axis)
        c = lax.fori_loop(0, 2, lambda _, x: jaxext.scatter_add(x, J, a), x)
        return c.at[J].max(b), c.at[0].set(1.0)

    with jaxext.enabled():
        entries = jaxext.explain(program, X, "not an array", axis=0)
    found = [
        (e.operation, e.runner, int(e.source.rpartition("test_enable.py:")[2]) - line)
        for e in entries
    ]
    assert found == [
        ("gather", "XLA", 3),
        ("gather", "XLA", 4),
        ("scatter-add", "XLA" if ON_CPU_KERNELS else "jaxext", 5),
        ("scatter-max", "XLA", 6),
        ("scatter-set", "XLA", 6),
    ]
    assert "fuses" in str(entries) and "single slice" in str(entries)
    assert jaxext.explain(program, X, "", 0)[3].reason == "jaxext.enable() is off"


@pytest.mark.parametrize("transform", [jax.jit, jax.grad, jax.checkpoint])
def test_a_block_inside_a_function_that_runs_later_says_where_it_belongs(transform):
    def count(x):
        with jaxext.enabled():
            return jax.ops.segment_sum(x, jnp.zeros(x.shape, int), 1)[0]

    ones = jnp.ones(4096, jnp.bfloat16)
    with pytest.raises(RuntimeError, match="Put it outside"):
        transform(count)(ones)
    with jaxext.enabled():
        assert jax.jit(count)(ones) == 4096
        with pytest.raises(RuntimeError, match="Put it outside"):
            transform(lambda x: jaxext.disable())(ones)
