"""Indices, as users write them."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxext._arguments.intake import check_fits, taken_in
from jaxext._core.index_rules import without_series
from jaxext._types import Array, ArrayLike

_INT32 = np.iinfo(np.int32)


def parse_indices(indices: ArrayLike, n: int | None = None, name: str = "indices") -> Array:
    """A JAX or NumPy array. Integers from the host fit the index type that JAX will give them."""
    return fit_indices(read_indices(indices, name), n, name)


def read_indices(indices: ArrayLike, name: str) -> Array:
    """The first half of that, for when `n` is not known yet."""
    given = taken_in(indices, name)
    if isinstance(given, jax.Array | np.ndarray):
        return given
    if any(map(_is_unknown, jax.tree.leaves(given))):
        check_fits(given, name)
        return jnp.asarray(given)
    return _from_python(given, name)


def _is_unknown(index: object) -> bool:
    is_int = type(index) is int
    return not is_int and (isinstance(index, jax.core.Tracer) or jax.export.is_symbolic_dim(index))


def fit_indices(indices: Array, n: int | None, name: str) -> Array:
    if isinstance(indices, jax.Array):
        return indices
    if indices.dtype == object or (indices.dtype.kind in "iu" and indices.dtype.itemsize == 8):
        return _fitted(indices, n, name)
    if indices.dtype.kind in "SU":
        raise TypeError(f"{name} must be integers, but got text")
    return indices


def _from_python(indices: ArrayLike, name: str) -> np.ndarray:
    try:
        array = np.asarray(indices)
    except ValueError:
        raise ValueError(f"{name} must be rectangular, but its lists differ in length") from None
    if array.dtype.kind == "f":  # As it is for an empty list, or for 2**63 beside -1.
        exact = np.asarray(indices, object)
        if all(isinstance(index, int | np.integer) for index in exact.flat):
            return exact
    return array


def _fitted(indices: np.ndarray, n: int | None, name: str) -> np.ndarray:
    """JAX would truncate what does not fit. This keeps it out of range, and its remainder by n."""
    if indices.dtype == object and not all(isinstance(i, int | np.integer) for i in indices.flat):
        raise TypeError(f"{name} must be integers, but got {indices.flat[0]!r}")
    limits = np.iinfo(jax.dtypes.canonicalize_dtype(np.int64))
    if indices.dtype == limits.dtype:
        return indices
    low, high = (int(indices.min()), int(indices.max())) if indices.size else (0, 0)
    if low >= limits.min and high <= limits.max:
        return indices.astype(limits.dtype, copy=False)
    n = n if isinstance(n, int) else 0
    if n > limits.max:
        raise ValueError(f"{name} beyond 2**31 need jax.config.update('jax_enable_x64', True)")
    exact = indices.reshape(-1).astype(object)
    fitted = np.clip(exact, limits.min, limits.max)
    if n:
        fitted = np.where(exact > fitted, fitted - (fitted - exact) % n, fitted)
        fitted = np.where(exact < limits.min, fitted + (exact - fitted) % n, fitted)
    return fitted.astype(limits.dtype).reshape(indices.shape)


def check_integers(indices: Array, name: str, error: type[Exception] = TypeError) -> None:
    if not jnp.issubdtype(indices.dtype, jnp.integer):
        raise error(
            f"{name} must have an integer dtype, but got {indices.dtype}. "
            f"If the values are whole numbers, cast them: {name}.astype(int)"
        )


def is_within(indices: np.ndarray, n: int) -> bool:
    return not indices.size or (int(indices.min()) >= 0 and int(indices.max()) < n)


def at_least_32_bits(indices: Array) -> Array:
    """The kernels read 32 or 64 bits."""
    return indices if indices.dtype.itemsize >= 4 else indices.astype(np.int32)


def clamped_to_int32(indices: Array, sizes: tuple[int, ...]) -> Array:
    """Indices that JAX's own arithmetic will neither truncate nor overflow on axes of `sizes`."""
    indices = at_least_32_bits(without_series(indices))
    if any(isinstance(size, int) and size > _INT32.max for size in sizes):
        return indices
    if indices.dtype == np.int32:
        return indices
    least = _INT32.min if jnp.issubdtype(indices.dtype, jnp.signedinteger) else 0
    return jnp.clip(indices, least, _INT32.max).astype(np.int32)


def wrapped(indices: Array, n: int) -> Array:
    is_empty = not jax.export.is_symbolic_dim(n) and n == 0
    return indices if is_empty else at_least_32_bits(without_series(indices)) % n
