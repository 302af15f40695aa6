"""Four CPU devices. The tests read the collectives in the compiled module."""

import contextlib
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import io_callback, serialize_executable, sparse
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from support import (
    assert_bits,
    assert_same,
    calls_in,
    collectives_in,
    lowered,
    normal,
    only_kernels,
    run_script,
    values,
)

import jaxext

random = np.random.default_rng(0)
X, U = values(random, (4, 8, 12), "complex128"), values(random, (4, 16, 3, 12), "complex128")
IDX = random.integers(-9, 9, (16, 3))
KINDS = {"automatic": AxisType.Auto, "explicit": AxisType.Explicit}


def mesh_of(kind, shape=(4,), names=("d",)):
    return jax.make_mesh(shape, names, (KINDS[kind],) * len(shape), devices=jax.devices("cpu"))


def run(function, mesh, arrays, specs, set_mesh=True):
    """The result, and the collectives that it took."""
    arrays = [
        jax.device_put(x, NamedSharding(mesh, spec)) for x, spec in zip(arrays, specs, strict=True)
    ]
    with jax.set_mesh(mesh) if set_mesh else contextlib.nullcontext():
        with only_kernels():
            program = jax.jit(function).lower(*arrays).compile()
        text = program.as_text()
        assert calls_in(text)
        return program(*arrays), collectives_in(text)


def forward_and_backward(at):
    def function(x, i, u):
        taken, take_back = jax.vjp(lambda x: at(x)[:, i].get(mode="fill", fill_value=0), x)
        added, add_back = jax.vjp(lambda x, u: at(x)[:, i].add(u), x, u)
        return taken, take_back(u), added, add_back(x)

    return function


OURS, THEIRS = forward_and_backward(jaxext.at), forward_and_backward(lambda x: x.at)
EXPECTED = jax.jit(THEIRS)(X, IDX, U)
UNRELATED_AXES = {
    "outer": (P("d"), P(), P("d")),
    "inner": (P(None, None, "d"), P(), P(None, None, None, "d")),
}


@pytest.mark.parametrize("axis", UNRELATED_AXES)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("through", ["functions", "enable"])
def test_outer_and_inner_need_no_communication(through, kind, axis):
    with jaxext.enabled(gathers="all") if through == "enable" else contextlib.nullcontext():
        result, collectives = run(
            THEIRS if through == "enable" else OURS,
            mesh_of(kind),
            (X, IDX, U),
            UNRELATED_AXES[axis],
        )
    assert_same(result, EXPECTED)
    assert collectives == []


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("set_mesh", [True, False])
def test_two_mesh_axes_and_the_second_of_two_outer_axes(kind, set_mesh):
    mesh = mesh_of(kind, (2, 2), ("a", "b"))
    arrays = np.stack([X] * 3), IDX, np.stack([U] * 3)
    specs = P(None, "a", None, "b"), P(), P(None, "a", None, None, "b")
    result, collectives = run(jax.vmap(OURS, (0, None, 0)), mesh, arrays, specs, set_mesh)
    assert_same(
        jax.tree.map(lambda x: np.asarray(x)[1], result), jax.tree.map(np.asarray, EXPECTED)
    )
    assert collectives == []


@pytest.mark.parametrize("kind", KINDS)
def test_a_batch_needs_no_communication(kind):
    arrays = np.stack([X] * 4), np.stack([IDX + k for k in range(4)]), np.stack([U] * 4)
    result, collectives = run(jax.vmap(OURS), mesh_of(kind), arrays, [P("d")] * 3)
    assert_same(result, jax.jit(jax.vmap(THEIRS))(*arrays))
    assert collectives == []


@pytest.mark.parametrize("kind", KINDS)
def test_sharded_indices_gather_locally_and_scatter_with_one_all_reduce(kind):
    specs, mesh = (P(), P("d"), P(None, "d")), mesh_of(kind)
    for part, wanted in enumerate([[], ["all-reduce"], ["all-reduce"], []]):
        result, collectives = run(
            lambda *arrays, part=part: OURS(*arrays)[part], mesh, (X, IDX, U), specs
        )
        assert_same(result, EXPECTED[part])
        assert collectives == wanted


