"""Arrays, axes, fill values and shardings, as users write them."""

import operator
from collections.abc import Callable
from typing import SupportsIndex, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import concrete_or_error
from jax.typing import DTypeLike

from jaxext._arguments.intake import check_fits, taken_in
from jaxext._core.reduced import complete, unmarked
from jaxext._types import Array, ArrayLike, OutSharding, Scalar

T = TypeVar("T")

_MULTIPLIED = ("float16", "bfloat16", "float32", "float64", "complex64", "complex128")


def as_array(x: ArrayLike, name: str) -> Array:
    """Leaves NumPy arrays on the host, as `jit` moves them faster."""
    array = taken_in(x, name)
    if isinstance(array, jax.Array):
        return array
    if isinstance(array, np.ndarray) and array.dtype == object:  # As a pandas column may be.
        array = array.tolist()
    check_fits(array, name)
    if isinstance(array, np.ndarray) and array.dtype.kind in "biufc":
        return array
    try:
        return jnp.asarray(array)
    except OverflowError as error:
        raise ValueError(
            f"{name} has an integer that does not fit its dtype: {error}. Write it as a float, or "
            "if 64 bits hold it, use jax.config.update('jax_enable_x64', True)."
        ) from None
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"{name} must be an array, a number or a nested list of numbers, "
            f"but got {type(x).__name__}: {error}"
        ) from None


def as_axis(axis: SupportsIndex, rank: int, name: str = "axis") -> int:
    try:
        axis = operator.index(axis)
    except TypeError as error:
        if isinstance(axis, jax.core.Tracer):
            error.add_note(f"{name} must be known while tracing: make it a static argument.")
            raise
        raise TypeError(f"{name} must be an integer, but got {axis!r}") from None
    if not -rank <= axis < rank:
        valid = f"use {-rank} to {rank - 1}" if rank else "it has no axes"
        raise ValueError(
            f"{name} {axis} is out of bounds for an array of dimension {rank}: {valid}"
        )
    return axis % rank


def as_size(size: int, name: str) -> int:
    if not jax.export.is_symbolic_dim(size):
        size = concrete_or_error(operator.index, size, f"Give {name} as a static integer.")
    if size < 0:
        raise ValueError(f"{name} must not be negative, but got {size}")
    return size


def in_one_precision(operation: str, **arrays: jax.Array) -> list[jax.Array]:
    """As JAX would promote them to be multiplied, but a real array stays real."""
    is_plain = not any(jnp.issubdtype(x.dtype, jax.dtypes.extended) for x in arrays.values())
    # Parts are promoted, as strict promotion would refuse real weights for complex values.
    dtype = jnp.result_type(*map(_part_type, arrays.values())) if is_plain else None
    if dtype is None or dtype.name not in _MULTIPLIED:
        given = " and ".join(f"{name} of dtype {x.dtype}" for name, x in arrays.items())
        raise TypeError(
            f"there is no {operation} for {given}. Cast to one of {', '.join(_MULTIPLIED)}."
        )
    if dtype.itemsize < 4 and any(x.dtype.kind == "c" for x in arrays.values()):
        dtype = np.dtype(np.float32)  # There is no complex half.
    return [
        x.astype(np.result_type(dtype, np.complex64) if x.dtype.kind == "c" else dtype)
        for x in arrays.values()
    ]


def _part_type(x: jax.Array) -> jax.Array | DTypeLike | float:
    if x.dtype.kind != "c":
        return x
    return 1.0 if jax.typeof(x).weak_type else jnp.finfo(x.dtype).dtype


def fill_bytes(fill_value: Scalar | None, dtype: DTypeLike) -> bytes:
    """The element that a dropped index reads. The defaults are JAX's."""
    dtype = jax.dtypes.canonicalize_dtype(dtype, allow_extended_dtype=True)
    if jnp.issubdtype(dtype, jax.dtypes.extended):
        return b""  # The primitive refuses these.
    if fill_value is None:
        if jnp.issubdtype(dtype, jnp.integer):
            limits = jnp.iinfo(dtype)
            fill_value = limits.min or limits.max
        else:
            fill_value = True if dtype == np.bool_ else np.nan
    number = known_number(fill_value, "fill_value")
    if number.dtype.kind in "iu" and jnp.issubdtype(dtype, jnp.integer):
        limits = jnp.iinfo(dtype)
        if not -(2 ** (limits.bits - 1)) <= int(number) <= limits.max:  # -1 may mean all ones.
            raise ValueError(f"fill_value is {number}, which does not fit {dtype}")
    return number.astype(dtype).tobytes()


def known_number(given: Scalar, name: str) -> np.ndarray:
    if isinstance(given, jax.core.Tracer):
        raise TypeError(f"{name} must be known while tracing. Apply a traced one with jnp.where.")
    value = np.asarray(taken_in(given, name))
    if value.ndim or value.dtype.kind in "SUO":
        raise ValueError(f"{name} must be a single number, but got {given!r}")
    return value


def on_whole_arrays(function: Callable[..., T], *arrays: object) -> T:
    """For steps such as a sort, which refuse explicit sharding. The results are replicated."""
    meshes = (jax.typeof(x).sharding.mesh for x in jax.tree.leaves(arrays))
    mesh = next((mesh for mesh in meshes if mesh.explicit_axes), None)
    return with_out_sharding(function, mesh and jax.NamedSharding(mesh, jax.P()))(*arrays)


def with_out_sharding(function: Callable[..., T], out_sharding: OutSharding) -> Callable[..., T]:
    """Lets XLA choose the shardings inside `function`, and gives its result `out_sharding`."""
    if out_sharding is None:
        return function
    mesh = getattr(out_sharding, "mesh", None) or jax.sharding.get_abstract_mesh()
    if mesh.empty:
        raise ValueError("out_sharding needs a mesh: use jax.set_mesh, or give a NamedSharding")
    if not mesh.explicit_axes:
        return function
    spec = getattr(out_sharding, "spec", out_sharding)
    # Our sums are complete. Before 0.12, `auto_axes` would take each device's copy for a share.
    is_marked = spec.unreduced or spec.reduced
    plain = unmarked(jax.NamedSharding(mesh, spec)) if is_marked else out_sharding
    automatic = jax.sharding.auto_axes(function, axes=mesh.explicit_axes, out_sharding=plain)

    def sharded(*arrays: object) -> T:
        result = automatic(*jax.tree.map(complete, arrays))
        return jax.sharding.reshard(result, out_sharding) if is_marked else result

    return sharded
