"""Every decision that `enable()` makes, as one ordered table.

By default XLA keeps what it does faster, provided that it gives our bits. The exceptions to that
are in docs/integration.md.
"""

import contextvars
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from jax import lax
from jax.extend.core import Primitive
from jax.extend.core.primitives import add_jaxvals_p

from jaxext._lowering.records import NO_KERNELS, recording
from jaxext._lowering.values import CONSTRAINT, origin
from jaxext._rewrite import few_bins, products, small_scatters, sparse_arrays, unreduced
from jaxext._rewrite.site import Results, Site, lowered_sites
from jaxext._translate.equation import GATHERS_AND_SCATTERS


class RewriteRule(NamedTuple):
    name: str  # Reads well after "not".
    primitives: Sequence[Primitive]
    match: Callable[[Site], Any]  # What it found, or something false.
    lower: Callable[[Site, Any], Results]
    runner: str = "XLA"
    reason: str = "{}"  # What `explain` says if it wins. The braces take what it found.
    objection: Callable[[Site, Any], str] = lambda site, found: ""  # Why it does not pay, if so.
    operation: str = ""  # What `explain` calls the result, if not what JAX does.


def _by_xla(site: Site, _: object) -> Results:
    return site.by_xla()


def _by_kernels(site: Site, _: object) -> Results:
    return site.by_kernels()


@functools.cache
def rules() -> list[RewriteRule]:
    from jax.experimental import sparse  # This takes a while, so it waits until it is needed.

    both, add = GATHERS_AND_SCATTERS, [lax.scatter_add_p]
    return [
        RewriteRule("off", both, lambda s: not s.gathers, _by_xla, reason="jaxext.enable() is off"),
        RewriteRule("elsewhere", both, lambda s: not s.has_kernels, _by_xla, reason=NO_KERNELS),
        RewriteRule("inexpressible", both, lambda s: s.equation.obstacle(), _by_xla),
        RewriteRule(
            "gathered by XLA", [lax.gather_p], lambda s: s.gathers == "auto", _by_xla,
            reason="XLA fuses a gather into its consumer, with the same bits",
        ),
        RewriteRule(
            "run by our kernels", both, small_scatters.has_no_index, _by_kernels, "jaxext",
            "with index vectors of length 0, XLA would apply only one update",
        ),
        RewriteRule(
            "fused", add, products.match, products.lower, "jaxext",
            "fused from a gather and a scatter-add", products.objection, "sparse_matmul",
        ),
        RewriteRule(
            "summed by XLA", add, few_bins.match_few_terms, Site.spell_out,
            reason="it has so few terms that XLA's own operations sum each bin in our order",
        ),
        RewriteRule(
            "merged", add, few_bins.match_mergeable, few_bins.merge_then_place, "jaxext",
            "merged: XLA places each bin's sum, so it can add them to a running total",
            few_bins.why_not_merged,
        ),
        RewriteRule(
            "left to XLA", both, small_scatters.match, small_scatters.lower,
            objection=small_scatters.objection,
        ),
        RewriteRule("run by our kernels", both, lambda s: True, _by_kernels, "jaxext", ""),
        RewriteRule(
            "merged", [lax.add_p, add_jaxvals_p], few_bins.match_added, few_bins.add_sums,
            "jaxext", "merged: one call adds each bin's sum to a total", operation="scatter-add",
        ),
        RewriteRule(
            "fused", [sparse.bcoo_dot_general_p, sparse.bcsr_dot_general_p],
            lambda s: s.gathers and s.has_kernels, sparse_arrays.lower, "jaxext",
            "the product of a sparse array", sparse_arrays.objection, "sparse_matmul",
        ),
        RewriteRule(
            "unreduced", unreduced.primitives(), unreduced.match, unreduced.lower,
            reason="its sharding is reduced or unreduced", operation="scatter-add",
        ),
    ]  # fmt: skip


class Decision(NamedTuple):
    rule: RewriteRule | None  # None leaves it to JAX's own rule, whose steps then come here.
    found: object
    objections: tuple[str, ...]  # Of the earlier rules that matched.


def decide(site: Site) -> Decision:
    """The first rule that matches and pays wins. This emits nothing."""
    objections: list[str] = []
    for rule in rules():
        if site.primitive in rule.primitives and (found := rule.match(site)):
            if not (why := rule.objection(site, found)):
                return Decision(rule, found, tuple(objections))
            objections.append(f"not {rule.name}: {why}")
    return Decision(None, None, tuple(objections))


# Why the operation whose steps are being lowered did not win a rule as a whole.
_inherited = contextvars.ContextVar[tuple[str, ...]]("inherited", default=())


def carry_out(site: Site, decision: Decision) -> Results:
    rule, found, objections = decision
    if rule is None:
        return contextvars.copy_context().run(_step_by_step, site, objections)
    reason = "; ".join(filter(None, [*_inherited.get(), *objections, rule.reason.format(found)]))
    with recording(site.ctx, rule.operation or site.equation.title, rule.runner, reason):
        results = rule.lower(site, found)
    if site.primitive in GATHERS_AND_SCATTERS:
        site.winner = rule.name
        lowered_sites(site.ctx)[origin(results[0], [CONSTRAINT])] = site
    return results


def _step_by_step(site: Site, objections: tuple[str, ...]) -> Results:
    _inherited.set(objections)
    return site.by_xla()
