"""What the modules hold on each platform. None of this needs the platform's hardware."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import EMULATED, assert_same, calls_in, lowered, run_script, uses_xla_indexing, values

import jaxext
from jaxext._core.ops import Op
from jaxext._lookup import fallback
from jaxext._lookup.modes import at_mode
from jaxext._lookup.places import Indexing, Lookup
from jaxext._native import backends

TABLE = np.random.default_rng(0).integers(10, size=500)
X = np.ones(10)


def scatter_line(module):
    (line,) = [line for line in module.splitlines() if "_scatter_v1" in line]
    return line


def is_ordered(function, *args):
    """Whether the CUDA scatter is given the order of TABLE's 500 indices."""
    return scatter_line(lowered(function, *args)).count("tensor<500xui32>") == 2


def test_the_symmetric_layer_and_its_gradient_are_ours_on_cuda():
    symmetries, sigma = jnp.asarray([[0, 1, 2, 3], [3, 2, 1, 0]]), jnp.asarray([[[1.0, 1, -1, -1]]])

    def both(kernel):
        out, pullback = jax.vjp(
            lambda k: jnp.einsum("bis,figs->bfg", sigma, jaxext.take(k, symmetries, 2)), kernel
        )
        return out, pullback(out)

    module = lowered(both, jnp.ones((2, 1, 4), complex))
    assert re.findall(r"@jaxext_\w+", module) == [
        "@jaxext_cuda_gather_v1",
        "@jaxext_cuda_scatter_v1",
    ]
    assert not uses_xla_indexing(module)


def test_the_suite_runs_on_the_back_end_that_it_was_asked_to():
    module = lowered(lambda x: jaxext.take(x, 0), TABLE, platform="cpu")
    assert ("jaxext_cuda_gather" if EMULATED else "jaxext_cpu_gather") in module


@pytest.mark.parametrize(
    "indices", [TABLE, TABLE.tolist(), jaxext.plan(TABLE, 10)], ids=["numpy", "list", "plan"]
)
def test_fixed_indices_reach_the_cuda_kernel_with_their_order(indices):
    gradient = jax.grad(lambda x: (jaxext.take(x, indices) ** 2).sum())
    for function in (gradient, lambda x: jaxext.scatter_add(x, indices, 1.0)):
        assert is_ordered(function, X)


@pytest.mark.parametrize(
    ("hint", "attribute"), [("indices_are_sorted", "sorted"), ("unique_indices", "unique")]
)
def test_hints_reach_the_cuda_kernel_through_a_gradient(hint, attribute):
    gradient = jax.grad(lambda x, i: jaxext.take(x, i, **{hint: True}).sum())
    assert f"{attribute} = true" in scatter_line(lowered(gradient, np.ones(10), TABLE))


