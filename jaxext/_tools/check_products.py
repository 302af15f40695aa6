"""The sparse products, for `check`."""

import dataclasses
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

import jaxext
from jaxext._tools import reference
from jaxext._tools.check_cases import random_values, random_words

_N, _M = 150, 5000


@dataclasses.dataclass(frozen=True)
class ProductCase:
    form: str  # "triplets", "sorted", "plan", "matrix", "transpose" or "dot"
    dtype: str
    row: tuple[int, int]  # Heads and width.
    real_weights: bool = False
    special: bool = False

    def __str__(self) -> str:
        notes = ", real weights" * self.real_weights + ", special values" * self.special
        return f"product of {self.form} {self.dtype}: rows of {self.row}{notes}"

    def inputs(self) -> tuple[np.ndarray, ...]:
        """One row has most of the entries, and both sides have padding."""
        words = random_words(f"{self} indices", 2 * _M).reshape(2, _M)
        rows, cols = (words % (_N + 2)).astype(np.int64 if self.special else np.int32) - 1
        rows[words[0] >> 32 & 15 > 1] = 7
        dtype = jnp.dtype(self.dtype)
        weights_dtype = np.finfo(dtype).dtype if self.real_weights else dtype
        weights = random_values(f"{self} weights", (_M, self.row[0]), weights_dtype, False)
        x = random_values(f"{self} x", (_N, *self.row), dtype, self.special)
        return weights, np.sort(rows) if self.form == "sorted" else rows, cols, x

    def compute(
        self, weights: jax.Array, rows: jax.Array, cols: jax.Array, x: jax.Array
    ) -> jax.Array:
        if self.form == "dot":
            return jaxext.sampled_dot(x[::-1], rows, x, cols, keep=1)
        if self.form in ("matrix", "transpose"):
            matrix = jaxext.sparse_matrix((weights[:, 0], (rows, cols)), (_N, _N), padded=True)
            return (matrix if self.form == "matrix" else matrix.T) @ x[:, 0]
        rows = jaxext.plan(rows, _N) if self.form == "plan" else rows
        is_sorted = self.form == "sorted"
        return jaxext.sparse_matmul(weights, rows, cols, x, _N, indices_are_sorted=is_sorted)

    def expected(
        self, weights: np.ndarray, rows: np.ndarray, cols: np.ndarray, x: np.ndarray
    ) -> np.ndarray:
        if self.form == "dot":
            return reference.sampled_dot(x[::-1], rows, x, cols, keep=1)
        if self.form == "transpose":
            order = np.argsort(rows, kind="stable")
            weights, rows, cols = weights[order], cols[order], rows[order]
        return reference.sparse_matmul(weights, rows, cols, x, _N)


def product_cases() -> Iterator[ProductCase]:
    """CUDA has a kernel for each dtype and width of access."""
    for dtype in ("complex128", "complex64", "float64", "float32", "float16", "bfloat16"):
        yield ProductCase("triplets", dtype, (1, 1))
        yield ProductCase("sorted", dtype, (2, 16), special=True)
        yield ProductCase("dot", dtype, (2, 37 if dtype.endswith("6") else 8), special=True)
    yield ProductCase("plan", "complex64", (3, 1), real_weights=True)
    yield ProductCase("matrix", "complex128", (1, 1), real_weights=True)
    yield ProductCase("transpose", "float32", (1, 70))
    yield ProductCase("dot", "complex128", (1, 70))
