"""How an index names a bin, which is one of the `n` places along an indexed axis."""

import enum
from types import ModuleType
from typing import NamedTuple, TypeVar

import jax
import numpy as np
from jax import lax

AnyIndices = TypeVar("AnyIndices", jax.Array, np.ndarray)


class OutOfRange(enum.IntEnum):
    """As in jaxext/types.h."""

    DROP = 0
    CLIP = 1
    MODULO = 2


def without_series(indices: AnyIndices) -> AnyIndices:
    """The same integers, made safe for `jet`.

    `jet` gives the integer arguments of a `jit` a Taylor series, and then fails on arithmetic with
    them. It drops the series at a bit cast, which XLA removes.
    """
    is_traced = isinstance(indices, jax.core.Tracer) and indices.dtype.kind in "iu"
    return lax.bitcast_convert_type(indices, indices.dtype) if is_traced else indices


class IndexRule(NamedTuple):
    """How an index names a bin."""

    wrap_negative: bool
    out_of_range: OutOfRange

    def bins(self, indices: AnyIndices, n: int, xp: ModuleType) -> AnyIndices:
        """The bin of each index, or n if it is dropped. `xp` is numpy or jax.numpy."""
        indices = without_series(indices)
        if n == 0:
            return xp.zeros_like(indices)
        if self.out_of_range == OutOfRange.MODULO:
            return indices % n
        if self.wrap_negative and np.issubdtype(indices.dtype, np.signedinteger):
            indices = xp.where(indices < 0, indices + n, indices)
        if self.out_of_range == OutOfRange.CLIP:
            return xp.clip(indices, 0, n - 1)
        return xp.where(indices < 0, n, xp.minimum(indices, n))

    def __repr__(self) -> str:
        return "wrap+" * self.wrap_negative + self.out_of_range.name.lower()


class Mode(NamedTuple):
    """The rules of a gather and of a scatter. They transpose into each other, and may differ."""

    read: IndexRule
    write: IndexRule

    @classmethod
    def of(cls, wrap_negative: bool, out_of_range: OutOfRange) -> "Mode":
        return cls(IndexRule(wrap_negative, out_of_range), IndexRule(wrap_negative, out_of_range))


DROP = Mode.of(False, OutOfRange.DROP)
WRAP_THEN_DROP = Mode.of(True, OutOfRange.DROP)
