"""The values that a lowering rule is given, and what can be told about where they come from."""

import contextvars
import io
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import ShapedArray
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

from jaxext import _compat

Context: TypeAlias = mlir.LoweringRuleContext

CONSTRAINT = "sdy.sharding_constraint"
SHAPING = [
    f"stablehlo.{name}"
    for name in ("broadcast_in_dim", "dynamic_broadcast_in_dim", "convert", "reshape", "transpose")
]
_DTYPES = [
    *map(np.dtype, "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split()),
    np.dtype(jnp.bfloat16),
]


class Typed(NamedTuple):
    """An MLIR value with JAX's type for it."""

    value: ir.Value
    aval: ShapedArray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.aval.shape

    @property
    def ndim(self) -> int:
        return self.aval.ndim


def apply(ctx: Context, function: Callable[..., jax.Array], inputs: Sequence[Typed]) -> ir.Value:
    """Emits a function that is written in JAX, and whose result has the type that `ctx` gives."""
    values, avals = zip(*inputs, strict=True)
    return mlir.lower_fun(function, multiple_results=False)(ctx.replace(avals_in=avals), *values)[0]


# Who is to run the gathers and scatters that are being emitted, if a rule has already said.
decided_runner = contextvars.ContextVar("decided_runner", default="")


def apply_by(
    runner: str, ctx: Context, function: Callable[..., jax.Array], inputs: Sequence[Typed]
) -> ir.Value:
    """`apply`, with all of its gathers and scatters run by "XLA", or all by "jaxext"."""
    token = decided_runner.set(runner)
    try:
        return apply(ctx, function, inputs)
    finally:
        decided_runner.reset(token)


def barrier(values: Sequence[ir.Value]) -> list[ir.Value]:
    """The same values, behind one instruction across which XLA moves and fuses nothing."""
    return list(stablehlo.OptimizationBarrierOp(list(values)).results)


def origin(value: ir.Value, through: Sequence[str]) -> ir.Value:
    """Follows a value back through operations with these names."""
    while isinstance(value, ir.OpResult) and value.owner.name in through:
        value = value.owner.operands[0]
    return value


def shape_of(value: ir.Value) -> tuple[int, ...]:
    return tuple(ir.RankedTensorType(value.type).shape)


def made_by(value: ir.Value, name: str) -> ir.Operation | None:
    """The operation that made a value, if it is StableHLO's with this name."""
    is_it = isinstance(value, ir.OpResult) and value.owner.name == f"stablehlo.{name}"
    return value.owner if is_it else None


def pieces_of(x: Typed) -> list[Typed]:
    """The arrays that were joined along the last axis to make `x`, or else `x` alone."""
    join = made_by(x.value, "concatenate")
    if join is None or join.attributes["dimension"].value != x.ndim - 1:
        return [x]
    shapes = [(*x.shape[:-1], shape_of(piece)[-1]) for piece in join.operands]
    return [
        Typed(piece, x.aval.update(shape=s)) for piece, s in zip(join.operands, shapes, strict=True)
    ]


def is_constant(value: ir.Value) -> bool:
    return made_by(origin(value, SHAPING), "constant") is not None


def is_complex(value: ir.Value) -> bool:
    return isinstance(value.type.element_type, ir.ComplexType)


def number_in(value: ir.Value, through: Sequence[str] = SHAPING) -> float | None:
    """The real number that fills a value, if that is shaped from a constant which holds only it."""
    value = origin(value, [name for name in through if name != "stablehlo.convert"])
    if op := made_by(value, "convert"):
        number = number_in(op.operands[0], through)
        return None if number is None else _converted(number, value.type.element_type)
    if (op := made_by(value, "constant")) is None:
        return None
    if is_complex(value):
        return 0.0 if _is_complex_zero(op) else None
    elements = op.attributes["value"]
    is_one_number = isinstance(elements, ir.DenseElementsAttr) and elements.is_splat
    return elements.get_splat_value().value if is_one_number else None


def _converted(number: float, to: ir.Type) -> float | None:
    """None if the conversion changes it, other than by rounding a float to a normal one."""
    dtype = next((each for each in _DTYPES if mlir.dtype_to_ir_type(each) == to), None)
    if dtype is None:
        return None
    with np.errstate(all="ignore"):
        found = np.asarray(number).astype(dtype).item().real
    is_rounded = jnp.issubdtype(dtype, jnp.inexact) and abs(found) >= jnp.finfo(dtype).tiny
    return found if is_rounded or found == number else None


def _is_complex_zero(constant: ir.Operation) -> bool:
    """The bindings can make a complex constant but not read one, so this compares it with zero."""

    def stored(op: ir.Operation) -> bytes:
        op.location = ir.Location.unknown()
        op.write_bytecode(file := io.BytesIO())
        return file.getvalue()

    given, zero = constant.clone(ip=False), constant.clone(ip=False)
    kind = constant.result.type
    element = np.zeros(1, f"c{kind.element_type.element_type.width // 4}")
    zero.attributes["value"] = ir.DenseElementsAttr.get(element, type=kind)
    return stored(given) == stored(zero)


def is_all_zeros(ctx: Context, value: ir.Value) -> bool:
    """Whether a value is a constant +0, with no sharding that would be lost along with it."""
    spans_devices = _compat.lowering.spans_devices(ctx)
    number = number_in(value, SHAPING if spans_devices else [CONSTRAINT, *SHAPING])
    return number == 0 and not np.signbit(number)


def _is_whole_program(ctx: Context, block: ir.Block) -> bool:
    attributes = block.owner.attributes
    is_main = "sym_name" in attributes and attributes["sym_name"].value == "main"
    return is_main and _compat.lowering.is_whole_program(ctx)


def runs_once(ctx: Context) -> bool:
    """Whether what is emitted now is surely in no loop."""
    return _is_whole_program(ctx, ir.InsertionPoint.current.block)


def may_be_in_a_loop() -> bool:
    """Whether what is emitted now lies in a loop, or in a function that one could call."""
    op = ir.InsertionPoint.current.block.owner.operation
    while op.name not in ("func.func", "stablehlo.while"):
        op = op.parent
    return op.name != "func.func" or op.attributes["sym_name"].value != "main"


def is_computed(value: ir.Value) -> bool:
    """Whether XLA works it out just before, and so could fuse that with what reads it."""
    value = origin(value, [name for name in SHAPING if name != "stablehlo.transpose"])
    opaque = "stablehlo.constant", "stablehlo.custom_call", "stablehlo.while", "stablehlo.sort"
    return isinstance(value, ir.OpResult) and value.owner.name not in opaque


def is_argument(ctx: Context, value: ir.Value) -> bool:
    """Whether a value is an argument of the whole program."""
    return isinstance(value, ir.BlockArgument) and _is_whole_program(ctx, value.owner)


def is_undonated_argument(ctx: Context, value: ir.Value) -> bool:
    """Whether it is an argument that XLA may not overwrite."""
    if not is_argument(ctx, value):
        return False
    attributes = value.owner.owner.attributes
    marks = attributes["arg_attrs"][value.arg_number] if "arg_attrs" in attributes else ()
    return "tf.aliasing_output" not in marks and "jax.buffer_donor" not in marks
