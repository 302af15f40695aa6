"""What all our matrices have: scaling, and `@` with NumPy's rules for a dense array's axes."""

import abc
import functools
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxext import _compat
from jaxext._arguments.arrays import as_array, in_one_precision
from jaxext._core.reduced import complete
from jaxext._product.multiply_add import scale_and_add_halves
from jaxext._product.places import Addend
from jaxext._types import Array, ArrayLike


def refusal(what: str, instead: str = "") -> Callable[..., NoReturn]:
    def refuse(self: Any, *_: object, **__: object) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} has no {what}. {instead or self._dense}.")

    return refuse


class Operator(abc.ABC):
    shape: tuple[int, int]
    ndim = 2
    __array_ufunc__ = None  # NumPy then leaves `array @ matrix` to us.

    @property
    @abc.abstractmethod
    def dtype(self) -> np.dtype:
        """That of the entries."""

    @property
    @abc.abstractmethod
    def T(self) -> Self:
        """The transpose. It copies nothing."""

    @abc.abstractmethod
    def _map_values(self, function: Callable[[jax.Array], jax.Array]) -> Self:
        """The same entries, with an elementwise function of their values."""

    @abc.abstractmethod
    def _times(self, x: jax.Array, addend: Addend | None = None) -> jax.Array:
        """Contracts the first axis of `x`. All shapes fit, and so do the dtypes of an addend."""

    @property
    def H(self) -> Self:
        """The conjugate transpose."""
        return self.conj().T

    def conj(self) -> Self:
        """The same entries, conjugated."""
        return self._map_values(jnp.conj)

    def astype(self, dtype: DTypeLike) -> Self:
        """The same entries, in another dtype."""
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
        return self._along(*self._fitted(x, -2, "{matrix} @ {x}"))

    def __rmatmul__(self, x: ArrayLike) -> jax.Array:
        transpose = self.T
        return transpose._along(*transpose._fitted(x, -1, "{x} @ {transpose}"))

    def multiply_add(
        self, x: ArrayLike, y: ArrayLike, alpha: ArrayLike = 1, beta: ArrayLike = 1
    ) -> jax.Array:
        """`alpha * (self @ x) + beta * y` in one pass, with each step rounded.

        `y` has the product's shape, and the factors are scalars.
        """
        (x, axis), y = self._fitted(x, -2, "{matrix} @ {x}"), as_array(y, "y")
        if y.shape != (shape := (*x.shape[:axis], self.shape[0], *x.shape[axis + 1 :])):
            raise ValueError(f"y must have the product's shape, {shape}, but has {y.shape}")
        return self._along(x, axis, Addend(y, _as_factor(alpha, "alpha"), _as_factor(beta, "beta")))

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

    __array__ = refusal("dense form until you ask")
    __getitem__ = refusal("indexing")
    __pow__ = __abs__ = __rpow__ = __rtruediv__ = __floordiv__ = __mod__ = refusal("such operator")
    __lt__ = __le__ = __gt__ = __ge__ = refusal("order")

    _dense = "Use .todense()"  # These are advice, for errors.
    _for_a_tangent: ClassVar[str]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape})"

    def _scaled(self, function: Callable[[jax.Array], jax.Array]) -> Self:
        return self._map_values(function)

    @property
    def _has_indices(self) -> bool:
        """JAX gives a tangent or a gradient no integers."""
        return any(jnp.issubdtype(x.dtype, jnp.integer) for x in jax.tree.leaves(self))

    def _check_has_indices(self) -> None:
        if not self._has_indices:
            raise TypeError(
                f"this {type(self).__name__} has lost its indices, as a tangent or a gradient "
                f"does. {self._for_a_tangent}."
            )

    def _as_scalar(self, x: ArrayLike, symbol: str) -> jax.Array:
        if not (shape := getattr(x, "shape", ())):
            scalar = jnp.asarray(as_array(x, f"the other side of {symbol}"))
            if not (shape := scalar.shape):
                return scalar
        raise TypeError(
            f"{symbol} takes a {type(self).__name__} and a scalar, but got shape {shape}. Use @ "
            "for a matrix product. For one element by element: use .multiply(b) of a SparseMatrix."
        )

    def _fitted(self, x: ArrayLike, axis: int, form: str) -> tuple[Array, int]:
        """The array, and which of its axes is contracted."""
        x = as_array(x, "the other side of @")
        axis = max(x.ndim + axis, 0)
        if x.ndim == 0 or x.shape[axis] != self.shape[1]:
            shown = form.format(matrix=self.shape, transpose=self.shape[::-1], x=x.shape)
            raise ValueError(
                f"the shapes {shown} do not fit: the array needs {self.shape[1]} there"
            )
        return x, axis

    @functools.partial(jax.jit, static_argnums=2, inline=_compat.tracing.INLINE)
    def _along(self, x: jax.Array, axis: int, addend: Addend | None = None) -> jax.Array:
        self._check_has_indices()
        self = jax.tree.map(complete, self)
        if addend:
            arrays = {"matrix": jnp.zeros((), self.dtype), "x": x, **addend._asdict()}
            is_exact = not any(jnp.issubdtype(each.dtype, jnp.inexact) for each in arrays.values())
            promoted = list(arrays.values()) if is_exact else in_one_precision("product", **arrays)
            _, x, y, alpha, beta = promoted
            if is_exact:
                return alpha * self._along(x, axis) + beta * y
            if x.dtype.itemsize < 4:
                return scale_and_add_halves(self._along(x, axis), Addend(y, alpha, beta))
            dtype = np.result_type(*(each.dtype for each in promoted))
            x, addend = x.astype(dtype), Addend(jnp.moveaxis(y.astype(dtype), axis, 0), alpha, beta)
        return jnp.moveaxis(self._times(jnp.moveaxis(x, axis, 0), addend), 0, axis)


def _as_factor(given: ArrayLike, name: str) -> ArrayLike:
    """A Python number stays one, which `jit` takes fastest."""
    if type(given) in (float, complex):
        return given
    if (factor := as_array(given, name)).shape:
        raise ValueError(f"{name} must be a scalar, but has shape {factor.shape}")
    return factor
