"""Sends the gathers and scatters of unchanged JAX code to jaxext's kernels.

It replaces their lowering rules, so it acts after differentiation and batching.
"""

import atexit
import contextlib
import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.extend.mlir import ir

from jaxext import _compat
from jaxext._lowering.values import Context, decided_runner
from jaxext._native import backends
from jaxext._rewrite import table
from jaxext._rewrite.site import Results, Site
from jaxext._translate.equation import GATHERS_AND_SCATTERS
from jaxext._version import naming_versions

_lock = threading.RLock()
_replaced: contextlib.ExitStack | None = None  # Closing it restores JAX's rules.
# The `gathers`, or None for off, of the process and then of each open block. The last is in force.
_settings: dict[object, str | None] = {"process": None}


def enable(*, gathers: str = "auto") -> None:
    """Compiles JAX's gathers and scatters to jaxext's kernels, in the whole process.

    Switching clears JAX's caches, so functions that are already jitted compile again.

    Args:
        gathers: with "auto", XLA keeps what it does faster with the same bits: gathers, which it
            fuses, and small updates. With "all" it keeps only what the kernels cannot express.

    >>> jaxext.enable()
    >>> jax.ops.segment_sum(jnp.ones(4096, jnp.bfloat16), jnp.zeros(4096, int), 1).tolist()
    [4096.0]
    >>> jaxext.disable()
    """
    with _lock:
        _switch(_settings | {next(reversed(_settings)): _checked(gathers)})


def disable() -> None:
    """Undoes `enable()`: JAX's own rules are restored.

    >>> jaxext.enable()
    >>> jaxext.disable()
    >>> jaxext.explain(jnp.take, jnp.ones(3), jnp.arange(2))[0].runner
    'XLA'
    """
    with _lock:
        _check_is_outside(None, "disable()")
        _switch(_settings | {next(reversed(_settings)): None})


@contextlib.contextmanager
def enabled(*, gathers: str = "auto") -> Iterator[None]:
    """`enable()` for the length of a `with` block, in all threads. Blocks may nest or overlap.

    Args:
        gathers: as for `enable`.

    >>> with jaxext.enabled(gathers="all"):
    ...     jaxext.explain(jnp.take, jnp.ones(3), jnp.arange(2))[0].runner
    'jaxext'
    """
    block = object()
    with _lock:
        _check_is_outside(_checked(gathers), "enabled()")
        _switch(_settings | {block: gathers})
    try:
        yield
    finally:
        with _lock:
            _switch({key: value for key, value in _settings.items() if key is not block})


def setting() -> str | None:
    """The `gathers` in force, or None while off."""
    return next(reversed(_settings.values()))


def _checked(gathers: str) -> str:
    if gathers not in ("auto", "all"):
        raise ValueError(f"gathers must be 'auto' or 'all', but got {gathers!r}")
    return gathers


def _check_is_outside(wanted: str | None, what: str) -> None:
    if wanted != setting() and _compat.tracing.is_deferring():
        raise RuntimeError(
            f"jaxext.{what} cannot act on part of a function under jit, grad, scan or the like, "
            "which is compiled only after it has returned. Put it outside, around the outermost "
            "call: `with jaxext.enabled(): jax.jit(f)(x)`."
        )


@contextlib.contextmanager
def through_the_table() -> Iterator[None]:
    """Sends JAX's gathers and scatters through the table of rules, even while `enable()` is off."""
    with _lock:
        _replace_rules_if(True)
        try:
            yield
        finally:
            _replace_rules_if(setting() is not None)


def _switch(settings: dict[object, str | None]) -> None:
    global _settings
    before, after = setting(), next(reversed(settings.values()))
    _replace_rules_if(after is not None)
    _settings = settings
    if after != before:
        jax.clear_caches()


def _replace_rules_if(wanted: bool) -> None:
    """Replaces all of them, or if that fails, none."""
    global _replaced
    if not wanted and _replaced:
        _replaced.close()
        _replaced = None
    elif wanted and not _replaced:
        with naming_versions("jaxext.enable"), contextlib.ExitStack() as replaced:
            for each in {primitive for rule in table.rules() for primitive in rule.primitives}:
                replaced.enter_context(
                    _compat.rewriting.replaced_lowering(each, partial(_lower, each))
                )
            replaced.enter_context(_compat.rewriting.exportable(backends.every_target()))
            _replaced = replaced.pop_all()


# Left to the garbage collector, it would happen after the modules that it needs are gone.
atexit.register(_replace_rules_if, False)


def _lower(
    primitive: Primitive,
    platform: str,
    jax_rule: Callable[..., Results],
    ctx: Context,
    *values: ir.Value,
    **params: Any,
) -> Results:
    site = Site(primitive, platform, setting(), jax_rule, ctx, values, params)
    if decided_runner.get() == "XLA":
        return site.by_xla()
    if site.gathers and site.has_kernels and primitive in GATHERS_AND_SCATTERS:
        site = site.with_safe_indices()
    return table.carry_out(site, table.decide(site))
