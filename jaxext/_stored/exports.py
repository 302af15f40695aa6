"""Lets `jax.export` store a program whose arguments or results are plans or matrices.

Stored programs hold these names, and each node's static fields in JSON.
"""

import json
from typing import Any

import jax

from jaxext._core.index_rules import IndexRule, OutOfRange
from jaxext._lookup.order import Order
from jaxext._lookup.plans import Plan
from jaxext._matrices.sparse import SparseMatrix
from jaxext._matrices.terms import SparseTerms, WeightedTerms
from jaxext._product.places import Compressed, Pattern, Side
from jaxext._window.plans import PointPlan
from jaxext._window.spline import Spline


def _encode(fields: tuple[Any, ...]) -> bytes:
    if any(map(jax.export.is_symbolic_dim, jax.tree.leaves(fields))):
        raise TypeError(
            "a plan or matrix that is exported as an argument or result needs a fixed shape"
        )
    return json.dumps([{"rule": x} if isinstance(x, IndexRule) else x for x in fields]).encode()


def _decode(text: bytes) -> tuple[Any, ...]:
    def field(x: Any) -> Any:
        if isinstance(x, dict):
            return IndexRule(x["rule"][0], OutOfRange(x["rule"][1]))
        return tuple(x) if isinstance(x, list) else x

    return tuple(map(field, json.loads(text)))


def register() -> None:
    for node in (Plan, PointPlan, SparseMatrix, SparseTerms, Spline, WeightedTerms, Pattern, Side):
        jax.export.register_pytree_node_serialization(
            node,
            serialized_name=f"jaxext.{node.__name__}_v1",
            serialize_auxdata=_encode,
            deserialize_auxdata=_decode,
        )
    for record in (Order, Compressed):
        name = f"jaxext.{record.__name__}_v1"
        jax.export.register_namedtuple_serialization(record, serialized_name=name)
