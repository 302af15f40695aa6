"""Recognises a real times a complex, which JAX from 0.12 spells out part by part.

The product is `complex(w * real(x), w * imag(x))`, and its transpose has negations and zeros as
well. Signs of zero are ignored here: they are lost in a sum that starts from +0.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from jaxext._lowering.values import is_complex, number_in
from jaxext._rewrite.nodes import Node


class _Term(NamedTuple):
    """A real value: `sign * weight * part(source)`."""

    source: Node
    part: str
    sign: int = 1
    weight: Node | None = None


# The real and imaginary parts of a value, each a term or 0. A real value has the second 0.
_Parts = tuple[Any, Any]


def factors_of(node: Node, is_source: Callable[[Node], bool]) -> tuple[Node, Node, Node] | None:
    """A source, and the weights of its real and imaginary parts, if the node is their product."""
    match _parts_of(node, is_source, depth=8):
        case _Term(source, "real", 1, first), _Term(other, "imag", 1, second) if source == other:
            return None if first is None or second is None else (source, first, second)
    return None


def _parts_of(node: Node, is_source: Callable[[Node], bool], depth: int) -> _Parts | None:
    if is_source(node) and is_complex(node.value):
        return _Term(node.resolved(), "real"), _Term(node.resolved(), "imag")
    if number_in(node.resolved().value) == 0:
        return 0, 0
    name, _, operands = node.step()
    if depth == 0 or name not in ("real", "imag", "negate", "complex", "add", "multiply"):
        return None
    if name == "multiply" and is_complex(node.value):  # It would mix the parts.
        return None
    match name, *(_parts_of(operand, is_source, depth - 1) for operand in operands):
        case "real", (real, _):
            return real, 0
        case "imag", (_, imag):
            return imag, 0
        case "negate", (real, imag):
            return real and real._replace(sign=-real.sign), imag and imag._replace(sign=-imag.sign)
        case (
            ("complex", (real, 0), (imag, 0))
            | ("add", (real, 0), (0, imag))
            | ("add", (0, imag), (real, 0))
        ):
            return real, imag
        case "multiply", None, (_Term(weight=None) as term, 0):
            return term._replace(weight=operands[0]), 0
        case "multiply", (_Term(weight=None) as term, 0), None:
            return term._replace(weight=operands[1]), 0
    return None
