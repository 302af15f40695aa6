"""What holds for every operation on several devices."""

import contextlib
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType
from operations import OPERATIONS, of_values, sample, with_gradient
from support import assert_close

import jaxext

pytestmark = pytest.mark.parametrize("name", OPERATIONS)


def mesh_of(kind, devices=4):
    return jax.make_mesh((devices,), ("d",), (kind,), devices=jax.devices("cpu")[:devices])


def form_of(name, form):
    """ "enabled" is the row's plain JAX under `enable()`."""
    return OPERATIONS[name].form(
        form
    ), contextlib.nullcontext() if form == "ours" else jaxext.enabled()


def specs_for(arguments, split):
    """`split` names an axis of every argument, or the first axis of just one."""

    def spec(number, x):
        axis = {"first": 0, "last": x.ndim - 1}.get(split, 0 if number == split else None)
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


@pytest.mark.parametrize("split", ["first", "last", 0, 1])
@pytest.mark.parametrize(
    ("kind", "form"),
    [(AxisType.Auto, "ours"), (AxisType.Explicit, "ours"), (AxisType.Auto, "enabled")],
    ids=["automatic", "explicit", "enabled"],
)
def test_sharded_arguments(name, kind, form, split):
    expected, mesh = on_one_device(name), mesh_of(kind)
    function, switch = form_of(name, form)
    if kind == AxisType.Explicit and OPERATIONS[name].needs_out_sharding:
        function = functools.partial(function, out_sharding=jax.P("d"))
    arguments = sample(OPERATIONS[name], "float64")
    placed = jax.device_put(
        arguments, [jax.NamedSharding(mesh, s) for s in specs_for(arguments, split)]
    )
    with switch, jax.set_mesh(mesh), jax.numpy_rank_promotion("raise"):
        assert_close(jax.jit(with_curvature(function))(*placed), expected, 1e-9)
        if form == "ours":
            assert_close(function(*placed), expected[0][0], 1e-9)


@pytest.mark.parametrize("form", ["ours", "enabled"])
@pytest.mark.parametrize("varying", ["all", "indices", "values"])
def test_shard_map_with_arguments_that_are_slices_and_results(name, form, varying):
    row, devices = OPERATIONS[name], 1 if varying == "all" else 2
    function, switch = form_of(name, form)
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
    program = (lambda f: f) if function is row.rerouted else with_gradient
    expected = jax.jit(program(stacked))(*arguments)
    mapped = jax.shard_map(
        functools.partial(local, function),
        mesh=mesh_of(AxisType.Auto, devices),
        in_specs=tuple(jax.P("d") if own else jax.P() for own in varies),
        out_specs=jax.P("d"),
    )
    with switch:
        assert_close(jax.jit(program(mapped))(*arguments), expected, 1e-9)
