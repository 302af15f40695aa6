"""The fastest sparse product that we know in plain JAX, for rows of about equal length."""

from typing import Any, NamedTuple

import jax
import numpy as np


class PaddedRows(NamedTuple):
    """A Hermitian matrix, so that its gradient is a product too. Both arrays are (rows, width)."""

    values: Any
    cols: Any

    @classmethod
    def of(cls, csr: Any) -> "PaddedRows":
        lengths = np.diff(csr.indptr)
        is_entry = np.arange(lengths.max()) < lengths[:, None]
        values, cols = np.zeros(is_entry.shape, csr.dtype), np.zeros(is_entry.shape, np.int32)
        values[is_entry], cols[is_entry] = csr.data, csr.indices
        return cls(values, cols)

    def __matmul__(self, x: jax.Array) -> jax.Array:
        return _product(self, x)

    def multiply_add(self, x: jax.Array, y: jax.Array, alpha: float, beta: float) -> jax.Array:
        return alpha * (self @ x) + beta * y


@jax.custom_vjp
def _product(a: PaddedRows, x: jax.Array) -> jax.Array:
    picked = x.at[a.cols].get(mode="promise_in_bounds", wrap_negative_indices=False)
    return (a.values * picked).sum(1)


_product.defvjp(lambda a, x: (a @ x, a), lambda a, y: (None, (a @ y.conj()).conj()))
