"""Rules for `checkify`: indices out of range, and NaNs."""

import warnings
from typing import Any

import jax

from jaxext import _compat
from jaxext._core.definition import Definition, OutOfBounds


def register(definition: Definition) -> None:
    def out_of_bounds(*arrays: jax.Array, **params: Any) -> list[OutOfBounds]:
        return definition.out_of_bounds(definition.unpack(arrays, params))

    try:
        _compat.checkify.set_rule(definition.primitive, out_of_bounds, definition.computes)
    except ImportError as error:  # Nothing else depends on it.
        warnings.warn(str(error), stacklevel=1)