def test_sharded_indices_under_enable():
    with jaxext.enabled(gathers="all"):
        function = lambda x, i, u: x.at[:, i].add(u)  # noqa: E731
        result, collectives = run(
            function, mesh_of("automatic"), (X, IDX, U), (P(), P("d"), P(None, "d")), False
        )
    assert_same(result, EXPECTED[2])
    assert collectives == ["all-reduce"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "specs", [(P(None, "d"), P(), P()), (P(None, "d"), P("d"), P(None, "d"))], ids=str
)
def test_an_operand_sharded_along_the_indexed_axis_is_correct(kind, specs):
    assert_same(run(OURS, mesh_of(kind), (X, IDX, U), specs)[0], EXPECTED)


def test_sharded_sums_of_halves_are_rounded_once_and_plans_still_work():
    # Three devices have a share of 257, which bfloat16 cannot hold.
    terms, ids = jnp.array([256, 1] * 3 + [-768, 0], jnp.bfloat16), np.zeros(8, int)
    for function in (
        lambda x, i: jaxext.segment_sum(x, i, 1),
        lambda x, _: jaxext.segment_sum(x, ids, 1),
    ):
        total, collectives = run(function, mesh_of("automatic"), (terms, ids), (P("d"), P("d")))
        assert total == 3 and collectives == ["all-reduce"]


def test_a_size_that_the_mesh_does_not_divide():
    def function(x, i, u):
        i = jax.lax.with_sharding_constraint(i[:15], P("d"))
        return jaxext.scatter_add(
            x, i, jax.lax.with_sharding_constraint(u[:, :15], P(None, "d")), 1
        )

    result, _ = run(function, mesh_of("automatic"), (X, IDX, U), (P(), P("d"), P(None, "d")))
    assert_same(result, jnp.asarray(X).at[:, IDX[:15]].add(U[:, :15]))


@pytest.mark.parametrize("exported", [False, True])
def test_a_donated_operand_is_not_copied_when_partitioned_or_exported(exported):
    def update(x):
        return jaxext.scatter_add(x, [5, 5], 1.0, 1)

    sharding = NamedSharding(mesh_of("automatic"), P("d"))
    x = jax.ShapeDtypeStruct((4, 10**6), float, sharding=None if exported else sharding)
    if exported:
        update = jax.export.export(jax.jit(update), disabled_checks=jaxext.export_checks())(x).call
    program = jax.jit(update, donate_argnums=0).lower(x).compile()
    assert program.memory_analysis().temp_size_in_bytes < 10**6


def test_sharding_outer_keeps_the_bits():
    updates = normal(random, (4, 5000), "float32")

    def add(u):
        return jaxext.scatter_add(jnp.ones((4, 3), u.dtype), np.arange(5000) % 3, u, 1)

    assert_bits(run(add, mesh_of("automatic"), [updates], [P("d")])[0], add(updates))


@pytest.mark.parametrize("axis", UNRELATED_AXES)
@pytest.mark.parametrize("manual", [{"d"}, {"d", "rest"}], ids=["partly_manual", "manual"])
def test_shard_map_over_outer_or_inner(axis, manual):
    x_spec, _, u_spec = specs = UNRELATED_AXES[axis]
    mapped = jax.shard_map(
        OURS,
        in_specs=specs,
        out_specs=(u_spec, (x_spec,), x_spec, (x_spec, u_spec)),
        axis_names=manual,
    )
    result, collectives = run(
        mapped, mesh_of("automatic", (2, 2), ("d", "rest")), (X, IDX, U), specs
    )
    assert_same(result, EXPECTED)
    assert collectives == []


def test_a_partly_manual_mesh_of_one_device():
    mesh = jax.make_mesh((1, 1), ("a", "b"), (AxisType.Auto,) * 2, devices=jax.devices("cpu")[:1])
    mapped = jax.shard_map(OURS, in_specs=P(), out_specs=P(), axis_names={"a"})
    assert_same(run(mapped, mesh, (X, IDX, U), [P()] * 3)[0], EXPECTED)


