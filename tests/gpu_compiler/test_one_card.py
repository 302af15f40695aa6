"""What XLA's GPU compiler makes of our calls. It needs JAX's CUDA plugin, and no GPU."""

import functools
import importlib
import re

import jax
import jax.numpy as jnp
import numpy as np
import programs
import pytest
import stored_program
from jax import lax
from program import Program
from support import ROOT, calls_in

import jaxext
from jaxext._lowering import custom_call
from jaxext._tools.cases.programs import overlapping

X, IDX = np.ones((3, 4096), np.complex128), np.zeros(4096, np.int32)
# By default, XLA makes no CUDA graph of fewer than five steps.
ANY_GRAPH = {"xla_gpu_graph_min_graph_size": 1}


def permute_a_row(x, i):
    return x.at[1].set(jaxext.take(x[1], i))


def test_a_call_with_no_handler_does_not_compile():
    """So every other test here shows that the plugin has found our handlers."""
    call = jax.ffi.ffi_call("jaxext_cuda_gather_v0", jax.ShapeDtypeStruct(X.shape, X.dtype))
    with pytest.raises(jax.errors.JaxRuntimeError, match="jaxext_cuda_gather_v0"):
        Program(call, X)


def test_a_result_that_is_an_input_is_seen():
    shape = jax.ShapeDtypeStruct(X.shape, X.dtype)
    call = jax.ffi.ffi_call("jaxext_cuda_gather_v1", shape, input_output_aliases={0: 0})
    (hazard,) = Program(call, X, IDX, donate=0).hazards()
    assert hazard.endswith("overlaps its input 0")


@pytest.mark.parametrize("case", list(overlapping()), ids=lambda case: case.name)
def test_the_programs_of_check(case):
    program = Program(case.compute, *case.inputs(), donate=0)
    assert program.calls and program.hazards() == []


