"""Gather and scatter for JAX, with the same bits on every device and run."""

from jaxext import _version  # Checks JAX's version before anything relies on it.

with _version.naming_versions("jaxext"):
    from jax.extend import source_info_util as _sources

    from jaxext._arguments.plans import Plan, plan
    from jaxext._matrices import serialization as _serialization
    from jaxext._matrices.matrix import SparseMatrix, sparse_matrix
    from jaxext._native.backends import backend, export_checks
    from jaxext._native.linking import get_cmake_dir, get_include, get_library_dir
    from jaxext._ops.at import at
    from jaxext._ops.extrema import max, min
    from jaxext._ops.matrix_traces import partial_trace, trace
    from jaxext._ops.products import sampled_dot, sparse_matmul
    from jaxext._ops.scatter import scatter_add
    from jaxext._ops.segments import (
        segment_logsumexp,
        segment_max,
        segment_mean,
        segment_min,
        segment_prod,
        segment_softmax,
        segment_sum,
    )
    from jaxext._ops.take import take, take_along_axis
    from jaxext._ops.traced_slices import prefix, window
    from jaxext._ops.windows import add_patches, interpolate, patches, spread
    from jaxext._reroute.enable import disable, enable, enabled
    from jaxext._reroute.explain import explain, explain_on

    # Errors and `explain` then name the user's line, not ours.
    _sources.register_exclusion(__path__[0])
    _serialization.register()

__version__ = _version.VERSION

__all__ = [
    "Plan",
    "SparseMatrix",
    "add_patches",
    "at",
    "backend",
    "disable",
    "enable",
    "enabled",
    "explain",
    "explain_on",
    "export_checks",
    "get_cmake_dir",
    "get_include",
    "get_library_dir",
    "interpolate",
    "max",
    "min",
    "partial_trace",
    "patches",
    "plan",
    "prefix",
    "sampled_dot",
    "scatter_add",
    "segment_logsumexp",
    "segment_max",
    "segment_mean",
    "segment_min",
    "segment_prod",
    "segment_softmax",
    "segment_sum",
    "sparse_matmul",
    "sparse_matrix",
    "spread",
    "take",
    "take_along_axis",
    "trace",
    "window",
]
