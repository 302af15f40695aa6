"""What holds for every operation on several devices."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import AxisType
from operations import FORMS, OPERATIONS, of_values, sample, with_gradient
from support import assert_close


def mesh_of(kind, devices=4):
    return jax.make_mesh((devices,), ("d",), (kind,), devices=jax.devices("cpu")[:devices])


def specs_for(arguments, split):
    """`split` names an axis of every argument, or the first axis of just one."""

    def spec(number, x):
        named = {"first": 0, "last": x.ndim - 1, "by pairs": (x.ndim - 1) * (number // 2 % 2)}
        named["by turns"] = (x.ndim - 1) * (1 - number % 2)
        axis = named.get(split, 0 if number == split else None)
        is_split = axis is not None and x.ndim and x.shape[axis] % 4 == 0
        return jax.P(*[None] * axis, "d") if is_split else jax.P()

    return [spec(number, x) for number, x in enumerate(arguments)]


def with_curvature(function):
    """Value, gradient and a second derivative, with cotangents that are sharded as the results."""

    def derivatives(*arguments):
        partial, values = of_values(function, arguments)

        def first(*values):
            result, pullback = jax.vjp(partial, *values)
            return result, pullback(jnp.sin(jnp.where(jnp.isfinite(result), result, 0)))

        return jax.jvp(first, values, values)

    return derivatives


@functools.cache
def on_one_device(name):
    return jax.jit(with_curvature(OPERATIONS[name].plain))(*sample(OPERATIONS[name], "float64"))


def distinct_splits(name):
    arguments, splits = (
        sample(OPERATIONS[name], "float64"),
        ["by pairs", "by turns", "last", 1, 0, "first"],
    )
    return {tuple(specs_for(arguments, split)): split for split in splits}.values()


@pytest.mark.parametrize(
    ("name", "form", "kind", "split"),
    [
        (name, form, kind, split)
        for name, form in FORMS
        for kind in (["Auto", "Explicit"] if form == "ours" else ["Auto"])
        for split in distinct_splits(name)
    ],
)
def test_sharded_arguments(name, form, kind, split):
    row, expected, mesh = OPERATIONS[name], on_one_device(name), mesh_of(AxisType[kind])
    arguments = sample(row, "float64")
    placed = jax.device_put(
        arguments, [jax.NamedSharding(mesh, s) for s in specs_for(arguments, split)]
    )
    with row.form(form) as function, jax.set_mesh(mesh), jax.numpy_rank_promotion("raise"):
        if kind == "Explicit" and row.needs_out_sharding:
            function = functools.partial(function, out_sharding=jax.P("d"))
        assert_close(jax.jit(with_curvature(function))(*placed), expected, 1e-9)
        if form == "ours":
            assert_close(function(*placed), expected[0][0], 1e-9)


def marked(x, mark):
    """The same value. Each device holds a quarter of an unreduced one."""
    if mark == "reduced":
        return jax.reshard(x, jax.P(reduced={"d"}))
    quarters = jax.device_put(np.full(4, 0.25), jax.P("d"))
    return jnp.einsum(
        "d,d...->...",
        quarters,
        jax.reshard(jnp.stack([x] * 4), jax.P("d")),
        out_sharding=jax.P(unreduced={"d"}),
    )


def unmarked_first(name, arguments):
    """The places of the arguments that reach jaxext before any operation of JAX's."""
    by_jax = {"matrix arithmetic": 0, "segment_argmin": 0, "segment_argmax": 0}
    return [i for i, x in enumerate(arguments) if x.dtype.kind == "f" and i != by_jax.get(name)]


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("mark", ["reduced", "unreduced"])
@pytest.mark.parametrize("indices_are_sharded", [False, True])
def test_reduced_and_unreduced_operands(name, mark, indices_are_sharded):
    row, arguments = OPERATIONS[name], sample(OPERATIONS[name], "float64")
    options = {"out_sharding": jax.P("d")} if row.needs_out_sharding else {}
    places, expected = unmarked_first(name, arguments), on_one_device(name)

    def function(*arguments):
        return row.ours(
            *(marked(x, mark) if i in places else x for i, x in enumerate(arguments)), **options
        )

    with jax.set_mesh(mesh_of(AxisType.Explicit)):
        specs = [
            spec if indices_are_sharded and x.dtype.kind == "i" else jax.P()
            for x, spec in zip(arguments, specs_for(arguments, "first"), strict=True)
        ]
        placed = jax.device_put(arguments, specs)
        assert_close(jax.jit(with_curvature(function))(*placed), expected, 1e-9)
        assert_close(function(*placed), expected[0][0], 1e-9)


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("mark", ["reduced", "unreduced"])
def test_reduced_and_unreduced_operands_in_shard_map(name, mark):
    row, arguments = OPERATIONS[name], sample(OPERATIONS[name], "float64")
    places = unmarked_first(name, arguments)

    def cast(x):
        return lax.pcast(
            x if mark == "reduced" else lax.pcast(x / 2, "d", to="varying"), "d", to=mark
        )

    @jax.shard_map(mesh=mesh_of(AxisType.Explicit, 2), in_specs=jax.P(), out_specs=jax.P())
    def function(*arguments):
        result = row.ours(*(cast(x) if i in places else x for i, x in enumerate(arguments)))
        return lax.pmean(result, "d")

    assert_close(jax.jit(with_curvature(function))(*arguments), on_one_device(name), 1e-9)


@pytest.mark.parametrize(("name", "form"), FORMS)
@pytest.mark.parametrize("varying", ["all", "indices", "values"])
def test_shard_map_with_arguments_that_are_slices_and_results(name, form, varying):
    row, devices = OPERATIONS[name], 1 if varying == "all" else 2
    samples = [sample(row, "float64", seed=seed) for seed in range(devices)]
    varies = [
        varying == "all" or (x.dtype.kind == "i") == (varying == "indices") for x in samples[0]
    ]
    varies = varies if any(varies) else [True] * len(varies)
    # Each argument is the second of a pair, along its last axis.
    paired = [
        np.stack([np.zeros_like(x := np.stack(each)), x], -1) for each in zip(*samples, strict=True)
    ]
    arguments = [x if own else x[:1] for x, own in zip(paired, varies, strict=True)]

    def local(function, *pairs):
        taken = (x[0][..., 1] for x in pairs)
        return function(*(x if x.dtype.kind == "i" else x * 0.5 for x in taken))[None]

    def stacked(*arguments):
        def of(device):
            return local(
                row.plain, *(x[device * own :] for x, own in zip(arguments, varies, strict=True))
            )

        return jnp.concatenate([of(device) for device in range(devices)])

    # JAX's own gradient of a BCOO product fails in `shard_map`.
    program = (lambda f: f) if (name, form) == ("matrix @ x", "enabled") else with_gradient
    expected = jax.jit(program(stacked))(*arguments)
    with row.form(form) as function:
        mapped = jax.shard_map(
            functools.partial(local, function),
            mesh=mesh_of(AxisType.Auto, devices),
            in_specs=tuple(jax.P("d") if own else jax.P() for own in varies),
            out_specs=jax.P("d"),
        )
        assert_close(jax.jit(program(mapped))(*arguments), expected, 1e-9)
