"""Computes one of JAX's gathers or scatters with our primitives."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.core import ShapedArray
from jax.extend.core import JaxprEqn, Primitive
from jax.typing import ArrayLike

from jaxext import _compat
from jaxext._arguments.arrays import fill_bytes, with_out_sharding
from jaxext._core.index_rules import Mode
from jaxext._core.ops import Op
from jaxext._core.reduced import is_marked
from jaxext._core.shapes import may_exceed
from jaxext._lookup.modes import at_mode
from jaxext._lookup.primitives import gather
from jaxext._lookup.scatter import scatter
from jaxext._lookup.slices import MOST_AXES, update_slices
from jaxext._translate.form import Columns, Form
from jaxext._types import Params
from jaxext._window.primitives import add_patches, patches

_OPS = {
    lax.scatter_p: Op.SET,
    lax.scatter_add_p: Op.ADD,
    lax.scatter_sub_p: Op.ADD,
    lax.scatter_mul_p: Op.MULTIPLY,
    lax.scatter_min_p: Op.MIN,
    lax.scatter_max_p: Op.MAX,
}
GATHERS_AND_SCATTERS = (lax.gather_p, *_OPS)
# A CPU adds windows of fewer cells up to four times as fast with an index for each cell.
_SMALL_WINDOW = 16
# A call finds the bins of slices on one thread. For more, it pays that XLA shares out the work.
_MOST_SLICES, _MOST_BINS = 1 << 15, 1 << 18
_MOST_TRANSPOSED = 8  # Of the operand's values, for each that is moved.


class Equation:
    """One use of a primitive in GATHERS_AND_SCATTERS, with abstract inputs and output."""

    def __init__(
        self,
        primitive: Primitive,
        inputs: Sequence[ShapedArray],
        output: ShapedArray,
        params: Params,
    ) -> None:
        self.primitive, self.inputs, self.output, self.params = primitive, inputs, output, params
        self.is_gather = primitive is lax.gather_p
        self.op = _OPS.get(primitive)
        self.operand, self.indices = inputs[:2]
        self.values = output if self.is_gather else inputs[2]
        self.form = Form.of(self.operand, self.indices, self.values, params)

    @classmethod
    def in_jaxpr(cls, equation: JaxprEqn) -> "Equation":
        inputs = [atom.aval for atom in equation.invars]
        return cls(equation.primitive, inputs, equation.outvars[0].aval, equation.params)

    @property
    def title(self) -> str:
        """What `explain` calls it."""
        if self.primitive is lax.scatter_p:
            return "scatter-apply" if self.params["update_jaxpr"] else "scatter-set"
        return self.primitive.name.replace("_", "-")

    def obstacle(self) -> str:
        """Why the kernels cannot express it, or nothing if they can."""
        if self.title == "scatter-apply":
            return "it applies a function of its own"
        if jnp.issubdtype(self.output.dtype, jax.dtypes.extended):
            return f"there is no kernel for {self.output.dtype}"
        if self.params["mode"] == lax.GatherScatterMode.ONE_HOT:
            return "mode 'one_hot' is a matrix product"
        if any(map(is_marked, [self.output, *self.inputs])):
            return "its sharding is reduced or unreduced"
        if not self.form.fits_int32() and not jax.config.jax_enable_x64:
            return "its indices span 2**31 elements or more, which needs jax_enable_x64"
        return ""

    def rules(self, is_final: bool) -> Mode:
        """If it `is_final`, it will not be transposed, and so has no use for a second rule."""
        both = at_mode(self.params["mode"], wrap_negative=False)
        return Mode(*[both.read if self.is_gather else both.write] * 2) if is_final else both

    def compute(
        self,
        operand: ArrayLike,
        columns: Columns,
        *updates: ArrayLike,
        fill: bytes | None = None,
        platform: str = "",
        call: str = "",
    ) -> jax.Array:
        """There must be no obstacle. `fill` overrides a gather's own.

        `platform` is known only while lowering. So is `call`, one of those in `_lookup/slices.py`.
        """
        form, numbered = self._cheapest_form()
        output, rules = self.output, self.rules(is_final=bool(platform))
        takes_windows = not (numbered or call) and self._takes_windows(platform)

        def with_numbers(columns: Columns) -> Columns:
            shape, dtype = self.indices.shape[:-1], self.indices.dtype
            dtype = dtype if dtype.itemsize >= 4 else np.int32
            return [*columns, *(lax.broadcasted_iota(dtype, shape, axis) for axis in numbered)]

        def read(operand: jax.Array, columns: Columns) -> jax.Array:
            element = fill or fill_bytes(self.params["fill_value"], operand.dtype)
            operand = operand.transpose(form.operand_order)
            if takes_windows:
                values = patches(
                    operand, form.windows(columns, rules.read, rules.write), form.size, element
                )
                values = values.squeeze(form.collapsed_in_patches())
            else:
                values = gather(operand, form.lookup(with_numbers(columns), rules), element)
            return values.transpose(inverse(form.value_order()))

        def write(operand: jax.Array, columns: Columns, updates: jax.Array) -> jax.Array:
            updates = updates.transpose(form.value_order())
            updates = lax.neg(updates) if self.primitive is lax.scatter_sub_p else updates
            op, operand = _OPS[self.primitive], operand.transpose(form.operand_order)
            if takes_windows or call:
                updates = lax.expand_dims(updates, form.collapsed_in_patches())
            if takes_windows:
                windows = form.windows(columns, rules.write, rules.read)
                result = add_patches(op, operand, updates, windows)
            elif call:
                starts = form.starts_in_span(with_numbers(columns), rules.write)
                result = update_slices(call, op, operand, updates, starts, form.indexing(rules))
            else:
                result = scatter(op, operand, updates, form.lookup(with_numbers(columns), rules))
            return result.transpose(inverse(form.operand_order))

        sharding = output.sharding if output.sharding.mesh.explicit_axes else None
        function = with_out_sharding(read if self.is_gather else write, sharding)
        result = function(jnp.asarray(operand), columns, *map(jnp.asarray, updates))
        return _compat.promotion.convert(result, output.dtype, output.weak_type)

    def suits_slices(self) -> bool:
        """Whether the calls of `_lookup/slices.py` can run it."""
        form, _ = self._cheapest_form()
        sizes = self.values.size, self.operand.size
        if self.is_gather or not all(isinstance(size, int) and size > 0 for size in sizes):
            return False
        is_indexed = any(axis in form.index_map for axis in form.span)
        fits = len(form.span) <= MOST_AXES and form.n < 2**31
        return is_indexed and fits and self.output.dtype.itemsize > 1

    def prefers_slices(self) -> bool:
        """Whether bins are to be found, and so few that one thread does it best."""
        form, numbered = self._cheapest_form()
        if not self.suits_slices() or form.starts_are_bins:
            return False
        slices = math.prod(self.indices.shape[:-1])
        is_few = slices <= _MOST_SLICES and slices * math.prod(form.size) <= _MOST_BINS
        return is_few and bool(numbered or not self._takes_windows("cpu"))

    def _cheapest_form(self) -> tuple[Form, list[int]]:
        form, numbered = self.form.with_late_batches_indexed()
        is_sparse = may_exceed(self.operand.size, _MOST_TRANSPOSED * self.values.size)
        return (form, numbered) if is_sparse and form.fits_int32() else (self.form, [])

    def _takes_windows(self, platform: str) -> bool:
        values, cells = self.values.size, self.operand.size
        if not self.form.suits_windows():
            return False
        if any(map(jax.export.is_symbolic_dim, (values, cells))):
            return True
        if self.form.is_one_slice and not platform:
            return True
        if platform == "cpu" and not self.is_gather and math.prod(self.form.size) < _SMALL_WINDOW:
            return False
        # On a GPU, adding windows takes a thread for each cell of every tile that they touch.
        return 64 * values >= cells


def inverse(order: Sequence[int]) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]
