"""Splits what stands between brackets into a hashable pattern and the arrays that fill it.

Integers count as arrays, so that a loop over them compiles once. Masks become their positions.
"""

import operator
from collections.abc import Sequence
from types import EllipsisType
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from jaxext._arguments.indices import (
    check_integers,
    clamped_to_int32,
    fit_indices,
    parse_indices,
    read_indices,
    wrapped,
)
from jaxext._lookup.plans import Plan
from jaxext._types import Array

_ARRAY = "array"
_ARRAY_LIKE = (int, float, complex, Sequence, jax.Array)


class _Slice(NamedTuple):
    """Python 3.11 cannot hash a slice."""

    start: int | None
    stop: int | None
    step: int | None


class _Block(NamedTuple):
    """A slice of adjacent elements, whose start counts as an array."""

    size: int


_WHOLE = _Slice(None, None, None)

Part: TypeAlias = _Slice | _Block | str | bool | EllipsisType | None  # Of a pattern.
Filler: TypeAlias = Array | Plan  # Or a `jax.ds`.


def _bound(value: int | None) -> int | None:
    if value is None or jax.export.is_symbolic_dim(value):
        return value
    if isinstance(value, jax.core.Tracer):
        raise IndexError(
            "a slice's bounds must be known while tracing. For traced bounds, use jaxext.prefix "
            "or jaxext.window."
        )
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"a slice's bounds must be integers, but got {value!r}") from None


def _is_mask(entry: object) -> bool:
    return getattr(entry, "dtype", None) == np.bool_


def _axes_taken(entry: Any) -> int:
    return 0 if entry is None or entry is ... else entry.ndim if _is_mask(entry) else 1


def _as_entry(entry: Any) -> Any:
    if isinstance(entry, slice):
        return _Slice(_bound(entry.start), _bound(entry.stop), _bound(entry.step))
    if entry is None or entry is ... or isinstance(entry, Plan | jax.ds(0, 1).__class__):
        return entry
    is_array = isinstance(entry, _ARRAY_LIKE) or hasattr(entry, "__array__")
    if not is_array and not jax.export.is_symbolic_dim(entry):
        raise IndexError(
            "an index must be an integer, a slice, `...`, None, or an array or list of integers "
            f"or booleans, but got {entry!r}"
        )
    entry = read_indices(entry, "index")
    if _is_mask(entry) and isinstance(entry, jax.core.Tracer):
        raise jax.errors.NonConcreteBooleanIndexError(jax.typeof(entry))
    return entry


def split(
    index: object, shape: tuple[int, ...], is_eager: bool
) -> tuple[tuple[Part, ...], list[Filler]]:
    """If it `is_eager`, slices of one size share a pattern, and so a compiled program."""
    entries = [_as_entry(entry) for entry in (index if isinstance(index, tuple) else (index,))]
    spare = len(shape) - sum(map(_axes_taken, entries))
    if spare < 0:
        raise IndexError(f"too many indices: {len(shape) - spare} for an array of shape {shape}")
    if sum(entry is ... for entry in entries) > 1:
        raise IndexError("an index can have only one ellipsis (`...`)")
    pattern: list[Part] = []
    arrays: list[Filler] = []
    axis = 0
    for entry in entries:
        taken = spare if entry is ... else _axes_taken(entry)
        block = range(shape[axis])[slice(*entry)] if is_eager and type(entry) is _Slice else None
        if block and block.step == 1 and len(block) < shape[axis] < 2**31:
            pattern.append(_Block(len(block)))
            arrays.append(np.int32(block.start))
        elif entry is None or entry is ... or isinstance(entry, _Slice):
            pattern.append(entry)
        elif not _is_mask(entry):
            if isinstance(entry, Plan):
                entry.check_size(shape[axis])
            elif hasattr(entry, "dtype"):
                entry = fit_indices(entry, shape[axis], "index")
                check_integers(entry, "index")
            pattern.append(_ARRAY)
            arrays.append(entry)
        elif entry.ndim == 0:
            pattern.append(bool(entry))
        else:
            masked = shape[axis : axis + taken]
            if any(
                size not in (0, wanted) for size, wanted in zip(entry.shape, masked, strict=True)
            ):
                raise IndexError(
                    f"a boolean mask of shape {entry.shape} does not fit axes {masked}"
                )
            pattern += [_ARRAY] * taken
            arrays += [parse_indices(positions) for positions in np.nonzero(np.asarray(entry))]
        axis += taken
    return tuple(pattern), arrays


def join(
    pattern: Sequence[Part], arrays: Sequence[Filler], shape: tuple[int, ...], wraps: bool
) -> tuple[object, ...]:
    """An index for JAX again. If it `wraps`, each array is taken modulo its axis's size."""
    remaining = iter(arrays)
    takes_axis = [part is _ARRAY or isinstance(part, _Slice | _Block) for part in pattern]

    def entry(place: int, part: Part) -> object:
        if isinstance(part, _Block):
            return jax.ds(next(remaining), part.size)
        if part is not _ARRAY:
            return slice(*part) if isinstance(part, _Slice) else part
        array = next(remaining)
        array = array.indices if isinstance(array, Plan) else array
        if not hasattr(array, "dtype"):
            if wraps:
                raise ValueError("mode 'wrap' cannot apply to jax.ds. Use start + arange(size).")
            return array
        if wraps:
            axis = -sum(takes_axis[place:]) if ... in pattern[:place] else sum(takes_axis[:place])
            array = wrapped(array, shape[axis])
        return clamped_to_int32(jnp.asarray(array), shape)

    return tuple(entry(place, part) for place, part in enumerate(pattern))


def single_axis(pattern: Sequence[Part], arrays: Sequence[Filler], rank: int) -> int | None:
    """The axis of the only array, if the index takes all of every other axis."""
    if len(arrays) != 1 or not (isinstance(arrays[0], Plan) or hasattr(arrays[0], "dtype")):
        return None
    if not all(part is _ARRAY or part is ... or part == _WHOLE for part in pattern):
        return None
    place = pattern.index(_ARRAY)
    return rank - len(pattern) + place if ... in pattern[:place] else place
