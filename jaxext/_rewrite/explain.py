"""Lists a function's gathers and scatters, and who runs each."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
from jax.extend.mlir import ir

from jaxext import _compat
from jaxext._arguments.intake import taken_in
from jaxext._lowering import records
from jaxext._rewrite.switch import through_the_table


class Entry(NamedTuple):
    operation: str  # Such as "gather" or "scatter-add".
    result: str  # Its dtype and shape.
    source: str  # "file:line"
    runner: str  # "jaxext" or "XLA"
    reason: str  # Why each rule that matched did not pay, and then why the one that won did.

    def __str__(self) -> str:
        line = f"{self.source}: {self.operation} -> {self.result}: {self.runner}"
        return f"{line} ({self.reason})" if self.reason else line


class Explanation(list[Entry]):
    def __repr__(self) -> str:
        return "\n".join(map(str, self)) or "no gathers or scatters"


def explain(function: Callable[..., object], *args: object, **kwargs: object) -> Explanation:
    """Says what would run each gather and scatter of a function now, on the default device.

    Args:
        function: it is lowered, and not run.
        args, kwargs: its arguments. Only arrays among them are traced.

    The result prints as one line for each operation. It is a list of entries with fields
    `operation`, `result`, `source`, `runner` and `reason`.

    >>> [each.operation for each in jaxext.explain(jaxext.take, jnp.ones(3), jnp.arange(2))]
    ['gather']
    """
    return explain_on(None, function, *args, **kwargs)


def explain_on(
    platform: str | None, function: Callable[..., object], /, *args: object, **kwargs: object
) -> Explanation:
    """As `explain`, for a platform that need not be present.

    Args:
        platform: "cpu", "cuda" or another of JAX's. None is the default device's.
        function, args, kwargs: as for `explain`.

    >>> jaxext.explain_on("tpu", jaxext.take, jnp.ones(3), jnp.arange(2))[0].runner
    'XLA'
    """
    leaves, tree = jax.tree.flatten((args, kwargs))
    arrays = {
        i: taken_in(leaf, "an argument") for i, leaf in enumerate(leaves) if hasattr(leaf, "dtype")
    }

    def of_arrays(traced: dict[int, jax.Array]) -> object:
        args, kwargs = tree.unflatten([traced.get(i, leaf) for i, leaf in enumerate(leaves)])
        return function(*args, **kwargs)

    user_line, token = _compat.sources.user_line, records.wanted.set(True)
    try:
        traced = jax.jit(of_arrays).trace(arrays)
        with through_the_table():
            lowered = traced.lower(lowering_platforms=(platform,) if platform else None)
    finally:
        records.wanted.reset(token)
    module = lowered.compiler_ir().operation
    _erase_unused(module)
    functions = ir.SymbolTable(module)

    def entries(parent: ir.Operation, outer_source: str) -> Iterator[Entry]:
        """An operation with no source line of its own has that of the call that reaches it."""
        for op in (op.operation for region in parent.regions for block in region for op in block):
            found, is_call = records.records_on(op), "callee" in op.attributes
            source = (
                user_line(op.location) if found or is_call or op.regions else ""
            ) or outer_source
            if found is None:
                yield from entries(
                    functions[op.attributes["callee"].value] if is_call else op, source
                )
            for operation, result, runner, reason in found or ():
                yield Entry(operation, result, source, runner, reason)

    return Explanation(entries(functions["main"], ""))


def _erase_unused(parent: ir.Operation) -> None:
    """Such as the gather of a product that was fused."""
    for block in (block for region in parent.regions for block in region):
        for op in reversed(list(block)):
            if len(op.results) and not any(list(x.uses) for x in op.results):
                op.erase()
            else:
                _erase_unused(op)
