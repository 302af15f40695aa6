"""`@` on either side of a matrix, with NumPy's rules for the dense array's axes."""

import abc

import jax
import jax.numpy as jnp
import numpy as np

from jaxext._arguments.arrays import as_array
from jaxext._types import ArrayLike


class Operator(abc.ABC):
    shape: tuple[int, int]
    ndim = 2
    __array_ufunc__ = None  # NumPy then leaves `array @ matrix` to us.

    @property
    @abc.abstractmethod
    def dtype(self) -> np.dtype: ...

    @property
    @abc.abstractmethod
    def T(self) -> "Operator": ...

    @abc.abstractmethod
    def _times(self, x: jax.Array) -> jax.Array:
        """Contracts the first axis of `x`, which has the right size."""

    def __matmul__(self, x: ArrayLike) -> jax.Array:
        return self._contract(x, -2, "{matrix} @ {x}")

    def __rmatmul__(self, x: ArrayLike) -> jax.Array:
        return self.T._contract(x, -1, "{x} @ {transpose}")

    def __call__(self, x: ArrayLike) -> jax.Array:
        """`self @ x`, for solvers that take a function."""
        return self @ x

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape})"

    def _contract(self, x: ArrayLike, axis: int, form: str) -> jax.Array:
        x = as_array(x, "the other side of @")
        axis = max(x.ndim + axis, 0)
        if x.ndim == 0 or x.shape[axis] != self.shape[1]:
            shown = form.format(matrix=self.shape, transpose=self.shape[::-1], x=x.shape)
            raise ValueError(
                f"the shapes {shown} do not fit: the array needs {self.shape[1]} there"
            )
        if axis == 0:
            return self._times(x)
        return jnp.moveaxis(self._times(jnp.moveaxis(x, axis, 0)), 0, axis)
