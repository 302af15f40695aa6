"""The one way in for every array that users pass, be it values or indices."""

import math
from typing import Any

import jax
import numpy as np
from jax.typing import DTypeLike

from jaxext._core.reduced import complete

_ALIGNMENT = 64
_LEAST_ALIGNED_BYTES = 1 << 15
_NUMBERS = frozenset([bool, int, float, complex])


def taken_in(x: Any, name: str) -> Any:
    """A JAX array, or a NumPy array of our own, or a Python number, or nested lists of those.

    Anything else comes back as it is, for the caller to refuse.
    """
    if isinstance(x, jax.Array):
        is_stranded = _is_too_wide(x) and not isinstance(x, jax.core.Tracer)
        return _snapshot(np.asarray(x)) if is_stranded else complete(x)
    if isinstance(x, list | tuple):
        return x if set(map(type, x)) <= _NUMBERS else [taken_in(each, name) for each in x]
    if hasattr(x, "todense"):  # NumPy would read it as a nested list, an element at a time.
        raise TypeError(f"{name} must be dense, but got {type(x).__name__}. Use its .todense().")
    if isinstance(x, np.ma.MaskedArray) and np.ma.is_masked(x):
        raise TypeError(
            f"{name} has masked elements, and JAX has no masks. Give them a value with "
            ".filled(value), or leave them out with .compressed()."
        )
    if type(x) in _NUMBERS or isinstance(x, str | bytes) or jax.export.is_symbolic_dim(x):
        return x
    if hasattr(x, "__jax_array__"):
        return taken_in(x.__jax_array__(), name)
    array = np.asarray(x)
    return x if array.dtype == object and array.ndim == 0 and array is not x else _snapshot(array)


def _snapshot(x: np.ndarray) -> np.ndarray:
    """A copy, in this machine's byte order. JAX may read it after the call, as a gradient does."""
    dtype = x.dtype if x.dtype.isnative else x.dtype.newbyteorder("=")
    if x.nbytes < _LEAST_ALIGNED_BYTES or dtype.hasobject:
        return np.array(x, dtype, order="C")
    copy = aligned_empty(x.shape, dtype)
    copy[...] = x
    return copy


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """JAX can use such an array on a CPU without copying it."""
    room = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + _ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, room, -room.ctypes.data % _ALIGNMENT)


def on_device(arrays: Any) -> Any:
    """For a pytree whose NumPy arrays are our own, so that a CPU may use them where they lie."""

    def placed(x: Any) -> jax.Array:
        if isinstance(x, jax.Array):
            return x
        # NumPy copies a large array several times as fast as JAX would.
        return jax.device_put(_snapshot(x) if x.ctypes.data % _ALIGNMENT else x, may_alias=True)

    with jax.ensure_compile_time_eval():
        return jax.tree.map(placed, arrays)


def has_64_bit_integers(x: Any) -> bool:
    return isinstance(dtype := getattr(x, "dtype", None), np.dtype) and dtype.char in "lLqQ"


def _is_too_wide(x: Any) -> bool:
    return not jax.enable_x64.value and has_64_bit_integers(x)


def check_fits(x: Any, name: str) -> None:
    """Without x64, JAX would keep only the low 32 bits of each integer."""
    if isinstance(x, list):
        for each in x:
            check_fits(each, name)
    elif isinstance(x, np.ndarray) and x.size and _is_too_wide(x):
        limits = np.iinfo(f"{x.dtype.kind}4")
        for value in (x.min(), x.max()):
            if not limits.min <= value <= limits.max:
                raise ValueError(
                    f"{name} has the integer {value}, which does not fit {limits.dtype}. Cast it "
                    "to a float, or use jax.config.update('jax_enable_x64', True)."
                )
