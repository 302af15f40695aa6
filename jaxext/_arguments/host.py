"""What a call must do with an argument that is not a JAX array."""

import jax
import numpy as np

_ALIGNMENT = 64  # JAX can use such an array on a CPU without copying it again.
_LEAST_ALIGNED_BYTES = 1 << 15


def snapshot(x: np.ndarray) -> np.ndarray:
    """A copy. JAX may read a NumPy array after the call has returned, as a gradient does."""
    if x.nbytes < _LEAST_ALIGNED_BYTES or x.dtype.hasobject:
        return np.array(x, order="C")
    room = np.empty(x.nbytes + _ALIGNMENT, np.uint8)
    copy = np.ndarray(x.shape, x.dtype, room, -room.ctypes.data % _ALIGNMENT)
    copy[...] = x
    return copy


def check_fits(x: np.ndarray, name: str) -> None:
    """Without x64, JAX would keep only the low 32 bits of each integer."""
    if x.dtype.kind in "iu" and x.dtype.itemsize == 8 and x.size and not jax.enable_x64.value:
        limits = np.iinfo(f"{x.dtype.kind}4")
        for value in (x.min(), x.max()):
            if not limits.min <= value <= limits.max:
                raise ValueError(
                    f"{name} has the integer {value}, which does not fit {limits.dtype}. Cast it "
                    "to a float, or use jax.config.update('jax_enable_x64', True)."
                )


def _is_sparse(x: object) -> bool:
    return hasattr(x, "todense")


def check_dense(x: object, name: str) -> None:
    """NumPy would read a sparse array as a nested list, an element at a time."""
    for leaf in jax.tree.leaves(x, _is_sparse):
        if _is_sparse(leaf):
            raise TypeError(
                f"{name} must be dense, but got {type(leaf).__name__}. Use its .todense()."
            )
