"""Chooses, for each platform, between a custom call, a partitioned one and JAX's operations."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
from jax.core import ShapedArray
from jax.extend.mlir import ir, lower_with_sharding_in_types
from jax.interpreters import mlir

from jaxext import _compat
from jaxext._core import partitioning
from jaxext._core.definition import Call, Definition
from jaxext._lowering.records import NO_KERNELS, recording
from jaxext._lowering.values import Context, Typed, apply_by, decided_runner, may_be_in_a_loop
from jaxext._native import backends


def _lower(
    definition: Definition, platform: str, ctx: Context, *values: ir.Value, **params: Any
) -> Sequence[ir.Value]:
    if platform == "cuda" and backends.cuda_problem:
        raise RuntimeError(f"jaxext cannot run on CUDA: {backends.cuda_problem}.")
    call = definition.unpack(list(map(Typed, values, ctx.avals_in)), params)
    definition, call = definition.simplified(ctx, call) or (definition, call)
    backend, spans_devices = backends.backend_for(platform), _compat.lowering.spans_devices(ctx)
    why = "" if spans_devices else _reason_for_xla(definition, backend, call)
    with recording(ctx, definition.title(call.params), "XLA" if why else "jaxext", why):
        if why:
            result = _by_xla(definition, ctx, call)
        elif spans_devices:
            result = partitioning.lower(definition, ctx, call)
        else:
            result = definition.custom_call(backend, ctx, call)
    return [lower_with_sharding_in_types(ctx, result, ctx.avals_out[0])]


def _reason_for_xla(definition: Definition, backend: str, call: Call) -> str:
    if decided_runner.get() == "jaxext" or not (work := definition.work(call)):
        return ""
    if work.is_slice:
        return "it is one slice"
    if backend != "cpu" or work.objection(keeps_subnormals=True):
        return ""
    if work.fuses:
        return "XLA fuses it with what makes its indices, with the same bits"
    return "it is small, and a call would slow a loop around it" * may_be_in_a_loop()


def _by_xla(definition: Definition, ctx: Context, call: Call) -> ir.Value:
    """On one device's arrays, whose types need say nothing of a mesh."""
    params = definition.params_of(call)

    def exactly(*arrays: jax.Array) -> jax.Array:
        return definition.exactly(definition.unpack(arrays, params))

    inputs = [
        Typed(x.value, ShapedArray(x.shape, x.aval.dtype)) for _, x in definition.arguments(call)
    ]
    return apply_by("XLA", ctx, exactly, inputs)


def register(definition: Definition) -> None:
    def with_jax(*arrays: jax.Array, **params: Any) -> jax.Array:
        return definition.fallback(definition.unpack(arrays, params))

    rules = {platform: partial(_lower, definition, platform) for platform in ("cpu", "cuda")}

    def default(ctx: Context, *values: ir.Value, **params: Any) -> Sequence[ir.Value]:
        with recording(ctx, definition.title(params), "XLA", NO_KERNELS):
            return mlir.lower_fun(with_jax, multiple_results=False)(ctx, *values, **params)

    _compat.lowering.set_lowering(definition.primitive, rules, default)
