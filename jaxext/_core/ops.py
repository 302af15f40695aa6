"""The ways in which two values combine."""

import enum

import jax
import numpy as np
from jax import lax


class Op(enum.IntEnum):
    """As in jaxext/types.h."""

    ADD = 0
    SET = 1
    MIN = 2
    MAX = 3
    MULTIPLY = 4

    def in_jax(self, held: jax.Array, term: jax.Array) -> jax.Array:
        functions = {Op.ADD: lax.add, Op.MIN: lax.min, Op.MAX: lax.max, Op.MULTIPLY: lax.mul}
        return term if self == Op.SET else functions[self](held, term)


def check_combinable(op: Op, values: jax.Array) -> None:
    logical = {Op.ADD: "max for `or`", Op.MULTIPLY: "min for `and`"}
    if values.dtype == np.bool_ and op in logical:
        raise TypeError(
            f"cannot {op.name.lower()} values of dtype bool. "
            f"Cast them to count, or use {logical[op]}."
        )
