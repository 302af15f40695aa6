"""Axes and numbers of segments, as users write them."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import numpy as np

from jaxext._arguments.arrays import as_axis, as_size
from jaxext._arguments.indices import check_integers, parse_indices
from jaxext._lookup.plans import IndicesLike, Plan


def count_segments(segment_ids: IndicesLike, num_segments: int | None) -> int:
    if num_segments is None and isinstance(segment_ids, Plan):
        return segment_ids.n
    if num_segments is None:
        segment_ids = parse_indices(segment_ids, name="segment_ids")
        check_integers(segment_ids, "segment_ids")
        if segment_ids.size == 0:
            raise ValueError("segment_ids is empty, so num_segments must be given")
        is_traced = isinstance(segment_ids, jax.core.Tracer)
        num_segments = segment_ids.max() if is_traced else int(np.asarray(segment_ids).max()) + 1
    return as_size(num_segments, "num_segments")


Axes: TypeAlias = int | Sequence[int] | None


def as_axes(axis: Axes, rank: int) -> tuple[int, ...]:
    given: Any = range(rank) if axis is None else axis if np.ndim(axis) else [axis]
    axes = tuple(sorted(as_axis(each, rank) for each in given))
    if len(set(axes)) < len(axes):
        raise ValueError(f"axis names an axis twice: {axis}")
    return axes
