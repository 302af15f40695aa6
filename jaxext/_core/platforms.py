"""Chooses, for each platform, between a custom call, a partitioned one and JAX's operations."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
from jax.extend.mlir import ir, lower_with_sharding_in_types
from jax.interpreters import mlir

from jaxext import _compat
from jaxext._core import partitioning
from jaxext._core.definition import Definition
from jaxext._lowering.records import NO_KERNELS, recording
from jaxext._lowering.values import Context, Typed
from jaxext._native import backends


def _lower(
    definition: Definition, platform: str, ctx: Context, *values: ir.Value, **params: Any
) -> Sequence[ir.Value]:
    if platform == "cuda" and backends.cuda_problem:
        raise RuntimeError(f"jaxext cannot run on CUDA: {backends.cuda_problem}.")
    call = definition.unpack(list(map(Typed, values, ctx.avals_in)), params)
    definition, call = definition.simplified(ctx, call) or (definition, call)
    with recording(ctx, definition.title(call.params), "jaxext"):
        if _compat.lowering.spans_devices(ctx):
            result = partitioning.lower(definition, ctx, call)
        else:
            result = definition.custom_call(backends.backend_for(platform), ctx, call)
    return [lower_with_sharding_in_types(ctx, result, ctx.avals_out[0])]


def register(definition: Definition) -> None:
    def with_jax(*arrays: jax.Array, **params: Any) -> jax.Array:
        return definition.fallback(definition.unpack(arrays, params))

    rules = {platform: partial(_lower, definition, platform) for platform in ("cpu", "cuda")}

    def default(ctx: Context, *values: ir.Value, **params: Any) -> Sequence[ir.Value]:
        with recording(ctx, definition.title(params), "XLA", NO_KERNELS):
            return mlir.lower_fun(with_jax, multiple_results=False)(ctx, *values, **params)

    _compat.lowering.set_lowering(definition.primitive, rules, default)