def test_the_workspace_of_a_sparse_update_does_not_grow_with_n():
    def workspace(n):
        module = lowered(
            lambda x, i: jaxext.scatter_add(x, i, 1.0), jax.ShapeDtypeStruct((n,), float), TABLE
        )
        assert "output_operand_aliases" in module
        return int(re.search(r"tensor<(\d+)xui8>", module)[1])

    assert workspace(10**3) == workspace(10**9) == 20 * 500 + 2 * 8 * (500 // 63) + 1024


@pytest.mark.parametrize(
    ("n", "m", "what"), [(2**32, 1, "4294967294 bins"), (1, 2**31, "2147483647 indices")]
)
def test_cuda_limits_are_reported_while_lowering(n, m, what):
    arguments = [jax.ShapeDtypeStruct((size,), np.int32) for size in (n, m, m)]
    with pytest.raises(ValueError, match=what):
        lowered(jaxext.scatter_add, *arguments)


@pytest.mark.skipif(EMULATED, reason="a rule of the CPU kernels")
def test_the_kernel_copies_an_operand_only_where_xla_would_have_to():
    def in_place(function, **options):
        return "output_operand_aliases" in lowered(function, np.ones(10), platform="cpu", **options)

    assert not in_place(lambda x: jaxext.scatter_add(x, TABLE, 1.0))
    assert not in_place(lambda x: jaxext.scatter_add(jnp.zeros(10), TABLE, x[0]))
    assert in_place(lambda x: jaxext.scatter_add(x, TABLE, 1.0), donate_argnums=0)
    assert in_place(lambda x: jaxext.scatter_add(2 * x, TABLE, 1.0))


def test_a_missing_cuda_library_is_an_error_not_a_fallback(monkeypatch):
    monkeypatch.setattr(backends, "cuda_problem", "this is a CPU-only build")
    with pytest.raises(RuntimeError, match="cannot run on CUDA: this is a CPU-only build"):
        jax.jit(lambda x: jaxext.take(x, 1)).trace(TABLE).lower(lowering_platforms=("cuda",))


@pytest.mark.parametrize("platform", ["tpu", "rocm"])
def test_platforms_without_kernels_get_jax_operations(platform):
    module = lowered(
        jax.grad(lambda x: (jaxext.take(x, TABLE) ** 2).sum()), np.ones(10), platform=platform
    )
    assert uses_xla_indexing(module) and not calls_in(module)


@pytest.mark.parametrize("mode", ["fill", "clip"])
def test_those_operations_agree_with_the_kernels(mode):
    random = np.random.default_rng(0)
    x, updates = (
        jnp.asarray(values(random, (2, 3, 4, 5))),
        jnp.asarray(values(random, (2, 3, 9, 5))),
    )
    indices, indexing = (
        jnp.asarray(random.integers(-6, 6, (2, 9))),
        Indexing(2, at_mode(mode, True), 1),
    )
    ours = jax.vmap(lambda x, i: jaxext.at(x)[:, i].get(mode=mode, fill_value=7))(x, indices)
    assert_same(fallback.gather(x, Lookup(indices, indexing), fill=np.float64(7).tobytes()), ours)
    for op in Op:
        ours = jax.vmap(
            lambda x, i, u, op=op: getattr(jaxext.at(x)[:, i], op.name.lower())(u, mode=mode)
        )
        assert_same(
            fallback.scatter(op, x, updates, Lookup(indices, indexing)),
            ours(x, indices, updates),
        )


@pytest.mark.parametrize("platform", ["cpu", "cuda"])
def test_numpy_indices_are_sorted_only_for_a_scatter_on_cuda(platform, monkeypatch):
    sorts, argsort = [], np.argsort
    monkeypatch.setattr(np, "argsort", lambda *a, **k: sorts.append(1) or argsort(*a, **k))
    lowered(lambda x: jaxext.at(x)[TABLE].set(jaxext.take(x, TABLE)), X, platform=platform)
    assert sorts == []
    lowered(jax.grad(lambda x: (jaxext.take(x, TABLE) ** 2).sum()), X, platform=platform)
    assert len(sorts) == (platform == "cuda" or EMULATED)


@pytest.mark.parametrize("mode", ["fill", "clip", "wrap"])
@pytest.mark.parametrize("indices", [TABLE, jaxext.plan(TABLE, 10)], ids=["numpy", "plan"])
def test_constant_indices_keep_their_order_in_every_mode_and_inside_loops(indices, mode):
    gradient = jax.grad(jax.jit(lambda x: (jaxext.take(x, indices, mode=mode) ** 2).sum()))
    assert is_ordered(lambda x: jax.lax.fori_loop(0, 3, lambda _, x: gradient(x), x), X)


@pytest.mark.parametrize("reduce", [jaxext.segment_sum, jaxext.segment_max])
@pytest.mark.parametrize("padding", [0, -1, 10])
def test_segments_use_a_plan_that_is_traced_or_padded(reduce, padding):
    ids, data = np.append(TABLE[1:], padding), np.ones(500)
    assert is_ordered(reduce, data, jaxext.plan(ids, 10))
    assert is_ordered(lambda data, ids: reduce(data, jaxext.plan(ids, 10)), data, ids)
    assert not is_ordered(lambda data, ids: reduce(data, ids, 10), data, ids)


@pytest.mark.parametrize("in_range", [False, True])
def test_a_plan_that_is_an_argument_serves_other_modes_if_it_is_in_range(in_range):
    plan = jaxext.plan(TABLE, 10, in_range=in_range)
    assert is_ordered(lambda x, p: jaxext.scatter_add(x, p, 1.0, mode="clip"), X, plan) == in_range


def test_an_argument_is_not_copied_to_find_its_winners():
    def calls(made):
        def find(x, ids):
            return jaxext.segment_argmax(made(x), ids, 10)

        return calls_in(lowered(find, np.ones(500), TABLE, platform="cpu")).count("scatter")

    assert (calls(lambda x: x), calls(jnp.sin)) == (2, 3)


@pytest.mark.skipif(EMULATED, reason="only the CPU's calls share threads")
def test_a_call_is_told_how_many_devices_share_the_threads():
    def add(x):
        return jaxext.scatter_add(x, TABLE, 1.0)

    mesh = jax.sharding.Mesh(jax.devices("cpu")[:2], ["d"])
    on_each = jax.shard_map(add, mesh=mesh, in_specs=jax.P("d"), out_specs=jax.P("d"))
    assert "devices = 2" in scatter_line(lowered(on_each, np.ones(20), platform="cpu"))
    assert "devices" not in scatter_line(lowered(add, X, platform="cpu"))


@pytest.mark.skipif(EMULATED or jax.default_backend() != "cpu", reason="a rule of the CPU kernels")
@pytest.mark.parametrize("size", [1000, 200000])
def test_a_long_loop_of_calls_leaves_python_free_to_see_ctrl_c(size):
    script = f"""
        import os, jax, jax.numpy as jnp, jaxext
        loop = lambda x, i: jax.lax.fori_loop(0, 10**9, lambda _, x: jaxext.take(x, i), x)
        x = jnp.arange({size}).block_until_ready()
        print(jax.jit(loop)(x, x).is_ready(), flush=True)
        os._exit(0)
    """
    assert run_script(script).stdout == "False\n"


def test_a_hint_about_wrapped_rows_is_not_applied_to_those_from_before():
    rows, x = np.array([0, 1, -2, -1], np.int32).repeat(40), np.arange(160.0)

    def product(rows, x):
        wrapped = jax.lax.select(rows < 0, rows + 4, rows)
        return jaxext.sparse_matmul(None, wrapped, np.arange(160), x, 4, indices_are_sorted=True)

    assert "rows_wrap_negative = false" in lowered(product, rows, x)
    assert_same(jax.jit(product)(rows, x), x.reshape(4, 40).sum(1))
