"""Rules for `checkify`."""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax._src import checkify
from jax._src.checkify import OOBError, assert_func, check_nans, error_checks, get_traceback
from jax.extend.core import Primitive

# From 0.11.2 on, every rule and helper takes a context first.
_CONTEXTS = int(hasattr(checkify, "CheckifyContext"))


class _OutOfBoundsAt(OOBError):
    """For indices into several axes, which the primitives no longer know one by one."""

    def __str__(self) -> str:
        return (
            f"out-of-bounds indexing for array of shape {self.operand_shape}: index or window "
            f"number {self._payload[0]}, in row-major order, is not within it. "
        )


def set_rule(
    primitive: Primitive, out_of_bounds: Callable[..., Sequence[Any]], computes: bool
) -> None:
    """`out_of_bounds` takes the primitive's arguments. If it `computes`, a NaN is reported too."""

    def rule(*arguments: Any, **params: Any) -> tuple[Any, Any]:
        context, (error, enabled, *arrays) = arguments[:_CONTEXTS], arguments[_CONTEXTS:]
        result = primitive.bind(*arrays, **params)
        for mask, shape, axis, indices in (
            out_of_bounds(*arrays, **params) if OOBError in enabled else ()
        ):
            if mask.size == 0:
                continue
            first = jnp.argmax(mask.ravel())
            numbers = (
                [first, 0, 0] if axis is None else [jnp.ravel(indices)[first], axis, shape[axis]]
            )
            kind = _OutOfBoundsAt if axis is None else OOBError
            found = kind(get_traceback(), primitive.name, shape, jnp.array(numbers, np.int32))
            error = assert_func(*context, error, mask.any(), found)
        if computes:
            error = check_nans(primitive, *context, error, enabled, result)
        return error, result

    error_checks[primitive] = rule
