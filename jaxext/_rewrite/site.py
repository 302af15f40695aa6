"""What a rule is shown: one of JAX's operations, just before it is lowered."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

import jax
import numpy as np
from jax import lax
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.extend.mlir import ir

from jaxext import _compat
from jaxext._arguments.indices import clamped_to_int32
from jaxext._lookup.slices import SCATTER_SLICES
from jaxext._lowering.values import Context, Typed, apply, apply_by, pieces_of
from jaxext._native import backends
from jaxext._translate.equation import Equation
from jaxext._translate.form import columns_of
from jaxext._types import Params

Results: TypeAlias = Sequence[ir.Value]


@dataclasses.dataclass(eq=False)
class Site:
    primitive: Primitive
    platform: str
    gathers: str | None  # As given to `enable`, or None while it is off.
    jax_rule: Callable[..., Results]
    ctx: Context
    values: Sequence[ir.Value]
    params: Params
    winner: str = ""  # The name of its rule, once it has been lowered.

    @functools.cached_property
    def equation(self) -> Equation:
        """For a gather or a scatter."""
        return Equation(self.primitive, self.ctx.avals_in, self.ctx.avals_out[0], self.params)

    @property
    def inputs(self) -> list[Typed]:
        return list(map(Typed, self.values, self.ctx.avals_in))

    @property
    def has_kernels(self) -> bool:
        return self.platform in ("cpu", "cuda")

    @property
    def is_on_one_cpu(self) -> bool:
        is_cpu = self.platform == backends.backend_for(self.platform) == "cpu"
        return is_cpu and not _compat.lowering.spans_devices(self.ctx)

    def with_safe_indices(self) -> "Site":
        """XLA misreads unsigned ones (xla#48718), and JAX truncates those of a filling gather."""
        operand, indices, *updates = self.inputs
        fills = not updates and self.params["mode"] == lax.GatherScatterMode.FILL_OR_DROP
        if indices.aval.dtype == np.int32 or (indices.aval.dtype == np.int64 and not fills):
            return self

        def fitted(x: jax.Array) -> jax.Array:
            return clamped_to_int32(x, operand.shape)

        aval = indices.aval.update(
            dtype=jax.eval_shape(fitted, indices.aval).dtype, weak_type=False
        )
        indices = Typed(apply(self.ctx.replace(avals_out=[aval]), fitted, [indices]), aval)
        values, avals = zip(operand, indices, *updates, strict=True)
        return dataclasses.replace(self, ctx=self.ctx.replace(avals_in=avals), values=values)

    def with_unique_indices(self) -> "Site":
        """XLA joins scatters whose results are added, unless so marked. On a GPU they then race."""
        return dataclasses.replace(self, params=self.params | {"unique_indices": True})

    def by_kernels(self, call: str = "") -> Results:
        if not call and self.is_on_one_cpu and self.equation.prefers_slices():
            call = SCATTER_SLICES
        compute = functools.partial(self.equation.compute, platform=self.platform, call=call)
        return [self.apply(compute)]

    def apply(
        self, function: Callable[..., jax.Array], result: ShapedArray | None = None
    ) -> ir.Value:
        """Emits `function(operand, columns, *updates)`, for a gather or a scatter.

        The columns are taken from before JAX stacked them, as XLA would store the stack.
        """
        operand, indices, *updates = self.inputs
        pieces = pieces_of(indices)

        def with_columns(operand: jax.Array, *rest: jax.Array) -> jax.Array:
            stacks, updates = rest[: len(pieces)], rest[len(pieces) :]
            columns = [column for stack in stacks for column in columns_of(stack)]
            return function(operand, columns, *updates)

        ctx = self.ctx.replace(avals_out=[result]) if result else self.ctx
        return apply_by("jaxext", ctx, with_columns, [operand, *pieces, *updates])

    def spell_out(self, function: Callable[..., jax.Array]) -> Results:
        """Emits `function(equation, *inputs)`, all of which XLA is to run."""
        return [apply_by("XLA", self.ctx, functools.partial(function, self.equation), self.inputs)]

    def by_xla(self, *values: ir.Value) -> Results:
        """Lowers it as JAX would, with other operands if they are given."""
        return self.jax_rule(self.ctx, *(values or self.values), **self.params)


def lowered_sites(ctx: Context) -> dict[ir.Value, Site]:
    """The gathers and scatters of this module so far, by their results."""
    return _compat.lowering.memory_of_module(ctx, "sites")
