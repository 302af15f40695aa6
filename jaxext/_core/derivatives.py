"""What all JVP and transpose rules share: symbolic zeros, integers and explicit shardings."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax.core import ShapedArray
from jax.interpreters import ad

from jaxext import _compat
from jaxext._core.definition import Call, Definition, Tangents
from jaxext._types import Params


def sharded_as(x: jax.Array, aval: ShapedArray) -> jax.Array:
    if not aval.sharding.mesh.explicit_axes or jax.typeof(x).sharding.spec == aval.sharding.spec:
        return x
    return jax.sharding.reshard(x, aval.sharding)


def added(total: jax.Array | None, term: jax.Array) -> jax.Array:
    """None stands for zeros. On an explicit mesh, `+` refuses terms that are sharded apart."""
    return term if total is None else total + sharded_as(term, jax.typeof(total))


def multilinear_jvp(
    definition: Definition, call: Call, tangents: Tangents
) -> tuple[jax.Array, jax.Array]:
    """For a primitive that is linear in each array of its data."""
    data, places, params = call
    terms = [
        definition.bind([*data[:i], tangent, *data[i + 1 :]], places, **params)
        for i, tangent in enumerate(tangents)
        if tangent is not None
    ]
    return definition.bind(data, places, **params), reduce(added, terms)


def _jvp(
    definition: Definition, primals: Sequence[jax.Array], tangents: Tangents, **params: Any
) -> tuple[jax.Array, jax.Array | ad.Zero]:
    call = definition.unpack(primals, params)
    given = [None if type(t) is ad.Zero else t for t in definition.unpack(tangents, params).data]
    if all(t is None for t in given) or not jnp.issubdtype(
        jax.typeof(primals[0]).dtype, jnp.inexact
    ):
        result = definition.primitive.bind(*primals, **params)
        return result, ad.Zero(jax.typeof(result).to_tangent_aval())
    result, tangent = definition.jvp(call, given)
    return result, sharded_as(tangent, jax.typeof(result))


def _with_shapes(definition: Definition, inputs: Sequence[Any], params: Params) -> Call:
    """The data that is being solved for has only its shape and dtype."""
    call = definition.unpack(inputs, params)
    data = (x.aval if ad.is_undefined_primal(x) else jnp.asarray(x) for x in call.data)
    return call._replace(data=tuple(data))


def _transpose(
    definition: Definition,
    cotangent: jax.Array | ad.Zero,
    *inputs: jax.Array | ad.UndefinedPrimal,
    **params: Any,
) -> list[jax.Array | ad.Zero | None]:
    call = _with_shapes(definition, inputs, params)

    def cotangent_of(name: str, x: jax.Array | ad.UndefinedPrimal) -> jax.Array | ad.Zero | None:
        if not ad.is_undefined_primal(x):
            return None
        if type(cotangent) is ad.Zero:
            return ad.Zero(x.aval)
        return sharded_as(definition.transpose(call, cotangent, name), x.aval)

    names = (argument.name for argument, _ in definition.arguments(call))
    return list(map(cotangent_of, names, inputs))


def _add_transpose(
    definition: Definition,
    number: int,
    total: jax.Array,
    cotangent: jax.Array,
    *inputs: jax.Array | ad.UndefinedPrimal,
    **params: Any,
) -> jax.Array | None:
    call, aval = _with_shapes(definition, inputs, params), jax.typeof(total)
    if aval.dtype != jax.typeof(cotangent).dtype or aval.sharding.mesh.explicit_axes:
        return None
    name = definition.arguments(call)[number][0].name
    return definition.add_transpose(call, cotangent, name, total)


def register(definition: Definition) -> None:
    ad.primitive_jvps[definition.primitive] = partial(_jvp, definition)
    ad.primitive_transposes[definition.primitive] = partial(_transpose, definition)
    _compat.totals.transpose_into_totals(definition.primitive, partial(_add_transpose, definition))
