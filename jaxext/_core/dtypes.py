"""Which dtypes the kernels take, and what becomes of the others."""

import jax
import jax.numpy as jnp
import numpy as np


def in_kernel_dtype(x: jax.Array) -> jax.Array:
    """Types that the kernels lack, such as int4 and float8, go through one that holds them."""
    if jnp.issubdtype(x.dtype, jax.dtypes.extended):
        raise TypeError(
            f"jaxext cannot index an array of dtype {x.dtype}. "
            "For random keys, index jax.random.key_data(keys)."
        )
    if jnp.issubdtype(x.dtype, jnp.floating) and x.dtype.itemsize == 1:
        return x.astype(np.float32)
    if jnp.issubdtype(x.dtype, jnp.integer) and jnp.iinfo(x.dtype).bits < 8:
        return x.astype(np.int8)
    return x


def kernel_fill(fill: bytes, x: jax.Array) -> bytes:
    """An element of `x`, in the dtype that the kernels get it in."""
    wide = jax.eval_shape(in_kernel_dtype, x).dtype if x.dtype.itemsize == 1 else x.dtype
    return np.frombuffer(fill, x.dtype).astype(wide).tobytes() if wide != x.dtype else fill


def in_dtype_of(original: jax.Array, result: jax.Array) -> jax.Array:
    return result if result.dtype == original.dtype else result.astype(original.dtype)


def summing_dtype(dtype: np.dtype) -> np.dtype:
    """Half precision can hold neither a large count nor the sum of that many terms."""
    is_half = jnp.issubdtype(dtype, jnp.floating) and dtype.itemsize < 4
    return np.dtype(np.float32) if is_half else dtype
