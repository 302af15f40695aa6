"""The one rule for what XLA runs on a CPU, whether our functions or `enable()` ask.

XLA compiles a small loop as one kernel unless it holds a custom call, so a small call can slow the
loop around it fifty times. XLA's scatter is sequential, and so can have our bits.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import ShapedArray

from jaxext._core.ops import Op

MOST_UPDATES_IN_ONE_RUN = 63  # A run holds 64 terms, and the bin's own value is the first.
# Up to so many, XLA's plain loop, which it fuses with its neighbours, beats a call.
FEW_VALUES = 1 << 15
_CACHED_BYTES = 16 << 20
_COST_OF_BITS = 32  # Combining floats by their bits takes this many times as long.


class Work(NamedTuple):
    """What an operation does. One that only reads counts as a SET."""

    op: Op
    dtype: np.dtype
    terms: int  # The most that one bin may get.
    values: int  # That it moves.
    fuses: bool = False  # Whether XLA is faster at any size, as it skips storing something.
    is_slice: bool = False  # Whether it reads or sets one block, which XLA does on any platform.

    def as_read(self, table: ShapedArray, indices: int, are_computed: bool) -> "Work":
        """For single values from a table in the cache, storing the indices takes as long."""
        is_narrow = self.values == indices and self.dtype.itemsize <= 8
        is_near = isinstance(table.size, int) and table.size * self.dtype.itemsize <= _CACHED_BYTES
        return self._replace(fuses=are_computed and is_narrow and is_near)

    def objection(self, keeps_subnormals: bool) -> str:
        """Why XLA should not run it, if so."""
        if any(map(jax.export.is_symbolic_dim, (self.terms, self.values))):
            return "a size is symbolic"
        is_inexact = jnp.issubdtype(self.dtype, jnp.inexact)
        if is_inexact and self.op in (Op.ADD, Op.MULTIPLY):
            # It rounds narrow types after each term, and contracts the steps of a complex product.
            is_narrow = self.dtype.itemsize < 4
            is_inexpressible = self.op == Op.MULTIPLY and self.dtype.kind == "c"
            is_inexpressible |= keeps_subnormals and (is_narrow or self.op == Op.MULTIPLY)
            if is_inexpressible or self.terms > (1 if is_narrow else MOST_UPDATES_IN_ONE_RUN):
                return "its bits could differ"
        cost = _COST_OF_BITS if keeps_subnormals and is_inexact and self.op != Op.SET else 1
        return "" if self.fuses or self.values * cost <= FEW_VALUES else "it is large"
