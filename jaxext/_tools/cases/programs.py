"""Cases of the functions that are built on the kernels, and of small programs around them."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import jaxext
from jaxext._core.ops import Op
from jaxext._reduce.primitives import reduce
from jaxext._tools.cases.case import (
    MULTIPLIED,
    Case,
    random_values,
    random_words,
)
from jaxext._tools.reference import scatter_rows
from jaxext._types import ArrayFunction

_SIDE = 96


def _reduce(op: str, rows: np.ndarray) -> np.ndarray:
    first = np.zeros_like(rows[:1]) if op == "add" else rows[:1]
    return scatter_rows(op, first, np.zeros(len(rows), int), rows)[0]


def _segments(op: str, start: float) -> Callable[..., np.ndarray]:
    return lambda x, i: scatter_rows(op, np.full_like(x[:4], start), i[0] % 3, x)


# Of a square matrix, and a matrix of indices into it.
_FUNCTIONS: dict[str, tuple[ArrayFunction, Callable[..., Any]]] = {
    "take": (lambda x, i: jaxext.take(x, -i, mode="wrap"), lambda x, i: x.take(-i, mode="wrap")),
    "take_along_axis": (
        lambda x, i: jaxext.take_along_axis(x, i, 0),
        lambda x, i: np.take_along_axis(x, i, 0),
    ),
    "subtract on two axes": (
        lambda x, i: jaxext.at(x)[i % 2, i.T % 5].subtract(x).ravel(),
        lambda x, i: scatter_rows("add", x.ravel(), i % 2 * _SIDE + i.T % 5, -x),
    ),
    "segment_sum": (lambda x, i: jaxext.segment_sum(x, i[0] % 3, 4), _segments("add", 0)),
    "segment_min": (lambda x, i: jaxext.segment_min(x, i[0] % 3, 4), _segments("min", np.inf)),
    "segment_max": (lambda x, i: jaxext.segment_max(x, i[0] % 3, 4), _segments("max", -np.inf)),
    "max": (lambda x, i: jaxext.max(x, 1), lambda x, i: _reduce("max", x.T)),
    "min": (lambda x, i: jaxext.min(x), lambda x, i: _reduce("min", x.ravel())),
    "gradient of max": (
        lambda x, i: (
            jax.vjp(lambda x: jaxext.max(x, ties="first"), x)[1](jnp.ones((), x.dtype))[0] != 0
        ),
        lambda x, i: np.arange(x.size).reshape(x.shape) == np.argmax(x),
    ),
    "gradient of two lookups": (
        lambda x, i: jax.vjp(lambda table: [jaxext.take(table, k % 3) for k in i[:2]], x.ravel())[
            1
        ]([x[0], x[1]])[0],
        lambda x, i: sum(
            scatter_rows("add", np.zeros(x.size, x.dtype), i[k] % 3, x[k]) for k in (0, 1)
        ),
    ),
    "window and prefix": (
        lambda x, i: jaxext.prefix(jaxext.window(x, i[0, 0], _SIDE), i[0, 1], 1),
        lambda x, i: np.pad(x[i[0, 0] :, : i[0, 1]], [(0, i[0, 0]), (0, _SIDE - i[0, 1])]),
    ),
    "trace": (lambda x, i: jaxext.trace(x, 1), lambda x, i: _reduce("add", x.diagonal(1))),
    "partial_trace": (
        lambda x, i: jaxext.partial_trace(x, (32, 3), 1),
        lambda x, i: _reduce("add", x.reshape(32, 3, 32, 3)[range(32), :, range(32)]),
    ),
}


def functions() -> Iterator[Case]:
    def square(name: str, dtype: str) -> tuple[np.ndarray, np.ndarray]:
        indices = random_words(f"{name} indices", _SIDE**2).reshape(_SIDE, _SIDE) % _SIDE
        return random_values(name, (_SIDE, _SIDE), dtype), indices.astype(np.int32)

    for title, dtype in itertools.product(_FUNCTIONS, ("complex128", "float32")):
        yield Case(name := f"{title} {dtype}", partial(square, name, dtype), *_FUNCTIONS[title])
    shapes = itertools.cycle([(1, 70000, 1), (300, 5, 1), (2, 4100, 3), (1, 70, 2100)])
    for dtype, op in itertools.product(MULTIPLIED, ("add", "max", "min")):
        yield _reduction(op, dtype, next(shapes))


def _reduction(op: str, dtype: str, shape: tuple[int, ...]) -> Case:
    name = f"{op} {dtype}: the middle axis of {shape}"
    ours, in_numpy = (
        partial(reduce, Op[op.upper()], axes=[1]),
        lambda x: _reduce(op, x.swapaxes(0, 1)),
    )
    return Case(name, lambda: [random_values(name, shape, dtype)], ours, in_numpy)


_ROWS, _N = 3, 4096

# Ours and NumPy's, from two rows and the indices to a row.
_OPERATIONS: dict[str, tuple[ArrayFunction, Callable[..., np.ndarray]]] = {
    "take": (lambda a, b, i: jaxext.take(a, i), lambda a, b, i: a[i]),
    "segment_sum": (
        lambda a, b, i: jaxext.segment_sum(a, i, _N),
        lambda a, b, i: scatter_rows("add", np.zeros_like(a), i, a),
    ),
    "scatter_add": (
        lambda a, b, i: jaxext.scatter_add(a, i, b),
        lambda a, b, i: scatter_rows("add", a, i, b),
    ),
    "set": (
        lambda a, b, i: jaxext.at(a)[i].set(b),
        lambda a, b, i: scatter_rows("set", a, i, b),
    ),
}

# Where, in the flattened array, the two inputs and the result of step k begin.
_PLACES: dict[str, Callable[[Any], tuple[Any, Any, Any]]] = {
    "a row onto itself": lambda k: (_N, _N, _N),
    "onto half of each input": lambda k: (0, _N, _N // 2),
    "each row in a loop": lambda k: (k * _N, _N, k * _N),
}


def overlapping() -> Iterator[Case]:
    """Each writes a call's result over its input, which a compiler may fold into the call."""
    return itertools.starmap(_overlapping, itertools.product(_OPERATIONS, _PLACES))


