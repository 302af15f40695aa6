"""Reads the program that has been lowered so far, as if its jitted functions were inlined."""

from typing import NamedTuple

from jax.extend.mlir import ir

_MOST_COPIED = 64  # Steps, for one value.


class Node(NamedTuple):
    functions: ir.SymbolTable  # Of the module.
    value: ir.Value
    calls: tuple[ir.Operation, ...] = ()  # Those that lead from here to its function.

    def resolved(self) -> "Node":
        """The same value, where it is made: not as the result or the argument of a call."""
        functions, value, calls = self
        if isinstance(value, ir.BlockArgument) and calls:
            return Node(functions, calls[-1].operands[value.arg_number], calls[:-1]).resolved()
        if isinstance(value, ir.BlockArgument) or value.owner.name != "func.call":
            return self
        call = value.owner
        callee = functions[call.attributes["callee"].value]
        returned = callee.regions[0].blocks[0].operations[-1].operands[value.result_number]
        return Node(functions, returned, (*calls, call)).resolved()

    def step(self) -> tuple[str, ir.Operation, list["Node"]]:
        """The name of the operation that made it, that operation, and its operands."""
        functions, value, calls = self.resolved()
        if isinstance(value, ir.BlockArgument):
            return "", None, []
        op = value.owner.operation
        return op.name.rpartition(".")[2], op, [Node(functions, x, calls) for x in op.operands]

    def can_be_copied(self) -> bool:
        """Whether it lies here, or comes from here by a few steps that have no effects."""
        inside = [self]
        for node in inside:
            if node.calls and (node := node.resolved()).calls:
                name, op, operands = node.step()
                if name in ("custom_call", "rng") or len(op.regions) or len(inside) > _MOST_COPIED:
                    return False
                inside += operands
        return True

    def here(self) -> ir.Value:
        """Its value in the function that is being lowered. XLA merges the steps this copies."""
        if not self.calls or not (node := self.resolved()).calls:
            return node.value if self.calls else self.value
        _, op, operands = node.step()
        values, copy = [operand.here() for operand in operands], op.clone()
        for number, value in enumerate(values):
            copy.operands[number] = value
        return copy.results[node.value.result_number]
