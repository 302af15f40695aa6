"""Compositions of jit, vmap and the derivatives, against JAX."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import assert_bits, assert_close, assert_same, calls_in, lowered, normal, values

import jaxext

INDICES = np.array([[0, 3, 3], [-1, 1, 9]], np.int32)
random = np.random.default_rng(0)


def ours(x, u, indices=INDICES):
    taken = jaxext.take(x, indices, 1, fill_value=0.5)
    return jnp.sin(jaxext.scatter_add(x, indices, taken * u, 1))


def theirs(x, u, indices=INDICES):
    return jnp.sin(x.at[:, indices].add(jnp.take(x, indices, 1, fill_value=0.5) * u))


def summed(f):
    return lambda x, u: jnp.abs(f(x, u)).sum()


def scanned(f):
    return lambda x, u: lax.scan(lambda x, _: (f(x, u), None), x, None, 2)[0]


def branched(f):
    return lambda x, u: lax.cond(x.real[0, 0] > 0, f, lambda x, u: 2 * f(-x, u), x, u)


def mapped(f):
    return lambda x, u: jax.vmap(f, (2, None))(jnp.stack([x, -x], 2), u)


COMPOSITIONS = {
    "jit": jax.jit,
    "grad": lambda f: jax.grad(summed(f), (0, 1)),
    "jvp": lambda f: lambda x, u: jax.jvp(f, (x, u), (x, u)),
    "jacfwd": lambda f: lambda x, u: jax.jacfwd(f, (0, 1))(x.real, u.real),
    "jacrev": lambda f: jax.jacrev(f, (0, 1), holomorphic=True),
    "hessian": lambda f: lambda x, u: jax.hessian(summed(f), (0, 1))(x.real, u.real),
    "grad_scan_checkpoint": lambda f: jax.grad(summed(scanned(jax.checkpoint(f))), (0, 1)),
    "grad_vmap_cond": lambda f: jax.grad(summed(mapped(branched(f))), (0, 1)),
    "vmap_grad_jit": lambda f: mapped(jax.grad(summed(jax.jit(f)))),
    "grad_grad_grad": lambda f: jax.grad(summed(jax.grad(summed(jax.grad(summed(f)))))),
    "linearize": lambda f: lambda x, u: jax.linearize(f, x, u)[1](x, u),
}


@pytest.mark.parametrize("name", COMPOSITIONS)
def test_composition_matches_jax(name, either_precision):
    x, u = (jnp.asarray(0.3 * normal(random, shape, "complex128")) for shape in [(2, 4), (2, 2, 3)])
    transform = COMPOSITIONS[name]
    run = transform(ours) if name in ("grad", "jvp") else jax.jit(transform(ours))
    assert_close(run(x, u), jax.jit(transform(theirs))(x, u), 1e-9 if x.dtype == complex else 2e-3)


OPERATIONS = {
    "take": lambda x, u: jaxext.take(x, INDICES, 1, fill_value=0) * u,
    "take_clip": lambda x, u: jaxext.take(x, INDICES, 1, mode="clip") * u,
    "take_wrap": lambda x, u: jaxext.take(x, INDICES, 1, mode="wrap") * u,
    "scatter_add": lambda x, u: jaxext.scatter_add(x, INDICES, u, 1),
    "set": lambda x, u: jaxext.at(x)[:, INDICES].set(u),
    "subtract_two_axes": lambda x, u: jaxext.at(x)[INDICES % 2, INDICES].subtract(u[0]),
    "min": lambda x, u: jaxext.at(x)[:, INDICES].min(u),
    "max": lambda x, u: jaxext.at(x)[:, INDICES].max(u),
    "segment_sum": lambda x, u: jaxext.segment_sum(x.T, [1, 0, 1, -1], 2),
    "reduce_max": lambda x, u: jaxext.max(u, (0, 2)),
    "window": lambda x, u: jaxext.window(x, 2, 3, 1),
    "trace": lambda x, u: jaxext.trace(u, 1, 0, 2),
    "partial_trace": lambda x, u: jaxext.partial_trace(x.T @ x, (2, 2), 1),
}


@pytest.mark.parametrize("name", ["take", "scatter_add", "set"])
def test_linear_transpose_is_the_adjoint_without_conjugation(name):
    x, u = values(random, (2, 4), "complex128"), values(random, (2, 2, 3), "complex128")
    function = OPERATIONS[name]
    linear, inputs = (lambda x: function(x, u), (x,)) if name == "take" else (function, (x, u))
    y = values(random, linear(*inputs).shape, "complex128")
    transposed = jax.linear_transpose(linear, *inputs)
    assert (linear(*inputs) * y).sum() == sum(
        (a * b).sum() for a, b in zip(inputs, transposed(y), strict=True)
    )
    assert_same(jax.linear_transpose(transposed, y)(inputs)[0], linear(*inputs))


@pytest.mark.parametrize("name", OPERATIONS)
def test_symbolic_zeros_in_any_position(name):
    x, u = normal(random, (2, 4)), normal(random, (2, 2, 3))
    function = OPERATIONS[name]

    @jax.custom_vjp
    def blocked(y):
        return y

    blocked.defvjp(lambda y: (y, None), lambda _, cotangent: (None,))

    @jax.jit
    def gradients(x, u):
        apart = tuple(jax.grad(summed(function), i)(x, u) for i in (0, 1))
        unused = jax.grad(lambda x, u: blocked(function(x, u)).sum() + x.sum(), (0, 1))(x, u)
        return apart, jax.grad(summed(function), (0, 1))(x, u), unused

    apart, together, unused = gradients(x, u)
    assert_close(apart, together)
    assert_close(unused, (np.ones_like(x), np.zeros_like(u)))


def test_integer_values_pass_through_differentiation():
    def loss(x, counts):
        return (x * jaxext.at(counts)[[0, 0]].max(jaxext.take(counts, [1, 2]))).sum()

    gradient, _ = jax.grad(loss, (0, 1), allow_int=True)(jnp.ones(3), jnp.array([1, 5, 3]))
    assert gradient.tolist() == [5, 5, 3]


def mapped_axes():
    choices = itertools.product([None, 0, 1, 2, 3], [None, 0, 2], [None, 0, 1, 2, 3, 4])
    return [axes for axes in choices if axes != (None, None, None)][::3]


@pytest.mark.parametrize(
    "axes", [*mapped_axes(), (None, 1, None), (3, None, 4), (2, None, None)], ids=str
)
def test_vmap_gives_the_bits_of_its_stacked_calls(axes):
    random = np.random.default_rng(0)
    stacks = [
        normal(random, (3, 2, 4, 5), "float32"),
        random.integers(-5, 6, (3, 6, 90)),
        normal(random, (3, 2, 6, 90, 5), "float32"),
    ]
    inputs = [
        s[0] if axis is None else np.moveaxis(s, 0, axis)
        for s, axis in zip(stacks, axes, strict=True)
    ]

    @jax.jit
    def operations(x, i, u):
        taken, pullback = jax.vjp(lambda x: jaxext.take(x, i, 1), x)
        return taken, pullback(u)[0], jaxext.scatter_add(x, i, u, 1), jaxext.at(x)[:, i].set(u)

    calls = [
        operations(*(s[k * (axis is not None)] for s, axis in zip(stacks, axes, strict=True)))
        for k in range(3)
    ]
    for got, each in zip(
        jax.vmap(operations, axes)(*inputs), zip(*calls, strict=True), strict=True
    ):
        assert_bits(got, np.stack(each))


def test_nested_vmaps_and_their_gradient():
    x, u = 0.1 * normal(random, (3, 2, 4)), normal(random, (2, 2, 3))
    indices = random.integers(-4, 5, (5, 3, 2, 3))

    def nest(f):
        inner = jax.vmap(jax.vmap(f, (0, None, 0)), (None, None, 0))
        return jax.jit(jax.value_and_grad(lambda x, u: inner(x, u, indices).sum(), (0, 1)))

    assert_close(nest(ours)(x, u), nest(theirs)(x, u))


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a_vmap_that_leaves_the_indices_alone_copies_nothing(axis):
    function = jax.vmap(lambda x, i: jaxext.take(x, i, 1), (axis, None), axis)
    module = lowered(function, np.ones((4, 4, 4)), np.arange(9), platform="cpu")
    assert calls_in(module) == ["gather"]
    assert "broadcast" not in module and "transpose" not in module


def test_a_repeated_eager_call_does_not_compile(caplog):
    x = jnp.arange(8.0)

    def calls(k):
        jax.grad(lambda x: jaxext.take(x, np.array([k, 1])).sum())(x)
        jaxext.take(x, [k, 1], fill_value=float("nan"))
        jaxext.scatter_add(x, [k], float(k))
        jaxext.at(x.reshape(2, 4))[k % 2, 1:].set(k)
        jaxext.segment_max(x, np.full(8, k), 4)
        jaxext.window(x, k, 3)

    with jax.log_compiles():
        calls(0)
        assert "Compiling" in caplog.text
        caplog.clear()
        calls(3)
    assert "Compiling" not in caplog.text


@pytest.mark.parametrize("hint", ["indices_are_sorted", "unique_indices"])
def test_a_hint_about_each_row_is_not_taken_for_all_rows_together(hint):
    rows = np.tile(np.arange(0, 400, 2), (3, 1))

    def loss(x):
        return jax.vmap(lambda i: jaxext.take(x, i, **{hint: True}))(rows).sum()

    assert jax.grad(loss)(np.ones(400)).tolist() == [3, 0] * 200
    assert "sorted = false, span = 1 : i32, unique = false" in lowered(jax.grad(loss), np.ones(400))


def test_a_filled_element_has_no_tangent():
    x = np.ones(2)
    assert jax.jvp(lambda x: jaxext.take(x, [0, 5], fill_value=7), [x], [x])[1].tolist() == [1, 0]


@pytest.mark.parametrize(("method", "kept"), [("set", [1, 0]), ("max", [0.5, 0])])
def test_an_update_that_is_dropped_has_no_gradient_though_a_read_would_be_clamped(method, kept):
    def loss(updates):
        update = getattr(jaxext.at(jnp.ones(2))[np.array([1, 2])], method)
        return update(updates, mode="promise_in_bounds").sum()

    assert jax.grad(loss)(jnp.ones(2)).tolist() == kept


def test_the_nans_in_a_segment_share_its_gradient():
    gradient = jax.grad(lambda x: jaxext.segment_max(x, [0, 0, 0], 1)[0])
    assert gradient(jnp.array([np.nan, 1, np.nan])).tolist() == [0.5, 0, 0.5]


def test_many_ties_in_a_segment_of_halves():
    gradient = jax.grad(lambda x: jaxext.segment_min(x, np.zeros(2**17, int), 1)[0])
    assert np.asarray(gradient(jnp.ones(2**17, np.float16)), float).sum() == 1


@pytest.mark.parametrize("m", [1, 64, 65])
def test_the_gradient_of_set_goes_to_the_last_update_of_each_bin(m):
    indices = np.random.default_rng(m).integers(-12, 12, (2, m))

    def loss(updates, i):
        return (jaxext.at(jnp.zeros(10))[i].set(updates) * jnp.arange(1, 11)).sum()

    for row, found in zip(
        indices, jax.vmap(jax.grad(loss))(jnp.ones((2, m)), indices), strict=True
    ):
        last = {index % 10: j for j, index in enumerate(row) if -10 <= index < 10}
        expected = np.zeros(m)
        expected[list(last.values())] = np.add(list(last), 1)
        assert_same(found, expected)
