"""What all our matrices have: scaling, and `@` with NumPy's rules for a dense array's axes."""

import abc
from collections.abc import Callable
from typing import NoReturn, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxext._arguments.arrays import as_array
from jaxext._types import Array, ArrayLike


def _refusal(what: str, instead: str) -> Callable[..., NoReturn]:
    def refuse(self: "Operator", *_: object, **__: object) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} has no {what}. {instead}.")

    return refuse


class Operator(abc.ABC):
    shape: tuple[int, int]
    ndim = 2
    __array_ufunc__ = None  # NumPy then leaves `array @ matrix` to us.

    @property
    @abc.abstractmethod
    def dtype(self) -> np.dtype: ...

    @property
    @abc.abstractmethod
    def T(self) -> Self: ...

    @abc.abstractmethod
    def _map_values(self, function: Callable[[jax.Array], jax.Array]) -> Self:
        """The same entries, with an elementwise function of their values."""

    @abc.abstractmethod
    def _times(self, x: jax.Array) -> jax.Array:
        """Contracts the first axis of `x`, which has the right size."""

    @property
    def H(self) -> Self:
        return self.conj().T

    def conj(self) -> Self:
        return self._map_values(jnp.conj)

    def astype(self, dtype: DTypeLike) -> Self:
        return self._map_values(lambda values: values.astype(dtype))

    def __pos__(self) -> Self:
        return self

    def __neg__(self) -> Self:
        return self._map_values(jnp.negative)

    def __mul__(self, factor: ArrayLike) -> Self:
        scalar = self._as_scalar(factor, "*")
        return self._scaled(lambda values: values * scalar)

    __rmul__ = __mul__

    def __truediv__(self, divisor: ArrayLike) -> Self:
        scalar = self._as_scalar(divisor, "/")
        return self._scaled(lambda values: values / scalar)

    def __matmul__(self, x: ArrayLike) -> jax.Array:
        return self._contract(x, -2, "{matrix} @ {x}")

    def __rmatmul__(self, x: ArrayLike) -> jax.Array:
        return self.T._contract(x, -1, "{x} @ {transpose}")

    def __call__(self, x: ArrayLike) -> jax.Array:
        """`self @ x`, for solvers that take a function."""
        return self @ x

    def matvec(self, x: ArrayLike) -> Array:
        """`self @ x` for SciPy's solvers, which write to the NumPy array that they get back."""
        return np.array(self @ x) if isinstance(x, np.ndarray) else self @ x

    def rmatvec(self, x: ArrayLike) -> Array:
        """The same for `self.H @ x`."""
        x = as_array(x, "x")
        return self.T.matvec(x.conj()).conj()

    __array__ = _refusal("dense form until you ask", "Use .todense() or .to_scipy()")
    __getitem__ = _refusal("indexing", "Use .diagonal(), .to_scipy() or .todense()")
    __pow__ = _refusal("**", "Write a @ a, or a.with_data(a.data ** p) for each entry")
    __abs__ = __rpow__ = __rtruediv__ = __floordiv__ = __mod__ = __lt__ = __le__ = __gt__ = (
        __ge__
    ) = _refusal("such operator", "Apply it to the entries, as in a.with_data(f(a.data))")

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape})"

    def _scaled(self, function: Callable[[jax.Array], jax.Array]) -> Self:
        return self._map_values(function)

    def _as_scalar(self, x: ArrayLike, symbol: str) -> jax.Array:
        if not (shape := getattr(x, "shape", ())):
            scalar = jnp.asarray(as_array(x, f"the other side of {symbol}"))
            if not (shape := scalar.shape):
                return scalar
        raise TypeError(
            f"{symbol} takes a {type(self).__name__} and a scalar, but got shape {shape}. Use @ "
            "for a matrix product, or with_data to change each entry."
        )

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
