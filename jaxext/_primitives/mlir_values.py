"""The values that a lowering rule is given, and what can be told about where they come from."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from jax.core import ShapedArray
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo

from jaxext import _compat

CONSTRAINT = "sdy.sharding_constraint"
SHAPING = [
    f"stablehlo.{name}"
    for name in ("broadcast_in_dim", "dynamic_broadcast_in_dim", "convert", "reshape", "transpose")
]


class Typed(NamedTuple):
    """An MLIR value with JAX's type for it."""

    value: Any
    aval: ShapedArray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.aval.shape

    @property
    def ndim(self) -> int:
        return self.aval.ndim


def barrier(values: Sequence[Any]) -> list[Any]:
    """The same values, behind one instruction across which XLA moves and fuses nothing."""
    return list(stablehlo.OptimizationBarrierOp(list(values)).results)


def origin(value: Any, through: Sequence[str]) -> Any:
    """Follows a value back through operations with these names."""
    while isinstance(value, ir.OpResult) and value.owner.name in through:
        value = value.owner.operands[0]
    return value


def shape_of(value: Any) -> tuple[int, ...]:
    return tuple(ir.RankedTensorType(value.type).shape)


def made_by(value: Any, name: str) -> Any:
    """The operation that made a value, if it is StableHLO's with this name."""
    is_it = isinstance(value, ir.OpResult) and value.owner.name == f"stablehlo.{name}"
    return value.owner if is_it else None


def constant_behind(value: Any, through: Sequence[str] = SHAPING) -> str:
    """The text of the constant from which a value is shaped, if any. A large one is elided."""
    op = made_by(origin(value, through), "constant")
    if op is None:
        return ""
    # The bindings cannot read a complex constant, but they can print it.
    return op.get_asm(large_elements_limit=1, use_local_scope=True, assume_verified=True).partition(
        " = "
    )[2]


def is_all_zeros(ctx: Any, value: Any) -> bool:
    """Whether a value is a constant +0, with no sharding that would be lost along with it."""
    spans_devices = _compat.lowering.spans_devices(ctx)
    return is_zero_constant(value, SHAPING if spans_devices else [CONSTRAINT, *SHAPING])


def is_zero_constant(value: Any, through: Sequence[str] = SHAPING) -> bool:
    text = constant_behind(value, through)
    zero = "0.000000e+00"
    return any(f"dense<{each}>" in text for each in ("0", zero, f"({zero},{zero})"))


def is_argument(ctx: Any, value: Any) -> bool:
    """Whether a value is an argument of the whole program."""
    if not _compat.lowering.is_whole_program(ctx) or not isinstance(value, ir.BlockArgument):
        return False
    attributes = value.owner.owner.attributes
    return "sym_name" in attributes and attributes["sym_name"].value == "main"


def is_undonated_argument(ctx: Any, value: Any) -> bool:
    """Whether it is one that XLA may not overwrite."""
    if not is_argument(ctx, value):
        return False
    attributes = value.owner.owner.attributes
    marks = attributes["arg_attrs"][value.arg_number] if "arg_attrs" in attributes else ()
    return "tf.aliasing_output" not in marks and "jax.buffer_donor" not in marks
