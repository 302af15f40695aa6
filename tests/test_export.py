import functools
import pickle
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import stored_pickles
import stored_program
from support import ROOT, assert_close, assert_same, run_script, values

import jaxext
from jaxext._tools import window_reference

INDICES = (np.arange(200) * 3 % 20 - 10).astype(np.int32)
by_jax = jax.jit(functools.partial(stored_program.program, at=lambda x: x.at))


def load(name):
    return jax.export.deserialize(
        bytearray((ROOT / f"tests/data/{name}_v1.jaxexport").read_bytes())
    )


@pytest.mark.parametrize("batch", [1, 70])
def test_the_stored_program_still_runs(batch):
    stored = load("custom_calls")
    x = values(np.random.default_rng(0), (batch, 8), "complex64")
    assert_same(stored.call(x, INDICES), by_jax(x, INDICES))


@pytest.mark.parametrize("call", ["first_positions", "merge", "add_sums"])
def test_the_stored_running_total_still_runs(call):
    stored, total = load(call), np.ones(20000, np.float32)
    assert f"jaxext_cpu_{call}_v1" in stored.mlir_module()
    found = stored.call(*jax.device_put((total, INDICES), jax.devices("cpu")[0]))
    assert_same(found, stored_program.running_total(total, INDICES))


def test_the_stored_slices_still_run():
    stored, x = load("slices"), values(np.random.default_rng(0), (8, 6), "complex64")
    assert stored.mlir_module().count("@jaxext_cpu_scatter_slices_v1") == 3
    found = stored.call(*jax.device_put((x, INDICES), jax.devices("cpu")[0]))
    assert_same(found, jax.jit(stored_program.slices)(x, INDICES))


def test_the_stored_products_still_run():
    stored = load("products")
    x = values(np.random.default_rng(0), (8, 2), "complex64")

    def dense(w, rows, cols, x, n, **_):
        weighted = jax.nn.one_hot(rows, n, dtype="f4").T * (1 if w is None else w)
        return weighted @ jax.nn.one_hot(cols, len(x), dtype="f4") @ x

    assert_same(
        stored.call(x, INDICES),
        jax.jit(stored_program.products, static_argnums=2)(x, INDICES, dense),
    )


def test_the_stored_windows_still_run():
    stored = load("windows")
    x = values(np.random.default_rng(0), (8, 6), "complex64")
    found, starts = stored.call(x, INDICES), INDICES.reshape(-1, 2)
    blocks = window_reference.patches(x, starts, (2, 3), "drop", 2 - 1j)
    assert_same(found[0], window_reference.add_patches(x, starts, blocks, "clip"))
    assert_same(found, jax.jit(stored_program.windows)(x, INDICES))


def test_the_stored_splines_still_run():
    x = values(np.random.default_rng(0), (8, 6), "complex64")
    found, where = load("splines").call(x, INDICES), INDICES.reshape(-1, 2).T / 3
    assert_same(found, jax.jit(stored_program.splines)(x, INDICES))
    assert_close(found[0], jaxext.map_coordinates(x, where, 3, ("reflect", "constant"), 1j), 1e-5)


def test_the_stored_plan_of_points_still_opens():
    planned = pickle.loads((ROOT / "tests/data/points_v1.pickle").read_bytes())
    grid, starts = np.arange(9.0), stored_pickles.INDICES[..., None]
    found = jaxext.patches(grid, planned, 2, mode="wrap")
    assert_same(found, grid[(starts + np.arange(2)) % 9])
    assert_same(
        jax.export.deserialize(
            jax.export.export(jax.jit(lambda plan: plan))(planned).serialize()
        ).call(planned),
        planned,
    )


def test_the_stored_reductions_still_run():
    x = values(np.random.default_rng(0), (8, 6), "complex64")
    expected = stored_program.reductions(jnp.asarray(x), INDICES, jnp, lambda x: x.at)
    assert_same(load("reductions").call(x, INDICES), expected)


