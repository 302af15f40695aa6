"""What each lowering rule decided. `explain` asks for these records, and reads them back.

They are kept on the MLIR operations, because JAX copies those and drops the unused ones.
"""

import contextlib
import contextvars
import json
from collections.abc import Iterator
from typing import NamedTuple

from jax.extend.mlir import ir

from jaxext._lowering.values import Context

NO_KERNELS = "there are no kernels for this platform"
_ATTRIBUTE = "jaxext.record"

wanted = contextvars.ContextVar("wanted", default=False)


class Record(NamedTuple):
    operation: str  # Such as "gather" or "scatter-add".
    result: str  # Its dtype and shape.
    runner: str  # "jaxext" or "XLA"
    reason: str


@contextlib.contextmanager
def recording(ctx: Context, operation: str, runner: str, reason: str = "") -> Iterator[None]:
    """Gives all that is emitted in this block one record, in place of any that its parts leave."""
    if not wanted.get():
        yield
        return
    operations = ir.InsertionPoint.current.block.operations
    earlier = len(operations)
    yield
    aval, emitted = ctx.avals_out[0], list(operations)[earlier:]
    record = Record(operation, f"{aval.dtype}[{','.join(map(str, aval.shape))}]", runner, reason)
    for op in emitted:
        op.attributes[_ATTRIBUTE] = ir.StringAttr.get(json.dumps([record] * (op == emitted[-1])))


def records_on(op: ir.Operation) -> list[Record] | None:
    """None if no rule has spoken for this operation, so that its parts may have records."""
    if _ATTRIBUTE not in op.attributes:
        return None
    return [Record(*fields) for fields in json.loads(op.attributes[_ATTRIBUTE].value)]
