"""Bad input raises while tracing, with JAX's type of exception and a message naming the cause."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxext
from jaxext import at

X, IDX = np.ones((3, 4)), np.array([0, 1])

# Our call, what the message says, and JAX's call or else the exception.
CASES = [
    (
        lambda x: jaxext.take(x, IDX * 1.0),
        "integer dtype.*float.*astype",
        lambda x: jnp.take(x, IDX * 1.0),
    ),
    (
        lambda x: jaxext.take(x, IDX, 2),
        "axis 2 is out of bounds.*-2 to 1",
        lambda x: jnp.take(x, IDX, 2),
    ),
    (
        lambda x: jaxext.take(x, IDX, 1.0),
        "axis must be an integer",
        lambda x: jnp.take(x, IDX, 1.0),
    ),
    (
        lambda x: jaxext.take(x, IDX, mode="drop"),
        "'clip'.*got 'drop'",
        lambda x: jnp.take(x, IDX, mode="drop"),
    ),
    (
        lambda x: jaxext.take(x, IDX, mode="raise"),
        "'raise'",
        lambda x: jnp.take(x, IDX, mode="raise"),
    ),
    (lambda x: jaxext.take(x[:0], IDX, 0), "empty", lambda x: jnp.take(x[:0], IDX, 0)),
    (
        lambda x: jaxext.take(x, IDX, fill_value=IDX),
        "fill_value",
        lambda x: jnp.take(x, IDX, fill_value=IDX),
    ),
    (lambda x: jaxext.take(x, IDX, fill_value=x[0, 0]), "fill_value must be known", TypeError),
    (lambda x: jaxext.take(x, [[0], [1, 2]]), "rectangular", ValueError),
    (lambda x: jaxext.take(x, None), "integers, but got None", TypeError),
    (lambda x: jaxext.take(x, "0"), "integers", TypeError),
    (lambda x: jaxext.take("x", IDX), "a must be an array", lambda x: jnp.take("x", IDX)),
    (lambda x: jaxext.take(jax.random.split(jax.random.key(0)), IDX), "key_data", TypeError),
    (lambda x: jaxext.take(x, jaxext.plan(IDX, 3), 1), "size 3, not of size 4", ValueError),
    (lambda x: at(x)[jaxext.plan(IDX, 4), IDX].get(), "plan", ValueError),
    (lambda x: jaxext.plan(IDX * 1.0, 3), "integer dtype", TypeError),
    (lambda x: jaxext.plan(IDX, -1), "n must be", ValueError),
    (
        lambda x: jaxext.scatter_add(x, IDX * 1.0, 1),
        "integer dtype",
        lambda x: x.at[IDX * 1.0].add(1),
    ),
    (lambda x: jaxext.scatter_add(x, IDX, x), r"\(3, 4\).*\(2, 4\)", lambda x: x.at[IDX].add(x)),
    (lambda x: jaxext.scatter_add(x, IDX, 1, -3), "axis -3", ValueError),
    (
        lambda x: jaxext.scatter_add(x, IDX, 1, mode="mirror"),
        "got 'mirror'",
        lambda x: x.at[IDX].add(1, mode="mirror"),
    ),
    (lambda x: jaxext.scatter_add(x, IDX > 0, 1), "mask", lambda x: x.at[IDX > 0].add(1)),
    (
        lambda x: jaxext.take_along_axis(x, IDX, 0),
        "dimensions",
        lambda x: jnp.take_along_axis(x, IDX, 0),
    ),
    (lambda x: jaxext.take_along_axis(x, x), "integer dtype", lambda x: jnp.take_along_axis(x, x)),
    (lambda x: at(x)[0, 0, 0].get(), "too many indices", lambda x: x[0, 0, 0]),
    (lambda x: at(x)[..., 0, ...].get(), "one ellipsis", lambda x: x[..., 0, ...]),
    (lambda x: at(x)[0.5].get(), "integer dtype", lambda x: x[0.5]),
    (lambda x: at(x)[1.0:].get(), "bounds must be integers", lambda x: x[1.0:]),
    (lambda x: at(x)[{}].get(), "an index must be", lambda x: x[{}]),
    (lambda x: at(x)[x > 0].get(), "concrete", lambda x: x[x > 0]),
    (lambda x: at(x)[IDX > 0].set(1), r"mask of shape \(2,\)", lambda x: x.at[IDX > 0].set(1)),
    (lambda x: at(x)[: x.argmax()].get(), "prefix", lambda x: x[: x.argmax()]),
    (lambda x: at(x)[IDX, np.arange(3)].get(), "broadcast", lambda x: x[IDX, np.arange(3)]),
    (lambda x: at(x)[IDX, IDX].add(x), "broadcast", lambda x: x.at[IDX, IDX].add(x)),
    (lambda x: at(x > 0)[IDX].subtract(True), "bool", lambda x: (x > 0).at[IDX].subtract(True)),
    (lambda x: jaxext.scatter_add(x > 0, IDX, True), "bool", lambda x: (x > 0).at[IDX].add(True)),
    (
        lambda x: jaxext.segment_sum(IDX > 0, IDX, 2),
        "bool",
        lambda x: jax.ops.segment_sum(IDX > 0, IDX, 2),
    ),
    (
        lambda x: jaxext.segment_sum(x, IDX, 2),
        "data of shape",
        lambda x: jax.ops.segment_sum(x, IDX, 2),
    ),
    (
        lambda x: jaxext.segment_sum(x, x[:, 0], 2),
        "segment_ids",
        lambda x: jax.ops.segment_sum(x, x[:, 0], 2),
    ),
    (
        lambda x: jaxext.segment_max(x, IDX, -1),
        "negative",
        lambda x: jax.ops.segment_max(x, IDX, -1),
    ),
    (
        lambda x: jaxext.segment_sum(x, x.argmax(1)),
        "num_segments",
        lambda x: jax.ops.segment_sum(x, x.argmax(1)),
    ),
    (lambda x: jaxext.max(x[:0]), "empty axis", lambda x: jnp.max(x[:0])),
    (lambda x: jaxext.max(x, (0, -2)), "twice", lambda x: jnp.max(x, (0, -2))),
    (lambda x: jaxext.min(x, ties="last"), "'split' or 'first'", ValueError),
    (lambda x: jaxext.prefix(x, x[0, 0]), r"length\.astype\(int\)", TypeError),
    (lambda x: jaxext.window(x, 1.0, 2), r"start\.astype\(int\)", TypeError),
    (lambda x: jaxext.window(x, IDX, 2), "one integer", TypeError),
    (lambda x: jaxext.window(x, 0, x.argmax()), "length=", TypeError),
    (lambda x: jaxext.trace(x, 0, 1, -1), "must differ", lambda x: jnp.trace(x, 0, 1, -1)),
    (lambda x: jaxext.trace(x[0]), "axis2 1 is out", lambda x: jnp.trace(x[0])),
    (lambda x: jaxext.partial_trace(x, (2, 2), 0), r"\(\.\.\., 4, 4\)", ValueError),
    (lambda x: jaxext.partial_trace(x.T @ x, (2, 2), (0, 0)), "twice", ValueError),
    (lambda x: jaxext.partial_trace(x.T @ x, (2, 2), 2), "keep 2", ValueError),
    (lambda x: jaxext.enable(gathers="some"), "'auto' or 'all'", ValueError),
]


@pytest.mark.parametrize(("ours", "message", "expected"), CASES)
def test_bad_input(ours, message, expected):
    if not isinstance(expected, type):
        with pytest.raises(Exception) as raised:
            jax.eval_shape(expected, X)
        expected = raised.type
    with pytest.raises(expected, match=message):
        jax.eval_shape(ours, X)


def test_nested_lists_that_differ_in_length():
    with pytest.raises(TypeError, match="updates must be an array"):
        jaxext.scatter_add(jnp.ones(2), IDX, [[1], [1, 2]])


def shaped(*shape, dtype="float32"):
    return jax.ShapeDtypeStruct(shape, dtype)


TERMS = jaxext.sparse_terms([np.eye(2)])
MANY_STARTS = shaped(2**16, 2**15, 1, dtype="int32")


@pytest.mark.parametrize(
    ("function", "arguments", "limit"),
    [
        (lambda s: jaxext.patches(X, s, 1), [MANY_STARTS], "2147483647 points"),
        (lambda s: jaxext.spread(X, s, [[1.0]], 1.0), [MANY_STARTS], "2147483647 points"),
        (lambda c: jaxext.map_coordinates(X, c, 1), [shaped(1, 2**31)], "2147483647 points"),
        (lambda c: jaxext.deposit(X, c, 1.0, 1), [shaped(1, 2**31)], "2147483647 points"),
        (lambda x: TERMS([1.0]) @ x, [shaped(2, 2**31)], "2147483647 values in a row"),
        (jax.vmap(TERMS([1.0]), 2), [shaped(2, 2**16, 2**15)], "2147483647 values in a row"),
        (jaxext.max, [shaped(2**30, 2**27)], f"{2**56} elements"),
        (
            lambda x, i: jaxext.take(x, i, 0),
            [shaped(2, 2**30), shaped(2**27, dtype="int32")],
            f"{2**56} elements",
        ),
        (lambda x: jaxext.segment_sum(x, [0], 2**57), [shaped(1)], f"{2**56} elements"),
    ],
)
def test_each_limit_has_an_error_that_names_it(function, arguments, limit):
    with pytest.raises(ValueError, match=f"at most {limit}"):
        jax.eval_shape(function, *arguments)


@pytest.mark.parametrize(("dtype", "fill"), [("int32", 2**31), ("uint8", 300), ("int8", -129)])
def test_a_fill_value_that_would_wrap_is_refused(dtype, fill):
    with pytest.raises(ValueError, match=f"does not fit {dtype}"):
        jaxext.take(np.ones(2, dtype), [5], fill_value=fill)
