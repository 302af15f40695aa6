"""Plain JAX for `check` to run under `enable()`, which alone makes some of the CPU's calls."""

import dataclasses
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

from jaxext._tools.check_cases import random_values, random_words
from jaxext._tools.reference import scatter_rows

# The shape of the grid, the number of updates, and how many rows of the grid they fall in.
_LAYOUTS = {
    "few updates": ((300, 40), 90, 300),
    "runs that fill": ((3000, 40), 2000, 1),
    "many updates": ((30000, 40), 30000, 30000),
}


@dataclasses.dataclass(frozen=True)
class ReroutedCase:
    operation: str  # A method of `at`, or "running total".
    dtype: str
    layout: str

    def __str__(self) -> str:
        return f"{self.operation} {self.dtype} under enable(): {self.layout}"

    def inputs(self) -> tuple[np.ndarray, ...]:
        shape, m, rows = _LAYOUTS[self.layout]
        x, updates = (
            random_values(f"{self} {each}", each, jnp.dtype(self.dtype), special=False)
            for each in (shape, (m,))
        )
        i, j = random_words(f"{self} indices", 2 * m).reshape(2, m)
        return x, (i % rows).astype(np.int32), (j % 20).astype(np.int32) - 3, updates

    def compute(self, x: jax.Array, i: jax.Array, j: jax.Array, updates: jax.Array) -> jax.Array:
        if self.operation == "running total":
            return x + jnp.zeros_like(x).at[i, j].add(updates)
        return getattr(x.at[i, j], self.operation)(updates)

    def expected(self, *arrays: np.ndarray) -> np.ndarray:
        x, i, j, updates = arrays
        bins = i * x.shape[1] + j % x.shape[1]
        if self.operation == "running total":
            return x + scatter_rows("add", np.zeros_like(x).ravel(), bins, updates).reshape(x.shape)
        return scatter_rows(self.operation, x.ravel(), bins, updates).reshape(x.shape)


def rerouted_cases() -> Iterator[ReroutedCase]:
    for layout in _LAYOUTS:
        for dtype in ("complex128", "float32"):
            yield from (ReroutedCase(each, dtype, layout) for each in ("add", "running total"))
    yield ReroutedCase("add", "bfloat16", "runs that fill")
