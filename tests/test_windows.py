"""`patches`, `add_patches`, `interpolate` and `spread`."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import PartitionSpec as P
from jax.test_util import check_grads
from support import (
    EMULATED,
    assert_bits,
    assert_close,
    assert_same,
    calls_in,
    lowered,
    normal,
    on_fallbacks,
    pick,
    uses_xla_indexing,
    values,
)
from test_sharding import KINDS, mesh_of, run

import jaxext
from jaxext._tools import window_reference

DTYPES = ["complex128", "complex64", "float64", "float32", "float16", "bfloat16"]
MODES = ["drop", "wrap", "clip", "mirror", "reflect"]
random = np.random.default_rng(0)
GRID, STARTS = values(random, (8, 12, 4), "complex128"), random.integers(-3, 12, (40, 2))
W0, W1, VALUES = (
    values(random, (40, 3)),
    values(random, (40, 2)),
    values(random, (40, 4), "complex128"),
)


def all_four(grid, starts, weights, x, mode="drop", fill=0):
    blocks = jaxext.patches(grid, starts, [w.shape[-1] for w in weights], mode=mode, fill_value=2)
    return (
        blocks,
        jaxext.add_patches(grid, starts, blocks, mode=mode),
        jaxext.interpolate(grid, starts, weights, mode=mode, fill_value=fill),
        jaxext.spread(grid, starts, weights, x, mode=mode),
    )


@pytest.mark.parametrize("seed", range(24))
def test_random_windows_have_the_bits_of_the_reference(seed):
    random = np.random.default_rng(seed)
    dtype, rank = DTYPES[seed % 6], seed % 4 + 1
    mode = tuple(pick(random, MODES) for _ in range(rank)) if seed % 3 else pick(random, MODES)
    cells, size = random.integers(1, 8, rank), random.integers(1, 6, rank)
    channels, points = pick(random, [(), (), (3,), (2, 1)]), pick(random, [1, 20, 200])
    grid, x = normal(random, (*cells, *channels), dtype), normal(random, (points, *channels), dtype)
    starts = random.integers(-6, 9, (points, rank))
    weights = [normal(random, (points, side), dtype).real for side in size]
    given = starts.astype(pick(random, ["int8", "int32", "int64"]))
    found = jax.jit(all_four, static_argnums=4)(grid, given, weights, x, mode)
    blocks = window_reference.patches(grid, starts, size, mode, 2)
    assert_bits(found[0], blocks)
    assert_bits(found[1], window_reference.add_patches(grid, starts, blocks, mode))
    assert_bits(found[2], window_reference.interpolate(grid, starts, weights, mode))
    assert_bits(found[3], window_reference.spread(grid, starts, weights, x, mode))


def by_indices(grid, starts, weights, x, mode):
    places = [starts[:, a, None] + jnp.arange(w.shape[1]) for a, w in enumerate(weights)]
    if mode != "drop":
        sides = zip(places, grid.shape, strict=False)
        padding = {"clip": "edge", "mirror": "reflect", "reflect": "symmetric"}.get(mode, mode)
        places = [jnp.pad(jnp.arange(n), 30, padding)[i + 30] for i, n in sides]
    cells, options = (
        grid.at[places[0][:, :, None], places[1][:, None]],
        {"wrap_negative_indices": False},
    )
    blocks = cells.get(mode="fill", fill_value=2, **options)
    return (
        blocks,
        cells.add(blocks, **options),
        jnp.einsum("pi,pj,pijc->pc", *weights, blocks),
        cells.add(jnp.einsum("pi,pj,pc->pijc", *weights, x), **options),
    )


def with_derivatives(function, mode="drop"):
    def both(grid, starts, w0, w1, x):
        def of_data(grid, w0, w1, x):
            return function(grid, starts, [w0, w1], x, mode)

        out, pullback = jax.vjp(of_data, grid, w0, w1, x)
        return out, pullback(out), jax.jvp(of_data, *[(grid, w0, w1, x)] * 2)[1]

    return jax.jit(both)


@pytest.mark.parametrize("mode", MODES)
def test_values_and_derivatives_are_those_by_index_arrays(mode, monkeypatch):
    arguments = GRID, STARTS, W0, W1, VALUES
    expected = with_derivatives(by_indices, mode)(*arguments)
    ours = functools.partial(all_four, fill=2)
    assert_same(with_derivatives(ours, mode)(*arguments), expected)
    assert_same(on_fallbacks(monkeypatch, with_derivatives(ours, mode), *arguments), expected)


def test_a_force_can_be_differentiated_again():
    @jax.jit
    def energy(positions, grid):
        starts = jnp.floor(positions).astype(int)
        weights = [jnp.stack([1 - f, f], -1) ** 2 for f in (positions - starts).T]
        density = jaxext.spread(grid, starts, weights, 1j + positions[:, 0], mode="wrap")
        return abs(jaxext.interpolate(density, starts, weights, mode="wrap") + 9).sum()

    positions = STARTS[:6] + random.uniform(0.2, 0.8, (6, 2))
    check_grads(energy, (positions, GRID[..., 0] / 9), 3, modes=["rev"], eps=1e-5)
    check_grads(energy, (positions, GRID[..., 0] / 9), 2, modes=["fwd"], eps=1e-5)


@pytest.mark.parametrize("mapped", list(itertools.product([False, True], repeat=4))[1:])
def test_vmap_equals_stacked_calls(mapped):
    random = np.random.default_rng(1)
    grid, w, x = (normal(random, (3, *s), "float32") for s in [(3, 4, 2), (90, 3), (90, 2)])
    stacks = grid, random.integers(-2, 3, (3, 90, 2)), w, x

    def function(grid, starts, w, x):
        out, pullback = jax.vjp(
            lambda grid, w: all_four(grid, starts, [w, w[:, :2]], x)[2], grid, w
        )
        return *all_four(grid, starts, [w, w[:, :2]], x), pullback(out)[0], pullback(x)[1]

    axes = [
        int(random.integers(x.ndim)) if m else None for x, m in zip(stacks, mapped, strict=True)
    ]
    given = [x[0] if a is None else np.moveaxis(x, 0, a) for x, a in zip(stacks, axes, strict=True)]
    once = jax.jit(function)
    calls = [once(*(x[k * m] for x, m in zip(stacks, mapped, strict=True))) for k in range(3)]
    for got, each in zip(
        jax.jit(jax.vmap(function, axes))(*given), zip(*calls, strict=True), strict=True
    ):
        assert_bits(got, np.stack(each))


def test_a_point_outside_is_left_out_whatever_it_holds():
    starts, nan = np.array([[-9, 0], [0, 2**40], [2, -(2**62)]]), np.full((3, 2), np.nan)
    out, gradients, _ = with_derivatives(all_four)(GRID, starts, nan, nan, nan[:, :1] + VALUES[:3])
    assert_same(out[2:], (np.zeros((3, 4), complex), GRID))
    assert not any(np.any(gradient) for gradient in gradients[1:])


def test_huge_starts_wrap_exactly(either_precision):
    found = jaxext.patches(GRID, [[2**40 + 1, -(2**35)]], 1, mode="wrap")
    assert_close(found[0, 0, 0], jnp.asarray(GRID[(2**40 + 1) % 8, -(2**35) % 12]))


def test_arguments_broadcast_and_may_be_empty():
    counts = jaxext.add_patches(jnp.zeros((3, 3), int), [[[0, 0]], [[1, 1]]], np.ones((2, 2), int))
    assert counts.tolist() == [[1, 1, 0], [1, 2, 1], [0, 1, 1]]
    assert jaxext.spread(jnp.zeros(3), [[0], [1]], [[1, 2]], 1j).tolist() == [1j, 3j, 2j]
    assert_same(all_four(GRID, STARTS[:0], [W0[:0], W1[:0]], VALUES[:0])[1::2], (GRID, GRID))
    assert (all_four(GRID[:0], STARTS, [W0, W1], VALUES, "wrap")[0] == 2).all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("which", "specs", "collectives"),
    [
        *((k, (P(), P("d"), P("d"), P("d")), ["all-reduce"] * (k % 2)) for k in range(4)),
        *((k, (P(None, None, "d"), P(), P(), P(None, "d")), []) for k in range(4)),
        *((k, (P("d"), P(), P(), P()), ["all-reduce"] * (k != 3)) for k in range(4)),
    ],
)
@pytest.mark.parametrize("mode", ["drop", ("wrap", "drop"), ("mirror", "clip")])
def test_communication(which, specs, collectives, kind, mode):
    def function(grid, starts, w, x):
        return all_four(grid, starts, [w, w], x, mode, fill=3)[which]

    found, taken = run(function, mesh_of(kind), (GRID, STARTS, W0, VALUES), specs)
    assert_same(np.asarray(found), np.asarray(function(GRID, STARTS, W0, VALUES)))
    assert taken == collectives


@pytest.mark.parametrize("mode", MODES)
def test_a_plan_changes_no_bit(mode):
    arguments = normal(random, GRID.shape, "complex128"), STARTS, W0 / 7, W1 / 3, VALUES
    planned = jaxext.plan_points(STARTS, GRID.shape, (3, 2), mode=mode)
    assert sorted(planned.visits.tolist()) == list(range(40)) != planned.visits.tolist()
    function = with_derivatives(all_four, mode)
    jax.tree.map(assert_bits, function(arguments[0], planned, *arguments[2:]), function(*arguments))


def test_a_plan_may_be_traced_mapped_and_sharded():
    def read(starts, w):
        return jaxext.interpolate(GRID, starts, [w, w])

    plan = functools.partial(jaxext.plan_points, shape=GRID.shape, size=3)
    stack = np.stack([STARTS, STARTS[::-1]])
    plans, expected = jax.jit(jax.vmap(plan))(stack), jax.vmap(read, (0, None))(stack, W0)
    assert_same((read(plans, W0), jax.vmap(read, (0, None))(plans, W0)), (expected, expected))
    found, _ = run(functools.partial(read, plan(STARTS)), mesh_of("automatic"), [W0], [P("d")])
    assert_same(found, expected[0])


def cut(x, starts):
    return jax.vmap(lambda start: lax.dynamic_slice(x, [*start, 0], (3, 5, 4)))(starts)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: jax.vjp(cut, x, i)[1](cut(x, i))[0],
        lambda x, i: jax.vmap(lambda x, i: lax.dynamic_update_slice(x, x[:5], [i, 0]))(x, i[:8, 0]),
        lambda x, i: x.at[i[:, 0], 2:9].max(x[0, :7]),
        lambda x, i: x[:, i[:, 1], 1:3, None].at[i[:, 0], :9].add(1),
    ],
)
def test_jaxs_own_windows_need_no_index_for_each_cell(function):
    expected = jax.jit(function)(GRID, STARTS)
    with jaxext.enabled(gathers="all"):
        assert_same(jax.jit(function)(GRID, STARTS), expected)
        module = lowered(function, GRID, STARTS)
    assert "add_windows" in calls_in(module) and not uses_xla_indexing(module)


@pytest.mark.parametrize("cells", [4, 16])
def test_a_cpu_adds_small_windows_by_index_with_the_same_bits(cells):
    x, u = normal(random, (50,), "float32"), normal(random, (9000, cells), "float32")
    starts = random.integers(51 - cells, size=(9000, 1))

    def add(x, starts, u):
        return lax.scatter_add(x, starts, u, lax.ScatterDimensionNumbers((1,), (), (0,)))

    with jaxext.enabled():
        assert_same(jax.jit(add)(x, starts, u), jaxext.add_patches(x, starts, u))
        calls = calls_in(lowered(add, x, starts, u, platform="cpu"))
    by_index = "scatter" if EMULATED else "scatter_slices"
    assert calls == [by_index if cells == 4 else "add_windows"]


@pytest.mark.parametrize("mode", ["promise_in_bounds", "fill", "clip"])
def test_partial_slices_have_the_bits_and_gradients_of_index_arrays(mode):
    x, rows = normal(random, (4, 12), "float32"), random.integers(-6, 6, 300)
    u = normal(random, (300, 7), "float32")

    def with_pullback(index):
        def function(x, u):
            selection = jaxext.at(x)[index]
            return (
                selection.get(mode=mode, fill_value=3),
                selection.add(u, mode=mode),
                selection.set(u, mode=mode),
            )

        def both(x, u):
            """One at a time, as windows take a total of gradients for their first term."""
            found = [jax.vjp(lambda x, u, k=k: function(x, u)[k], x, u) for k in range(3)]
            return [each for out, pullback in found for each in (out, *pullback(out))]

        return jax.jit(both)

    sliced = with_pullback((rows, slice(2, 9)))
    assert {"read_windows", "add_windows"} <= set(calls_in(lowered(sliced, x, u)))
    for got, wanted in zip(
        sliced(x, u), with_pullback((rows[:, None], np.arange(2, 9)))(x, u), strict=True
    ):
        assert_bits(got, wanted)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: jaxext.interpolate(GRID, STARTS, [W0]),
            ValueError,
            "2 columns, but weights has 1",
        ),
        (lambda: jaxext.patches(GRID, STARTS[:, 0], [3]), ValueError, r"use starts\[..., None\]"),
        (lambda: jaxext.patches(GRID, STARTS[:, 0], 3), ValueError, "from 1 to 3 columns"),
        (lambda: jaxext.patches(GRID, STARTS / 2, 3), TypeError, "jnp.floor"),
        (lambda: jaxext.patches(GRID, STARTS, -3), ValueError, "size must not be negative"),
        (lambda: jaxext.patches(GRID, STARTS, 3, mode="edge"), ValueError, "'clip', 'wrap'"),
        (lambda: jaxext.add_patches(GRID, STARTS, VALUES), ValueError, "2 axes for the size"),
        (
            lambda: jaxext.spread(GRID, STARTS, [W0, 1j * W1], 1),
            TypeError,
            r"weights\[1\] must be real",
        ),
        (
            lambda: jaxext.spread(GRID, STARTS, [W0, np.ones(65)], 1),
            ValueError,
            "at most 64.*add_patches",
        ),
        (
            lambda: jaxext.spread(GRID, STARTS, [W0, W1[:7]], 1),
            ValueError,
            r"weights\[1\] of shape",
        ),
        (lambda: jaxext.patches(GRID, STARTS, 3, mode=["wrap"]), ValueError, "each of 2 axes"),
        (lambda: jaxext.interpolate(W0, [0], [[1]], fill_value=1j), TypeError, "is complex"),
        (lambda: jaxext.plan_points(STARTS, GRID.shape, [3]), ValueError, "size has 1 entries"),
        (
            lambda: jaxext.patches(GRID, jaxext.plan_points(STARTS, (8, 9), 3), 3),
            ValueError,
            r"grid of \(8, 9\)",
        ),
        (
            lambda: jaxext.patches(GRID, jaxext.plan_points(STARTS, (8, 12), 3), 2),
            ValueError,
            "of size",
        ),
        (lambda: jaxext.spread(GRID, STARTS, W0, 1), TypeError, r"use \[weights\]"),
        (lambda: jaxext.spread(GRID, STARTS, [W0, W1], W0), ValueError, "values of shape"),
    ],
)
def test_errors_come_while_tracing(call, error, message):
    with pytest.raises(error, match=message):
        jax.eval_shape(call)