def test_the_stored_operators_still_run():
    class Dense(np.ndarray):
        def multiply_add(self, x, y, alpha, beta):
            return alpha * (np.asarray(self) @ x) + beta * y

    library = types.SimpleNamespace(
        sparse_matrix=lambda a: a.view(Dense),
        sparse_terms=lambda terms: lambda c: c[0] * terms[0] + c[1] * terms[1],
    )
    stored, x = load("operators"), values(np.random.default_rng(0), (8, 2), "complex64")
    for call in ("sparse_matmul_v2", "bilinear_forms_v1"):
        assert f"jaxext_cpu_{call}" in stored.mlir_module()
    expected = stored_program.operators(jnp.asarray(x), INDICES, library)
    assert_same(stored.call(x, INDICES), expected)


def test_windows_may_have_symbolic_sizes():
    def function(x, starts):
        weights = [jnp.ones((starts.shape[0], 2))] * 2
        x = jaxext.spread(x, starts, weights, jaxext.interpolate(x, starts, weights), mode="wrap")
        return jaxext.add_patches(x, starts, jaxext.patches(x, starts, 2))

    n, m = jax.export.symbolic_shape("n, m")
    exporter = jax.export.export(jax.jit(function), disabled_checks=jaxext.export_checks())
    exported = exporter(jax.ShapeDtypeStruct((n, 3), float), jax.ShapeDtypeStruct((m, 2), int))
    x, starts = jnp.arange(15.0).reshape(5, 3), jnp.arange(14).reshape(7, 2) % 5 - 1
    assert_same(exported.call(x, starts), function(x, starts))


def test_a_symbolic_batch_runs_in_a_new_process(tmp_path):
    (tmp_path / "program").write_bytes(stored_program.export(None))
    x = values(np.random.default_rng(0), (5, 8), "complex64")
    np.savez(tmp_path / "arrays.npz", x, INDICES, *by_jax(x, INDICES))
    script = """
        import jax, numpy as np, jaxext
        x, indices, *expected = np.load("arrays.npz").values()
        results = jax.export.deserialize(bytearray(open("program", "rb").read())).call(x, indices)
        print(sum(np.array_equal(*pair) for pair in zip(results, expected, strict=True)))
    """
    assert run_script(script, cwd=tmp_path).stdout.strip() == "8"


def test_every_size_may_be_symbolic_and_the_gradient_is_exported():
    def function(x, i):
        picked = jaxext.take(x, i, 0) * jaxext.at(x)[i, i % 2].get()[:, None]
        picked *= jaxext.sampled_dot(
            jaxext.sparse_matmul(picked, i, i, x, x.shape[0]), i, x, i, keep=1
        )
        return jaxext.segment_sum(picked, i, x.shape[0]).sum() + jaxext.max(jaxext.prefix(x, 2))

    n, m = jax.export.symbolic_shape("n, m", constraints=["n >= 2"])
    exporter = jax.export.export(jax.jit(function), disabled_checks=jaxext.export_checks())
    exported = exporter(jax.ShapeDtypeStruct((n, 2), float), jax.ShapeDtypeStruct((m,), int))
    restored = jax.export.deserialize(exported.serialize(vjp_order=1))
    x, i = jnp.arange(10.0).reshape(5, 2), jnp.arange(300) % 4
    assert_same(jax.value_and_grad(restored.call)(x, i), jax.value_and_grad(function)(x, i))


def test_a_sharded_program_can_be_exported():
    mesh = jax.make_mesh((4,), ("d",), (jax.sharding.AxisType.Auto,), devices=jax.devices("cpu"))
    x = jax.device_put(np.arange(24.0).reshape(4, 6), jax.NamedSharding(mesh, jax.P("d")))
    function = jax.jit(lambda x: jaxext.scatter_add(x, [1, 1], x[:, :2], 1))
    exported = jax.export.export(
        function, platforms=["cpu"], disabled_checks=jaxext.export_checks()
    )(x)
    np.testing.assert_array_equal(jax.export.deserialize(exported.serialize()).call(x), function(x))


