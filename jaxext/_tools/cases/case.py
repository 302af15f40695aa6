"""One call for `check`, and the numbers that it is made from."""

import hashlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxext._types import ArrayFunction

DTYPES = (
    "complex128 complex64 float64 float32 float16 bfloat16 "
    "int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool"
).split()
MULTIPLIED = DTYPES[:10]  # Unsigned integers share the kernels of signed ones.


class Case(NamedTuple):
    name: str  # As a rule it also seeds the inputs, so the digest depends on it.
    inputs: Callable[[], Sequence[np.ndarray]]
    compute: ArrayFunction
    expected: Callable[..., np.ndarray]  # The same in NumPy.
    donated: tuple[int, ...] = ()
    is_rerouted: bool = False  # Whether it is plain JAX, to be run under `enable()`.


def random_words(label: str, count: int) -> np.ndarray:
    """NumPy's generators may change between versions, and a hash will not."""
    return np.frombuffer(hashlib.shake_128(label.encode()).digest(8 * count), "<u8")


def random_values(
    label: str, shape: tuple[int, ...], dtype: DTypeLike, special: bool = False
) -> np.ndarray:
    """`special` ones are zeros of both signs, subnormals, infinities and NaNs."""
    dtype = jnp.dtype(dtype)
    if dtype.kind == "c":
        parts = random_values(label, (*shape, 2), np.zeros(0, dtype).real.dtype, special)
        return parts.view(dtype).reshape(shape)
    words = random_words(label, int(np.prod(shape))).reshape(shape)
    if dtype.kind in "biu":
        return words % 50 == 0 if dtype.kind == "b" else words.astype(dtype)
    values = np.ldexp(
        (words >> 11).astype(np.float64) - 2.0**52, -52 - (words % 8).astype(np.int32)
    )
    if special:
        values = np.round(values * 64) * float(jnp.finfo(dtype).smallest_subnormal)
        for remainder, value in enumerate([np.nan, np.inf, -np.inf]):
            values[words % 4001 == remainder] = value
    return values.astype(np.float32 if dtype.itemsize < 4 else dtype).astype(dtype)


def as_factors(values: np.ndarray) -> np.ndarray:
    """Odd, or near 1, so that a long product is neither 0 nor infinite."""
    return values | 1 if values.dtype.kind in "iu" else (values * 0.0625 + 1).astype(values.dtype)
