"""Gather and scatter for JAX, with the same bits on every device and run."""

from jaxext import _version  # Checks JAX's version before anything relies on it.

with _version.naming_versions("jaxext"):
    from jax.extend import source_info_util as _sources

    from jaxext._lookup import running_totals as _running_totals
    from jaxext._lookup.api import scatter_add, take
    from jaxext._lookup.plans import Plan, plan
    from jaxext._matrices.kron import kron
    from jaxext._matrices.sparse import SparseMatrix, sparse_matrix
    from jaxext._matrices.terms import SparseTerms, WeightedTerms, sparse_terms
    from jaxext._matrices.traces import partial_trace, trace
    from jaxext._native.backends import backend, export_checks
    from jaxext._native.linking import get_cmake_dir, get_include, get_library_dir
    from jaxext._product.api import sampled_dot, sparse_matmul
    from jaxext._reduce.api import (
        max,
        min,
        segment_argmax,
        segment_argmin,
        segment_log_softmax,
        segment_logsumexp,
        segment_max,
        segment_mean,
        segment_min,
        segment_prod,
        segment_softmax,
        segment_sum,
        segment_var,
    )
    from jaxext._rewrite.explain import explain, explain_on
    from jaxext._rewrite.switch import disable, enable, enabled
    from jaxext._stored import exports as _exports
    from jaxext._stored import old_pickles as _old_pickles
    from jaxext._translate.at import at
    from jaxext._translate.take_along_axis import take_along_axis
    from jaxext._window.api import add_patches, interpolate, patches, spread
    from jaxext._window.coordinates import deposit, map_coordinates, spline_filter
    from jaxext._window.plans import PointPlan, plan_points
    from jaxext._window.slices import prefix, window
    from jaxext._window.spline import Spline, spline

    # Errors and `explain` then name the user's line, not ours.
    _sources.register_exclusion(__path__[0])
    _running_totals.register()
    _exports.register()
    _old_pickles.register()

__version__ = _version.VERSION

__all__ = [
    "Plan",
    "PointPlan",
    "SparseMatrix",
    "SparseTerms",
    "Spline",
    "WeightedTerms",
    "add_patches",
    "at",
    "backend",
    "deposit",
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
    "kron",
    "map_coordinates",
    "max",
    "min",
    "partial_trace",
    "patches",
    "plan",
    "plan_points",
    "prefix",
    "sampled_dot",
    "scatter_add",
    "segment_argmax",
    "segment_argmin",
    "segment_log_softmax",
    "segment_logsumexp",
    "segment_max",
    "segment_mean",
    "segment_min",
    "segment_prod",
    "segment_softmax",
    "segment_sum",
    "segment_var",
    "sparse_matmul",
    "sparse_matrix",
    "sparse_terms",
    "spline",
    "spline_filter",
    "spread",
    "take",
    "take_along_axis",
    "trace",
    "window",
]