def _overlapping(operation: str, places: str) -> Case:
    name, steps = f"{operation}: {places}", _ROWS if "loop" in places else 1

    def inputs() -> tuple[np.ndarray, np.ndarray]:
        values = random_values(name, (_ROWS * _N,), "complex128")
        return values, (random_words(f"{name} indices", _N) % _N).astype(np.int32)

    def compute(x: jax.Array, indices: jax.Array) -> jax.Array:
        def step(k: jax.Array, x: jax.Array) -> jax.Array:
            *starts, to = _PLACES[places](k)
            rows = [lax.dynamic_slice(x, [start], [_N]) for start in starts]
            return lax.dynamic_update_slice(x, _OPERATIONS[operation][0](*rows, indices), [to])

        return step(0, x) if steps == 1 else lax.fori_loop(0, steps, step, x)

    def expected(x: np.ndarray, indices: np.ndarray) -> np.ndarray:
        x = x.copy()
        for k in range(steps):
            a, b, result = (x[start : start + _N] for start in _PLACES[places](k))
            result[:] = _OPERATIONS[operation][1](a, b, indices)
        return x

    return Case(name, inputs, compute, expected, donated=(0,))


# The shape of the grid, the number of updates, and how many rows of the grid they fall in.
_LAYOUTS = {
    "few updates": ((300, 40), 90, 300),
    "runs that fill": ((3000, 40), 2000, 1),
    "many updates": ((30000, 40), 30000, 30000),
}


def rerouted() -> Iterator[Case]:
    """Plain JAX. Only `enable()` makes some of the CPU's calls."""
    kinds = itertools.product(_LAYOUTS, ("complex128", "float32"), ("add", "running total"))
    return itertools.starmap(_rerouted, [*kinds, ("runs that fill", "bfloat16", "add")])


def _rerouted(layout: str, dtype: str, operation: str) -> Case:
    name = f"{operation} {dtype} under enable(): {layout}"

    def inputs() -> tuple[np.ndarray, ...]:
        shape, m, rows = _LAYOUTS[layout]
        x, updates = (random_values(f"{name} {each}", each, dtype) for each in (shape, (m,)))
        i, j = random_words(f"{name} indices", 2 * m).reshape(2, m)
        return x, (i % rows).astype(np.int32), (j % 20).astype(np.int32) - 3, updates

    def compute(x: jax.Array, i: jax.Array, j: jax.Array, updates: jax.Array) -> jax.Array:
        if operation == "running total":
            return x + jnp.zeros_like(x).at[i, j].add(updates)
        return getattr(x.at[i, j], operation)(updates)

    def expected(*arrays: np.ndarray) -> np.ndarray:
        x, i, j, updates = arrays
        bins = i * x.shape[1] + j % x.shape[1]
        if operation == "running total":
            return x + scatter_rows("add", np.zeros_like(x).ravel(), bins, updates).reshape(x.shape)
        return scatter_rows(operation, x.ravel(), bins, updates).reshape(x.shape)

    return Case(name, inputs, compute, expected, is_rerouted=True)