@pytest.mark.parametrize("kind", KINDS)
def test_shard_map_over_indices(kind):
    specs = P(), P("d"), P(None, "d")
    take = jax.shard_map(
        lambda x, i: jaxext.take(x, i, 1, fill_value=0), in_specs=specs[:2], out_specs=specs[2]
    )

    def function(x, i, u):
        taken, pullback = jax.vjp(lambda x: take(x, i), x)
        return taken, pullback(u)

    result, collectives = run(function, mesh_of(kind), (X, IDX, U), specs)
    assert_same(result, EXPECTED[:2])
    assert collectives == ["all-reduce"]


def test_out_sharding_and_eager_calls():
    with jax.set_mesh(mesh_of("explicit")):
        x, i = jax.device_put(X, P(None, "d")), jax.device_put(IDX % 4, P("d"))
        results = [
            jaxext.take(x, i, 1, out_sharding=P("d")),
            jaxext.scatter_add(x, i, 1, 1, out_sharding=P("d")),
            jaxext.at(x)[i, i].get(out_sharding=P("d")),
            jaxext.at(x)[i, i].add(1, out_sharding=P("d")),
            jaxext.segment_sum(i, i[:, 0], 4, out_sharding=P("d")),
        ]
    assert [result.sharding.spec[0] for result in results] == ["d"] * 5
    x, i = jnp.asarray(X), IDX % 4
    assert_same(
        results,
        [
            x[:, i],
            x.at[:, i].add(1),
            x[i, i],
            x.at[i, i].add(1),
            jax.ops.segment_sum(i, i[:, 0], 4),
        ],
    )


def test_a_mesh_axis_that_two_arrays_offer_shards_one_axis_of_the_result():
    with jax.set_mesh(mesh_of("explicit")):
        taken = jaxext.take(jax.device_put(X, P("d")), jax.device_put(IDX % 8, P("d")), 1)
    assert jax.typeof(taken).sharding.spec == P("d", None, None, None)
    assert_same(taken, X[:, IDX % 8])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", ["complex64", "bfloat16"])
@pytest.mark.parametrize("mode", ["fill", "clip"])
def test_a_sharded_table_stays_sharded_and_keeps_the_bits_of_one_device(mode, dtype, kind):
    table, updates = normal(random, (8, 3), dtype), normal(random, (900, 3), dtype)
    table[1:3], indices = -table[1:3] * 0, random.integers(-10, 10, 900)
    for method, arguments, wanted in [
        ("get", (), ["all-reduce"]),
        *((method, (updates,), []) for method in ("add", "set", "max")),
    ]:

        def function(x, i, *u, method=method):
            return getattr(jaxext.at(x)[i], method)(*u, mode=mode)

        arrays = table, indices, *arguments
        specs = [P("d"), P(), P()][: len(arrays)]
        result, collectives = run(function, mesh_of(kind), arrays, specs)
        assert_bits(result, function(*arrays))
        assert collectives == wanted


def test_two_indexed_axes_sharded_over_a_mesh_of_two_axes():
    def function(x, i, u):
        return jaxext.at(x)[i, i[::-1]].get(mode="fill"), jaxext.at(x)[i, i[::-1]].add(u)

    arrays, mesh = (X, IDX, U[0]), mesh_of("automatic", (2, 2), ("a", "b"))
    result, collectives = run(function, mesh, arrays, (P("b", "a"), P(), P()))
    assert_same(result, function(*arrays))
    assert collectives == ["all-reduce"]


