"""Steps of time evolution under a Hamiltonian."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import jaxext
from jaxext._tools.workloads.products import Product, by_hand

_TERMS = 3


@dataclasses.dataclass(frozen=True, kw_only=True)
class Evolution(Product):
    """`2 * (h @ x) - y`, where `h` is a weighted sum of matrices that share out the entries.

    The operation is "multiply_add", for a `SparseMatrix` that holds the sum; "terms", for
    `sparse_terms`; or "terms-gradient", for the gradient of `y @ h @ x` by the coefficients.
    """

    def bytes_moved(self) -> int:
        weight = self.element_bytes if self.operation == "multiply_add" else 1
        vectors = 2 if self.operation == "terms-gradient" else 3
        return (4 + weight) * self.entries + (4 + vectors * self.element_bytes) * self.side

    def arrays(self) -> tuple[np.ndarray, ...]:
        values, rows, cols, x = super().arrays()
        owners, c = (rows + cols) % _TERMS, np.arange(1, _TERMS + 1).astype(self.dtype)
        return values, owners, rows, cols, c, x, x[::-1].copy()

    def prepared(self, *arrays: np.ndarray) -> tuple[Any, ...]:
        (values, owners, rows, cols, c, x, y), shape = arrays, (self.side, self.side)
        if self.operation == "multiply_add":
            return jaxext.sparse_matrix((c[owners] * values, (rows, cols)), shape), c, x, y
        shares = [owners == k for k in range(_TERMS)]
        return (
            jaxext.sparse_terms([(values[s], (rows[s], cols[s])) for s in shares], shape),
            c,
            x,
            y,
        )

    def program(self, ours: bool) -> Callable[..., jax.Array]:
        def with_jaxext(h: Any, c: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
            if self.operation == "terms-gradient":
                return jax.vjp(lambda c: h(c) @ x, c)[1](y)[0]
            return (h(c) if self.operation == "terms" else h).multiply_add(x, y, 2.0, -1.0)

        def with_jax(*arrays: jax.Array) -> jax.Array:
            values, owners, rows, cols, c, x, y = arrays
            if self.operation == "terms-gradient":
                terms = y[rows] * values * x[cols]
                return ((owners == np.arange(_TERMS)[:, None]) * terms).sum(1)
            return (
                2 * by_hand(c[owners] * values, rows, cols, x, len(y), indices_are_sorted=True) - y
            )

        return with_jaxext if ours else with_jax