def test_a_program_exported_with_no_barriers_has_the_cure_that_its_error_names(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(custom_call, "barrier", lambda values: values)
        export = jax.export.export(
            jax.jit(permute_a_row), platforms=["cuda"], disabled_checks=jaxext.export_checks()
        )
        call = export(X, IDX).call
    if jax.__version__ != "0.10.2":
        assert "inside a fusion" in Program(call, X, IDX, donate=0).hazards()[0]
    cured = Program(call, X, IDX, donate=0, xla_gpu_enable_dynamic_slice_fusion=False)
    assert cured.calls and cured.hazards() == []


def test_exported_programs_compile():
    arguments = np.ones((5, 8), np.complex64), np.zeros(200, np.int32)
    released = (ROOT / "tests/data/custom_calls_v1.jaxexport").read_bytes()
    for stored in (released, stored_program.export(["cuda"])):
        program = Program(jax.export.deserialize(bytearray(stored)).call, *arguments)
        assert len(program.calls) >= 8 and program.hazards() == []


def test_the_gradient_of_the_main_example(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    example = importlib.import_module("complex_take")
    gradient = functools.partial(example.gradient, jaxext.take)
    program = Program(gradient, *example.lattice_layer())
    assert calls_in(program.text) == ["gather", "scatter"] and program.hazards() == []
    assert all("c128[16,1,800,100]" in line for line in program.calls.values())
    assert not re.search(r" (gather|scatter|sort)\(", program.text)


UPDATES = {
    "add": lambda x, i, u: jaxext.scatter_add(x, i, u, 1),
    "set": lambda x, i, u: jaxext.at(x)[:, i].set(u),
    "max of what was read": lambda x, i, u: jaxext.at(x)[:, i].max(jaxext.take(x, i + 1, 1)),
    "two indices": lambda x, i, u: jaxext.at(x)[i % 3, i].add(u[0]),
}


@pytest.mark.parametrize("control", ["once", "fori_loop", "scan"])
@pytest.mark.parametrize("update", UPDATES)
def test_donated_and_carried_updates_stay_in_place(update, control):
    def function(x, i, u):
        return programs.CONTROLS[control](lambda x, k: UPDATES[update](x, i + k, u), x, i)

    program = Program(function, X, IDX[:10], X[:, :10], donate=0)
    assert program.calls and program.hazards() == [] and program.copies_of(X.shape) == []
    assert program.executable.memory_analysis().temp_size_in_bytes < X.nbytes / 10


def test_an_operand_that_is_not_donated_is_copied():
    assert len(Program(UPDATES["add"], X, IDX[:10], X[:, :10]).copies_of(X.shape)) == 1


def test_a_chain_of_calls_is_one_command_buffer():
    """XLA runs a command buffer as one CUDA graph."""

    def chain(x, i):
        for _ in range(3):
            x = jaxext.scatter_add(2 * x, i, jaxext.take(x, i, 1), 1)
        return x

    thunks = Program(chain, X, IDX).thunks
    assert re.findall(r"^\d+: (\w+)", thunks, re.MULTILINE) == ["kCommandBuffer"]
    assert len(re.findall(r"^\s+\d+: kCustomCall", thunks, re.MULTILINE)) == 6


def test_equal_calls_are_merged_and_unused_ones_removed():
    def function(x, i):
        jaxext.segment_sum(x[0], i, 7)
        return jaxext.take(x, i, 1) * jaxext.take(x, i, 1)

    assert len(Program(function, X, IDX).calls) == 1


def sorts_in(program):
    return len(re.findall(r' sort\(|custom_call_target="[^"]*(?i:sort)', program.text))


def test_a_planned_graph_layer_sorts_once():
    def layer(x, ids):
        plan = jaxext.plan(ids, 100)
        return lax.fori_loop(0, 3, lambda k, y: y + jaxext.segment_sum(x * k, plan), jnp.zeros(100))

    program = Program(layer, X[0].real, IDX)
    (call,) = program.calls.values()
    assert call.count("u32[4096]") == 2
    assert sorts_in(program) == 1


@pytest.mark.parametrize("name", ["mean", "logsumexp", "softmax"])
def test_a_statistic_and_its_gradient_sort_once(name):
    def total(x, ids):
        return (getattr(jaxext, f"segment_{name}")(x, ids, 100) ** 2).sum()

    program = Program(jax.value_and_grad(total), X[0].real, IDX)
    scatters = [call for call in program.calls.values() if "cuda_scatter" in call]
    assert len(scatters) >= 2 and all(call.count("u32[4096]") == 2 for call in scatters)
    assert sorts_in(program) == 1


def test_both_of_xlas_flags_for_determinism_give_one_program():
    """So `bench` times only the first."""
    flags = ["xla_gpu_deterministic_ops", "xla_gpu_enable_scatter_determinism_expander"]
    found = []
    for options in ({}, *({flag: True} for flag in flags)):
        text = Program(lambda x, i: x.at[i].add(x), X[0].real, IDX, **options).text
        found.append(re.findall(r" ([a-z-]+)\(%", text))
    assert found[0] != found[1] == found[2]


@pytest.mark.parametrize(
    ("dtype", "m", "is_ours"),
    [("float32", 1, False), ("float32", 2, True), ("complex128", 1, True)],
)
def test_enable_leaves_xla_one_real_update_for_each_batch(dtype, m, is_ours):
    function = jax.vmap(lambda x, i: x.at[i].set(1))
    with jaxext.enabled():
        program = Program(function, np.ones((64, 9), dtype), np.zeros((64, m), np.int32))
    assert bool(program.calls) == is_ours and " while(" not in program.text


def test_a_product_and_its_gradients_store_nothing_of_m_rows():
    def function(w, x, i):
        y, pullback = jax.vjp(lambda w, x: jaxext.sparse_matmul(w, i, i[::-1], x, len(x)), w, x)
        return pullback(y)

    def by_hand(w, x, i):
        return jax.ops.segment_sum(w[:, None] * x[i], i[::-1], len(x))

    arguments = np.ones(10**5), np.ones((100, 32), complex), np.zeros(10**5, np.int32)
    with jaxext.enabled():
        programs = [Program(each, *arguments, **ANY_GRAPH) for each in (function, by_hand)]
    for program, count in zip(programs, (3, 1), strict=True):
        assert len(program.calls) == count and program.hazards() == []
        assert program.executable.memory_analysis().temp_size_in_bytes < 10**5 * 32 * 16 / 4
        assert re.findall(r"^\d+: (\w+)", program.thunks, re.MULTILINE) == ["kCommandBuffer"]


@pytest.mark.parametrize("take", [jaxext.take, jnp.take])
def test_a_lookups_gradient_is_added_to_its_total_in_place(take):
    def loss(table, tokens):
        return lax.scan(lambda h, t: (jnp.tanh(h + take(table, t, 0)), None), table[:16], tokens)[
            0
        ].sum()

    table = np.ones((20000, 64), np.float32)
    with jaxext.enabled():
        program = Program(jax.grad(loss), table, np.zeros((10, 16), np.int32))
    assert "first_positions" in calls_in(program.text) and program.hazards() == []
    assert program.executable.memory_analysis().temp_size_in_bytes < table.nbytes / 10


def test_windows_and_their_gradients_store_nothing_for_each_cell_of_a_block():
    def function(grid, starts, w, x):
        grid, pullback = jax.vjp(
            lambda *data: jaxext.spread(grid, starts, data[:2], data[2]), w, w, x
        )
        return grid, pullback(grid)

    points = 10**5
    arguments = (
        np.ones((256, 256), complex),
        np.zeros((points, 2), np.int32),
        np.ones((points, 16)),
        np.ones(points, complex),
    )
    program = Program(function, *arguments, donate=0, **ANY_GRAPH)
    assert sorted(calls_in(program.text)) == [
        "add_windows",
        "read_windows",
        *["weight_gradient"] * 2,
    ]
    assert program.hazards() == [] and program.copies_of((256, 256)) == []
    assert program.executable.memory_analysis().temp_size_in_bytes < points * 256
    assert re.findall(r"^\d+: (\w+)", program.thunks, re.MULTILINE) == ["kCommandBuffer"]


@pytest.mark.parametrize("m", [1, 20])
def test_sums_that_are_added_together_do_not_race(m):
    """XLA would join their scatters into one, whose updates meet in any order."""

    def program(total, indices, updates):
        return sum(map(jax.ops.segment_sum, updates, indices, [len(total)] * 3), total)

    arrays = np.ones(10**6, "f"), np.zeros((3, m), np.int32), np.ones((3, m), "f")
    with jaxext.enabled():
        scatters = re.findall(r" scatter\(.*", Program(program, *arrays).text)
    assert all("unique_indices=true" in each for each in scatters)
    assert len(scatters) == 3 or m == 1