@pytest.mark.parametrize("through", ["functions", "enable"])
def test_a_sharded_axis_between_two_indexed_ones_needs_no_communication(through):
    def function(at, x, i, u):
        taken, pullback = jax.vjp(lambda x: at(x)[i % 4, :, i].get(), x)
        return taken, pullback(u), at(x)[0, :, i].add(u), at(x)[i % 4, :, i].set(u)

    arrays, specs = (X, IDX[:, 0], U[0, :, 0, :8]), (P(None, "d"), P(), P(None, "d"))
    ours, theirs = (functools.partial(function, at) for at in (jaxext.at, lambda x: x.at))
    with jaxext.enabled(gathers="all") if through == "enable" else contextlib.nullcontext():
        chosen = theirs if through == "enable" else ours
        result, collectives = run(chosen, mesh_of("automatic"), arrays, specs)
    assert_same(result, jax.jit(ours)(*arrays))
    assert collectives == []


def test_zeros_keep_their_sharding_constraint():
    def function(u):
        return jaxext.scatter_add(
            jax.lax.with_sharding_constraint(jnp.zeros(X.shape, X.dtype), P("d")), IDX, u, 1
        )

    result, collectives = run(function, mesh_of("automatic"), [U], [P()])
    assert result.sharding.spec == P("d") and collectives == []


@pytest.mark.parametrize("module", [jaxext, jax.ops], ids=["functions", "enable"])
def test_an_unreduced_sum_is_counted_once(module):
    with jax.set_mesh(mesh_of("explicit")), jaxext.enabled():
        data, ids = jax.device_put((jnp.ones(800), jnp.arange(800) % 3), P("d"))
        function = functools.partial(module.segment_sum, out_sharding=P(unreduced={"d"}))
        for each in (function, jax.jit(function, static_argnums=2)):
            assert jax.sharding.reshard(each(data, ids, 3), P()).tolist() == [267, 267, 266]


MANY = np.arange(400) % 4
PROGRAMS = {
    "lu": lambda x: jax.lax.linalg.lu(x + 9 * np.eye(8))[2],
    "BCOO": lambda x: sparse.BCOO((x.ravel(), np.stack([MANY[:256]] * 2, 1)), shape=(8, 8)) @ x[0],
    "pure_callback": lambda x: jax.pure_callback(abs, x, x).at[:, MANY].add(1),
    "io_callback": lambda x: x.at[:, MANY[:8]].add(io_callback(abs, x, x)),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_scatters_inside_other_lowerings_and_after_callbacks(name):
    x = X.real[:, :, :8].astype(np.float32)
    expected = jax.jit(PROGRAMS[name])(x)
    with jaxext.enabled(gathers="all"):
        assert_same(run(PROGRAMS[name], mesh_of("automatic"), [x], [P("d")], False)[0], expected)


def test_a_partitioned_executable_can_be_serialised():
    mesh = mesh_of("automatic")
    x = jax.device_put(X, NamedSharding(mesh, P("d")))
    program = jax.jit(lambda x: jaxext.scatter_add(x, IDX, U, 1)).lower(x).compile()
    stored = serialize_executable.serialize(program)
    restored = serialize_executable.deserialize_and_load(*stored, backend="cpu")
    assert_same(restored(x), EXPECTED[2])


def test_lowering_needs_no_devices():
    mesh = mesh_of("automatic").abstract_mesh
    x = jax.ShapeDtypeStruct(X.shape, X.dtype, sharding=NamedSharding(mesh, P("d")))
    assert "jaxext_" in lowered(lambda x: jaxext.take(x, IDX, 1), x, platform="cpu")


def test_a_mesh_whose_sizes_have_different_factors():
    script = """
        import jax, numpy as np, jaxext
        x, i = np.arange(216.0).reshape(6, 6, 6), np.array([5, 0, 5, 3])
        for sizes in [(2, 3), (3, 2)]:
            mesh = jax.make_mesh(sizes, ("a", "b"), (jax.sharding.AxisType.Auto,) * 2)
            for spec in [jax.P("b", "a"), jax.P(None, ("b", "a")), jax.P("a", None, "b")]:
                sharded = jax.device_put(x, jax.NamedSharding(mesh, spec))
                add = jax.jit(lambda x: jaxext.scatter_add(x, i, 1.0, 1)).lower(sharded).compile()
                assert "all-" not in add.as_text() and "permute" not in add.as_text()
                assert (add(sharded) == x + np.bincount(i)[:, None]).all()
    """
    run_script(script, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="6")
