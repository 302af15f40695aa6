"""Rules for `jax.experimental.jet`, which follow from the JVPs."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import jet
from jax.extend.core import Primitive

from jaxext._core.definition import Definition
from jaxext._types import ArrayFunction


def register(definition: Definition) -> None:
    def is_piecewise_linear(*arrays: jax.Array, **params: Any) -> bool:
        return definition.is_piecewise_linear(definition.unpack(arrays, params))

    set_rule(definition.primitive, is_piecewise_linear)


def set_rule(primitive: Primitive, is_piecewise_linear: Callable[..., bool]) -> None:
    def rule(
        primals: Sequence[jax.Array], series: Sequence[Sequence[jax.Array]], **params: Any
    ) -> tuple[jax.Array, Sequence[jax.Array]]:
        result = primitive.bind(*primals, **params)
        if not _is_inexact(result):
            return result, jet.zero_series
        varying = [i for i, x in enumerate(primals) if _is_inexact(x)]

        def function(*data: jax.Array) -> jax.Array:
            arrays = dict(enumerate(primals)) | dict(zip(varying, data, strict=True))
            return primitive.bind(*arrays.values(), **params)

        data = [primals[i] for i in varying]
        steps = list(zip(*(series[i] for i in varying), strict=True))
        if is_piecewise_linear(*primals, **params):
            return result, [jax.jvp(function, data, list(step))[1] for step in steps]
        return result, _coefficients(function, data, steps)

    jet.jet_rules[primitive] = rule


def _is_inexact(x: jax.Array) -> bool:
    return jnp.issubdtype(jax.typeof(x).dtype, jnp.inexact)


def _coefficients(
    function: ArrayFunction, data: Sequence[jax.Array], steps: Sequence[Sequence[jax.Array]]
) -> list[jax.Array]:
    """Of the result's Taylor series. `steps` has, for each order, those of the arguments'."""

    def along_series(t: jax.Array) -> jax.Array:
        curves = (
            x + sum(step[i] * t.astype(x.dtype) ** k for k, step in enumerate(steps, 1))
            for i, x in enumerate(data)
        )
        return function(*curves)

    def derivative(of: ArrayFunction) -> ArrayFunction:
        return lambda t: jax.jvp(of, [t], [jnp.ones_like(t)])[1]

    derivatives: list[ArrayFunction] = [along_series]
    for _ in steps:
        derivatives.append(derivative(derivatives[-1]))
    return [each(jnp.zeros(())) / math.factorial(k) for k, each in enumerate(derivatives[1:], 1)]
