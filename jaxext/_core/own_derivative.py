"""What `jax.custom_jvp` does, in a form that `jet` can follow. It fails on JAX's own."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxext import _compat
from jaxext._core import taylor
from jaxext._core.index_rules import without_series

T = TypeVar("T")
# From `x`, its tangent and the indices, to the result and its tangent.
Jvp = Callable[..., tuple[jax.Array, jax.Array]]

# Its value is its first argument. The others are there for the JVP.
_primitive = Primitive("jaxext_own_derivative")


def with_derivative(
    function: Callable[..., jax.Array], jvp: Jvp, x: object, *indices: object
) -> jax.Array:
    """`function(x, *indices)`, whose derivative by `x`, a pytree, is taken from `jvp`."""
    value = function(lax.stop_gradient(x), *jax.tree.map(without_series, indices))
    (data, data_tree), (arrays, tree) = jax.tree.flatten(x), jax.tree.flatten(indices)

    def flat_jvp(
        data: Sequence[jax.Array], tangents: Sequence[jax.Array], arrays: Sequence[jax.Array]
    ) -> tuple[jax.Array, jax.Array]:
        return jvp(*map(data_tree.unflatten, (data, tangents)), *tree.unflatten(arrays))

    return _primitive.bind(value, *data, *arrays, jvp=flat_jvp, count=len(data))


def _split(arguments: Sequence[T], count: int) -> tuple[list[T], list[T]]:
    """Those for `x`, and those for the indices."""
    return list(arguments[1 : 1 + count]), list(arguments[1 + count :])


def _jvp(
    primals: Sequence[jax.Array], tangents: Sequence[jax.Array | ad.Zero], jvp: Jvp, count: int
) -> tuple[jax.Array, jax.Array]:
    data, indices = _split(primals, count)
    return jvp(data, list(map(ad.instantiate_zeros, _split(tangents, count)[0])), indices)


def _batched(
    axis_data: _compat.tracing.AxisData,
    arrays: Sequence[jax.Array],
    axes: Sequence[int | None],
    jvp: Jvp,
    count: int,
) -> tuple[jax.Array, int | None]:
    if all(axis is None for axis in axes):
        return _primitive.bind(*arrays, jvp=jvp, count=count), None
    # The tangent may be mapped though the value is not.
    axis = axes[0] or 0
    value = _compat.tracing.place_mapped_axis(axis_data, arrays[0], axes[0], axis)
    data_axes, index_axes = _split(axes, count)
    mapped = jax.vmap(jvp, (data_axes, data_axes, index_axes), axis)
    return _primitive.bind(value, *arrays[1:], jvp=mapped, count=count), axis


_primitive.def_impl(lambda value, *_, **params: value)
_primitive.def_abstract_eval(lambda value, *_, **params: value)
mlir.register_lowering(_primitive, lambda ctx, value, *_, **params: [value])
ad.primitive_jvps[_primitive] = _jvp
batching.fancy_primitive_batchers[_primitive] = _batched
taylor.set_rule(_primitive, lambda *_, **params: False)
