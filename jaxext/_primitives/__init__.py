"""The three primitives. Importing this package gives them their rules."""

from jaxext._primitives import batching, derivatives, lowering, shapes
from jaxext._primitives.bind import (
    bin_sum,
    bin_sum_p,
    gather,
    gather_p,
    pin,
    scatter,
    scatter_p,
)
from jaxext._primitives.indexing import Indexing, Mode, Op, OutOfRange, Rule

for _rules in (shapes, batching, derivatives, lowering):
    _rules.register()

__all__ = [
    "Indexing",
    "Mode",
    "Op",
    "OutOfRange",
    "Rule",
    "bin_sum",
    "bin_sum_p",
    "gather",
    "gather_p",
    "pin",
    "scatter",
    "scatter_p",
]