@pytest.mark.parametrize("is_transposed", [False, True])
def test_plans_and_matrices_may_be_arguments_and_results(is_transposed):
    a = jaxext.sparse_matrix(
        (stored_pickles.DATA, (stored_pickles.ROWS, stored_pickles.COLS)), (4, 4)
    )
    arguments = a.T if is_transposed else a, jaxext.plan(stored_pickles.INDICES, 4), np.arange(4.0)
    program = jax.jit(lambda a, plan, x: (jaxext.take(a @ x, plan, fill_value=0), a.conj()))
    stored = jax.export.export(program, disabled_checks=jaxext.export_checks())(*arguments)
    found, expected = (
        jax.export.deserialize(stored.serialize()).call(*arguments),
        program(*arguments),
    )
    assert_same(found, expected)
    assert jax.tree.structure(found) == jax.tree.structure(expected)


def test_stored_pickles_open_with_their_entries_in_the_order_of_their_day():
    stored = (ROOT / "tests/data/objects_v1.pickle").read_bytes()
    dense = np.zeros((3, 4), np.complex64)
    dense[stored_pickles.ROWS, stored_pickles.COLS] = stored_pickles.DATA
    x = np.arange(4, dtype=np.float32)
    for a, transposed, plan, in_range in (
        old := pickle.loads(stored),
        pickle.loads(pickle.dumps(old)),
    ):
        assert a.data.tolist() == [3j, 7, 5, 2, 11]
        assert transposed.data.tolist() == [2, 7, 5, 11, 3j]
        assert transposed.rows.tolist() == [0, 1, 1, 2, 3]
        assert_same((a @ x, transposed.with_data(transposed.data).todense()), (dense @ x, dense.T))
        assert jaxext.scatter_add(x, plan, 1).tolist() == [1, 1, 5, 4]
        assert jaxext.segment_sum(np.ones(5), in_range).tolist() == [2, 1, 2, 0]


def test_stored_terms_still_open():
    terms, adjoint = pickle.loads((ROOT / "tests/data/terms_v1.pickle").read_bytes())
    dense = 1j * np.eye(3, 4, dtype=np.complex64)
    dense[stored_pickles.ROWS, stored_pickles.COLS] += 2 * stored_pickles.DATA
    x = np.arange(1, 5, dtype=np.float32)
    found = terms(np.complex64([2, 1j])) @ x, adjoint @ x[:3]
    np.testing.assert_array_equal(np.concatenate(found), [*dense @ x, *dense.conj().T @ x[:3]])


def test_new_pickles_name_only_public_things():
    a = jaxext.sparse_matrix(
        (stored_pickles.DATA, (stored_pickles.ROWS, stored_pickles.COLS)), (3, 4)
    )
    for x in (a, a.T, jaxext.plan(stored_pickles.INDICES, 4)):
        stored = pickle.dumps(x)
        assert b"jaxext" in stored and b"jaxext." not in stored


def test_a_pickle_made_with_x64_keeps_its_integers_or_is_refused():
    huge, small = np.array([[3 * 10**9]]), np.array([[3]])
    makers = [
        jaxext.sparse_matrix,
        lambda x: jaxext.sparse_terms([x]),
        lambda x: jaxext.sparse_terms([small])(x[0]),
    ]
    refused, kept = ([pickle.dumps(make(x)) for make in makers] for x in (huge, small))
    plan = pickle.dumps(jaxext.plan([2**32 + 1, 2], 3))
    assert pickle.loads(refused[0]).data.tolist() == [3 * 10**9]
    with jax.enable_x64(False):
        for each in refused:
            with pytest.raises(ValueError, match=r"pickle has the integer 3000000000.*x64"):
                pickle.loads(each)
        assert [pickle.loads(each).dtype for each in kept] == [np.int32, np.int32, np.float32]
        assert jaxext.take([5, 6, 7], pickle.loads(plan), fill_value=0).tolist() == [0, 7]
