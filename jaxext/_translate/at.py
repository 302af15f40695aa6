"""`at(x)[index]`: all of NumPy's indexing that JAX accepts."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn

import jax
import numpy as np

from jaxext import _compat
from jaxext._arguments.arrays import as_array, fill_bytes, with_out_sharding
from jaxext._arguments.updates import as_updates
from jaxext._lookup.api import scatter_along
from jaxext._lookup.arguments import Packed, call_gather, pack_for_jit, unpack_lookup
from jaxext._lookup.modes import at_mode
from jaxext._lookup.places import Indexing
from jaxext._lookup.primitives import gather
from jaxext._translate import index_syntax
from jaxext._translate.retrace import translated
from jaxext._types import Array, ArrayFunction, ArrayLike, ModeLike, OutSharding, Scalar


def _updating(method: str, doc: str) -> Callable[..., jax.Array]:
    def update(
        self: "Selection",
        values: ArrayLike,
        *,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
        mode: ModeLike = None,
        out_sharding: OutSharding = None,
        wrap_negative_indices: bool = True,
    ) -> jax.Array:
        x, rules = self._x, at_mode(mode, wrap_negative_indices)
        if self._axis is not None:
            indexing = Indexing(
                self._axis, rules, 0, bool(indices_are_sorted), bool(unique_indices)
            )
            return scatter_along(method, x, self._arrays[0], values, indexing, out_sharding)
        general = _compiled_general(
            method, self._pattern, mode, bool(wrap_negative_indices), None, out_sharding
        )
        return general(x, self._arrays, as_updates(values, x))

    update.__name__, update.__doc__ = method, doc
    return update


class Selection:
    """Elements of an array. The methods take the arguments that those of `x.at[index]` take."""

    def __init__(self, x: Array, index: object) -> None:
        self._x = x
        # XLA would gather a sharded array to cut it at a start that is not constant.
        is_known = not isinstance(x, jax.core.Tracer) and not _compat.tracing.is_staging()
        is_eager = is_known and (isinstance(x, np.ndarray) or len(x.sharding.device_set) == 1)
        self._pattern, self._arrays = index_syntax.split(index, x.shape, is_eager)
        # One array on one axis needs no index arithmetic, and can use hints and plans.
        single = index_syntax.single_axis(self._pattern, self._arrays, x.ndim)
        self._axis = None if x.size == 0 else single

    def get(
        self,
        *,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
        mode: ModeLike = None,
        fill_value: Scalar | None = None,
        out_sharding: OutSharding = None,
        wrap_negative_indices: bool = True,
    ) -> jax.Array:
        """Reads the elements."""
        x, rules = self._x, at_mode(mode, wrap_negative_indices, default="promise_in_bounds")
        fill = None if fill_value is None else fill_bytes(fill_value, x.dtype)
        if self._axis is None:
            general = _compiled_general(
                "get", self._pattern, mode, bool(wrap_negative_indices), fill, out_sharding
            )
            return general(x, self._arrays)
        hints = bool(indices_are_sorted), bool(unique_indices)
        indices = pack_for_jit(self._arrays[0], x.shape[self._axis], rules.write)
        jitted = _compiled_get(Indexing(self._axis, rules, 0, *hints), fill, out_sharding)
        return call_gather(jitted, x, indices)

    add = _updating("add", "Adds to the elements, in jaxext's summation order.")
    subtract = _updating("subtract", "Adds the negated values.")
    multiply = _updating("multiply", "Multiplies the elements, in jaxext's summation order.")
    divide = _updating("divide", "Divides each element by the product of its values.")
    power = _updating("power", "Raises each element to the product of its values.")
    set = _updating("set", "Replaces the elements. Of duplicate indices, the last is kept.")
    min = _updating("min", "Keeps the least of each element and its values.")
    max = _updating("max", "Keeps the greatest of each element and its values.")

    def apply(self, function: ArrayFunction, **options: object) -> NoReturn:
        """Not supported."""
        raise NotImplementedError(
            "jaxext's kernels cannot call a function. With `picked = jaxext.at(x)[index]`, "
            "`picked.set(function(picked.get()))` applies it once to each element that is named. "
            "To apply it once for each duplicate too, use JAX's `x.at[index].apply`."
        )


class Indexer:
    def __init__(self, x: ArrayLike) -> None:
        self._x = as_array(x, "x")

    def __getitem__(self, index: object) -> Selection:
        return Selection(self._x, index)


def at(x: ArrayLike) -> Indexer:
    """As `x.at`: `at(x)[index]` takes any index that JAX does, and lists and plans too.

    Args:
        x: an array of any shape.

    The selection's `get()` has the shape of `x[index]`. Its `add`, `subtract`, `multiply`,
    `divide`, `power`, `set`, `min` and `max` take values that broadcast to that shape, and give an
    updated copy of `x`. All take JAX's keywords, and `mode="wrap"` for periodic axes.

    >>> jaxext.at(jnp.ones((2, 2), int))[[0, 0, 1], [1, 1, 0]].multiply([2, 3, 4]).tolist()
    [[1, 6], [4, 1]]
    """
    return Indexer(x)


@functools.lru_cache(maxsize=1024)
def _compiled_get(
    indexing: Indexing, fill: bytes | None, out_sharding: OutSharding
) -> ArrayFunction:
    def get(x: jax.Array, indices: Packed) -> jax.Array:
        lookup = unpack_lookup(indices, indexing)
        return gather(x, lookup, fill or fill_bytes(None, x.dtype))

    return jax.jit(with_out_sharding(get, out_sharding), inline=_compat.tracing.INLINE)


@functools.lru_cache(maxsize=1024)
def _compiled_general(
    method: str,
    pattern: tuple[index_syntax.Part, ...],
    mode: ModeLike,
    wrap_negative: bool,
    fill: bytes | None,
    out_sharding: OutSharding,
) -> ArrayFunction:
    wraps = mode == "wrap"  # JAX has no such mode, so the indices are brought into range first.
    options: Any = {"mode": None if wraps else mode, "wrap_negative_indices": wrap_negative}

    def with_jax(x: jax.Array, arrays: list[index_syntax.Filler], *values: jax.Array) -> jax.Array:
        index = index_syntax.join(pattern, arrays, x.shape, wraps)
        if method != "get":
            return getattr(x.at[index], method)(*values, **options)
        # Slices alone need no gather.
        return _compat.indexing.get_by_gather(x, index, **options) if arrays else x[index]

    return jax.jit(
        with_out_sharding(translated(with_jax, fill), out_sharding), inline=_compat.tracing.INLINE
    )
