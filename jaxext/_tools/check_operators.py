"""`multiply_add`, `sparse_terms` and other ways to multiply by a stored matrix, for `check`."""

import dataclasses
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

import jaxext
from jaxext._tools import reference
from jaxext._tools.check_cases import random_values, random_words

_N, _M, _MATRICES = 150, 3000, 3


@dataclasses.dataclass(frozen=True)
class OperatorCase:
    form: str  # "terms", "gradient", "multiply_add", "x @ a", "stack" or "single"
    dtype: str
    width: int
    real_weights: bool = False

    def __str__(self) -> str:
        return f"{self.form} {self.dtype}: rows of {self.width}{', real' * self.real_weights}"

    def _random(self, name: str, *shape: int) -> np.ndarray:
        is_weight = name in ("values", "factors")
        dtype = np.finfo(self.dtype).dtype if is_weight and self.real_weights else self.dtype
        return random_values(f"{self} {name}", shape, np.dtype(dtype), False)

    def _entries(self) -> tuple[np.ndarray, ...]:
        """Values, rows, columns and matrices, in the order of a `SparseTerms`. One row is long."""
        words = random_words(f"{self} indices", 4 * _M).reshape(4, _M).astype(np.uint32)
        codes, rows, cols, owners = words % np.array([[120], [2 * _N], [_N], [_MATRICES]])
        rows[rows >= _N] = 7
        values = self._random("values", 120)
        if self.form == "single":
            values = values.astype(f"{values.dtype.kind}{values.itemsize // 2}")
        order = np.lexsort((owners, cols, rows))
        if self.form in ("x @ a", "stack"):  # So few, that a GPU too does without transposes.
            order = order[::5]
        return values[codes[order]], rows[order], cols[order], owners[order]

    def inputs(self) -> tuple[np.ndarray, ...]:
        dense = (self._random(name, _N, self.width) for name in "xy")
        return self._random("factors", _MATRICES), *dense

    def compute(self, c: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
        values, rows, cols, owners = self._entries()
        if self.form in ("terms", "gradient"):
            masks = (owners == k for k in range(_MATRICES))
            terms = jaxext.sparse_terms([(values[i], (rows[i], cols[i])) for i in masks], (_N, _N))
            if self.form == "terms":
                return terms(c).multiply_add(x, y, c[0], c[1])
            return jax.vjp(lambda c: terms(c) @ x, c)[1](y)[0]
        if self.form == "x @ a":
            return x.reshape(-1, _N) @ jaxext.sparse_matrix((values, (cols, rows)), (_N, _N))
        a = jaxext.sparse_matrix((values, (rows, cols)), (_N, _N))
        if self.form == "stack":
            return a @ jnp.stack([x, y])
        return a @ x if self.form == "single" else a.multiply_add(x, y, c[0], c[1].real)

    def expected(self, c: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        values, rows, cols, owners = entries = self._entries()
        if self.form == "gradient":
            forms = reference.bilinear_forms(y, x, entries, _MATRICES)
            return forms.real if self.real_weights else forms
        if self.form == "x @ a":
            return reference.sparse_matmul(values, rows, cols, x.reshape(-1, _N).T, _N).T
        if self.form == "stack":
            return np.stack([reference.sparse_matmul(values, rows, cols, z, _N) for z in (x, y)])
        weights = reference.times(values, c[owners]) if self.form == "terms" else values
        product = reference.sparse_matmul(weights, rows, cols, x, _N)
        if self.form == "single":
            return product
        return reference.multiply_add(product, y, c[0], c[1] if self.form == "terms" else c[1].real)


def operator_cases() -> Iterator[OperatorCase]:
    """CUDA has a kernel for each dtype, kind of weight and width of access."""
    for dtype in ("complex128", "complex64", "float64", "float32"):
        yield OperatorCase("gradient", dtype, 1 + 2 * dtype.startswith("float"))
        yield OperatorCase("multiply_add", dtype, 4)
        yield OperatorCase("x @ a", dtype, 19)
        yield from (OperatorCase("terms", dtype, width) for width in (1, 2, 3, 4, 8))
    yield OperatorCase("terms", "float32", 6)
    for dtype, widths in [("complex64", (2, 3, 4)), ("float32", (2, 3, 4, 6, 8))]:
        yield from (OperatorCase("stack", dtype, width) for width in widths)
    yield OperatorCase("gradient", "complex128", 2, real_weights=True)
    for dtype in ("complex128", "float64"):
        yield from (OperatorCase("single", dtype, width) for width in (1, 2, 3, 4))
