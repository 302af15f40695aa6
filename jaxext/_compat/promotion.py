"""JAX's rules for dtypes and weak types."""

import jax
from jax._src.dtypes import safe_to_cast
from jax._src.lax.lax import _convert_element_type
from jax._src.numpy.util import promote_dtypes
from jax.typing import DTypeLike

__all__ = ["convert", "promote_dtypes", "safe_to_cast"]


def convert(x: jax.Array, dtype: DTypeLike, weak_type: bool) -> jax.Array:
    return _convert_element_type(x, dtype, weak_type)
