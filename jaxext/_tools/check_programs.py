"""Small programs for `check` that write a call's result over its input.

A compiler that folds the slice and the update into the call gives the kernel overlapping arrays.
"""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import jaxext
from jaxext._tools import reference
from jaxext._tools.check_cases import random_values, random_words
from jaxext._types import ArrayFunction

_ROWS, _N = 3, 4096

# Ours and NumPy's, from two rows and the indices to a row.
_OPERATIONS: dict[str, tuple[ArrayFunction, Callable[..., np.ndarray]]] = {
    "take": (lambda a, b, i: jaxext.take(a, i), lambda a, b, i: a[i]),
    "segment_sum": (
        lambda a, b, i: jaxext.segment_sum(a, i, _N),
        lambda a, b, i: reference.scatter_rows("add", np.zeros_like(a), i, a),
    ),
    "scatter_add": (
        lambda a, b, i: jaxext.scatter_add(a, i, b),
        lambda a, b, i: reference.scatter_rows("add", a, i, b),
    ),
    "set": (
        lambda a, b, i: jaxext.at(a)[i].set(b),
        lambda a, b, i: reference.scatter_rows("set", a, i, b),
    ),
}

# Where, in the flattened array, the two inputs and the result of step k begin.
_PLACES: dict[str, Callable[[Any], tuple[Any, Any, Any]]] = {
    "a row onto itself": lambda k: (_N, _N, _N),
    "onto half of each input": lambda k: (0, _N, _N // 2),
    "each row in a loop": lambda k: (k * _N, _N, k * _N),
}


@dataclasses.dataclass(frozen=True)
class ProgramCase:
    operation: str
    places: str
    donated: ClassVar[tuple[int, ...]] = (0,)

    def __str__(self) -> str:
        return f"{self.operation}: {self.places}"

    @property
    def steps(self) -> int:
        return _ROWS if "loop" in self.places else 1

    def inputs(self) -> tuple[np.ndarray, np.ndarray]:
        values = random_values(str(self), (_ROWS * _N,), jnp.dtype("complex128"), special=False)
        return values, (random_words(f"{self} indices", _N) % _N).astype(np.int32)

    def compute(self, x: jax.Array, indices: jax.Array) -> jax.Array:
        def step(k: jax.Array, x: jax.Array) -> jax.Array:
            *starts, to = _PLACES[self.places](k)
            rows = [lax.dynamic_slice(x, [start], [_N]) for start in starts]
            return lax.dynamic_update_slice(x, _OPERATIONS[self.operation][0](*rows, indices), [to])

        return step(0, x) if self.steps == 1 else lax.fori_loop(0, self.steps, step, x)

    def expected(self, x: np.ndarray, indices: np.ndarray) -> np.ndarray:
        x = x.copy()
        for k in range(self.steps):
            a, b, result = (x[start : start + _N] for start in _PLACES[self.places](k))
            result[:] = _OPERATIONS[self.operation][1](a, b, indices)
        return x


def program_cases() -> Iterator[ProgramCase]:
    return (ProgramCase(operation, places) for operation in _OPERATIONS for places in _PLACES)
