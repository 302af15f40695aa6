"""Rules for `checkify`: indices out of range, and NaNs."""

import warnings
from typing import Any

import jax

from jaxext import _compat
from jaxext._core.definition import Definition, Stray


def register(definition: Definition) -> None:
    def strays(*arrays: jax.Array, **params: Any) -> list[Stray]:
        return definition.strays(definition.unpack(arrays, params))

    try:
        _compat.checkify.set_rule(definition.primitive, strays, definition.computes)
    except ImportError as error:  # Nothing else depends on it.
        warnings.warn(str(error), stacklevel=1)
