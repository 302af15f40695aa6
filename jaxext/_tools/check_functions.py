"""The functions that are built on the kernels, for `check`. Each is restated in NumPy."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np

import jaxext
from jaxext._core.ops import Op
from jaxext._reduce.primitives import reduce
from jaxext._tools.check_cases import DTYPES, random_values, random_words
from jaxext._tools.reference import scatter_rows
from jaxext._types import ArrayFunction

_SIDE = 96


def _reduce(op: str, rows: np.ndarray) -> np.ndarray:
    first = np.zeros_like(rows[:1]) if op == "add" else rows[:1]
    return scatter_rows(op, first, np.zeros(len(rows), int), rows)[0]


def _segments(op: str, start: float) -> Callable[..., np.ndarray]:
    return lambda x, i: scatter_rows(op, np.full_like(x[:4], start), i[0] % 3, x)


# Of a square matrix, and a matrix of indices into it.
_FUNCTIONS: dict[str, tuple[ArrayFunction, Callable[..., np.ndarray | int]]] = {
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


@dataclasses.dataclass(frozen=True)
class FunctionCase:
    name: str
    dtype: str

    def __str__(self) -> str:
        return f"{self.name} {self.dtype}"

    def inputs(self) -> tuple[np.ndarray, np.ndarray]:
        indices = random_words(f"{self} indices", _SIDE**2).reshape(_SIDE, _SIDE) % _SIDE
        values = random_values(str(self), (_SIDE, _SIDE), jnp.dtype(self.dtype), special=False)
        return values, indices.astype(np.int32)

    def compute(self, x: jax.Array, indices: jax.Array) -> jax.Array:
        return _FUNCTIONS[self.name][0](x, indices)

    def expected(self, x: np.ndarray, indices: np.ndarray) -> np.ndarray:
        return np.asarray(_FUNCTIONS[self.name][1](x, indices))


@dataclasses.dataclass(frozen=True)
class ReductionCase:
    operation: str
    dtype: str
    shape: tuple[int, int, int]  # The middle axis is reduced.

    def __str__(self) -> str:
        return f"{self.operation} {self.dtype}: the middle axis of {self.shape}"

    def inputs(self) -> tuple[np.ndarray]:
        return (random_values(str(self), self.shape, jnp.dtype(self.dtype), special=False),)

    def compute(self, x: jax.Array) -> jax.Array:
        return reduce(Op[self.operation.upper()], x, [1])

    def expected(self, x: np.ndarray) -> np.ndarray:
        return _reduce(self.operation, x.swapaxes(0, 1))


def function_cases() -> Iterator[FunctionCase | ReductionCase]:
    yield from (
        FunctionCase(name, dtype) for name in _FUNCTIONS for dtype in ("complex128", "float32")
    )
    shapes = itertools.cycle([(1, 70000, 1), (300, 5, 1), (2, 4100, 3), (1, 70, 2100)])
    for dtype in DTYPES[:10]:
        for operation in ("add", "max", "min"):
            yield ReductionCase(operation, dtype, next(shapes))
