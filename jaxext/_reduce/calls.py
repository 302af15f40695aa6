"""Emits the custom call `reduce`, which csrc/ffi/decode.h describes."""

import math

import numpy as np
from jax.extend.mlir import ir

from jaxext._core.ops import Op
from jaxext._lowering.custom_call import Attributes, emit
from jaxext._lowering.values import Context, Typed
from jaxext._native.backends import kernels
from jaxext._reduce.places import Span


def reduce(backend: str, ctx: Context, op: Op, x: Typed, span: Span) -> ir.Value:
    m = math.prod(x.shape[axis] for axis in span.axes)
    workspace = kernels.reduce_workspace(x.aval.dtype.itemsize, m, ctx.avals_out[0].size)
    attributes: Attributes = {
        "op": np.int32(op),
        "axis": np.int32(span.first),
        "span": np.int32(span.rank),
    }
    return emit(backend, "reduce", ctx, [x], attributes, workspace=workspace)
