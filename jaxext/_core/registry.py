"""Gives a declared primitive all its rules."""

import functools
from typing import TypeVar

from jax.extend.core import Primitive
from jax.interpreters import xla

from jaxext._core import batching, checkify, derivatives, platforms, shapes, taylor
from jaxext._core.definition import Definition

D = TypeVar("D", bound=Definition)

DEFINITIONS: dict[Primitive, Definition] = {}


def registered(definition: D) -> D:
    primitive = definition.primitive
    primitive.def_impl(functools.partial(xla.apply_primitive, primitive))
    for rules in (shapes, batching, derivatives, platforms, checkify, taylor):
        rules.register(definition)
    DEFINITIONS[primitive] = definition
    return definition
