"""Gather and scatter for JAX, with the same bits on every device and run."""

from jaxext import _version  # Checks JAX's version before anything relies on it.

# isort: split
from jaxext._at import at
from jaxext._backends import backend, export_checks
from jaxext._enable import disable, enable, enabled
from jaxext._explain import explain
from jaxext._extrema import max, min
from jaxext._linking import get_cmake_dir, get_include, get_library_dir
from jaxext._plan import Plan, plan
from jaxext._scatter import scatter_add
from jaxext._segments import segment_max, segment_min, segment_sum
from jaxext._take import take, take_along_axis
from jaxext._traces import partial_trace, trace
from jaxext._windows import prefix, window

__version__ = _version.VERSION

__all__ = [
    "Plan",
    "at",
    "backend",
    "disable",
    "enable",
    "enabled",
    "explain",
    "export_checks",
    "get_cmake_dir",
    "get_include",
    "get_library_dir",
    "max",
    "min",
    "partial_trace",
    "plan",
    "prefix",
    "scatter_add",
    "segment_max",
    "segment_min",
    "segment_sum",
    "take",
    "take_along_axis",
    "trace",
    "window",
]
