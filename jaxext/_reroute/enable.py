"""Sends the gathers and scatters of unchanged JAX code to jaxext's kernels.

It replaces their lowering rules, so it acts after differentiation and batching.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import mlir

from jaxext import _compat
from jaxext._native import backends
from jaxext._primitives import mlir_values
from jaxext._primitives.notes import FUSION, REASON, noting
from jaxext._reroute import few_updates, hand_products, running_totals, sparse_arrays, unreduced
from jaxext._reroute.policy import why_left_to_xla
from jaxext._reroute.translate import GATHERS_AND_SCATTERS, Equation
from jaxext._version import naming_versions

_lock = threading.RLock()
_replaced = contextlib.ExitStack()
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


def _switch(settings: dict[object, str | None]) -> None:
    global _settings
    before, after = setting(), next(reversed(settings.values()))
    if after is None:
        _replaced.close()
    elif before is None:
        _replace_rules()
    _settings = settings
    if after != before:
        jax.clear_caches()


def _replace_rules() -> None:
    """All of them, or if that fails, none."""
    with naming_versions("jaxext.enable"), contextlib.ExitStack() as replaced:
        rules = {primitive: partial(_lower, primitive) for primitive in GATHERS_AND_SCATTERS}
        for primitive, rule in (rules | unreduced.rules() | sparse_arrays.rules()).items():
            replaced.enter_context(
                _compat.rerouting.replaced_lowering(primitive, ("cpu", "cuda"), rule)
            )
        replaced.enter_context(_compat.rerouting.exportable(backends.every_target()))
        _replaced.push(replaced.pop_all())


def _lower(
    primitive: Primitive,
    platform: str,
    jax_rule: Callable[..., Any],
    ctx: mlir.LoweringRuleContext,
    *values: Any,
    **params: Any,
) -> Any:
    equation, gathers = Equation(primitive, ctx.avals_in, ctx.avals_out[0], params), setting()
    # Another thread may just have switched it off.
    if gathers is None or few_updates.is_lowering.get():
        return jax_rule(ctx, *values, **params)
    by_xla = partial(jax_rule, ctx, **params)
    reason = why_left_to_xla(equation, platform, gathers)
    if equation.is_gather:
        results = _run(equation, platform, reason, by_xla, ctx, values)
        hand_products.remember_gather(ctx, equation, values, results[0])
        return results
    may_be_folded = running_totals.may_be_folded(equation) and not equation.obstacle()
    if may_be_folded and gathers == "auto" and not _compat.lowering.spans_devices(ctx):
        with noting(REASON, "it places each bin's sum, which is made first in our order"):
            if results := _sum_then_place(equation, platform, by_xla, ctx, values):
                return results
    product = "" if reason else hand_products.find(ctx, equation, values)
    if not isinstance(product, str):
        with noting(FUSION, "fused from a gather and a scatter-add"):
            return product.lower(ctx)
    with noting(FUSION, product and f"not fused: {product}"):
        results = _run(equation, platform, reason, by_xla, ctx, values)
    results = mlir_values.barrier(results) if reason and may_be_folded else results
    unreduced.remember_scatter(ctx, results[0], partial(by_xla, *values))
    return results


def _sum_then_place(
    equation: Equation, platform: str, by_xla: Any, ctx: Any, values: Sequence[Any]
) -> Any:
    """The results, or None if that would not pay."""
    from_zeros = mlir_values.is_all_zeros(ctx, values[0])
    if few_updates.applies(equation, platform) and (
        from_zeros or equation.output.dtype.itemsize < 4
    ):
        add = few_updates.add_merged if from_zeros else few_updates.add_and_round_once
        return few_updates.lower(ctx, partial(add, equation), values)
    if from_zeros and running_totals.is_worth_merging(equation, platform):
        return by_xla(
            *values[:2], running_totals.merged_updates(ctx, equation, platform, *values[1:])
        )
    return None


def _run(
    equation: Equation, platform: str, reason: str, by_xla: Any, ctx: Any, values: Sequence[Any]
) -> Any:
    """`reason` is why XLA runs it, if it does."""
    if not reason:
        return mlir.lower_fun(partial(equation.compute, platform=platform), multiple_results=False)(
            ctx, *values
        )
    with noting(REASON, reason):
        return by_xla(*values)
