"""Sums from zeros that may be added to a total, at a cost that follows the updates.

XLA gets that cost by turning `total + scatter(zeros)` into a scatter on `total`. This keeps our
bits only if the updates are merged first, so that each bin has a single one that is not +0. Where
the addition is in sight, one call does it all.
"""

import dataclasses
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.mlir import ir

from jaxext import _compat
from jaxext._core.small_work import FEW_VALUES, MOST_UPDATES_IN_ONE_RUN
from jaxext._lookup import running_totals
from jaxext._lookup.places import Lookup
from jaxext._lookup.slices import ADD_SUMS
from jaxext._lowering.values import is_all_zeros, made_by, runs_once
from jaxext._native import backends
from jaxext._rewrite.site import Results, Site, lowered_sites
from jaxext._rewrite.small_scatters import may_be_folded
from jaxext._translate import by_xla
from jaxext._translate.equation import inverse
from jaxext._translate.form import Columns

_MOST_SPELLED_OUT = 16  # Sums in one program.
_BYTES_FOR_A_CALL = 16 << 10  # XLA writes and adds this many in the time that a call takes.
_BYTES_FOR_A_WAKE = 4 << 20  # And this many while its threads wake, as more steps may make them.


def _is_plain_sum(site: Site) -> bool:
    equation = site.equation
    sizes = equation.values.size, equation.operand.size
    is_fixed = all(isinstance(size, int) and size > 0 for size in sizes)
    is_alone = site.gathers == "auto" and not _compat.lowering.spans_devices(site.ctx)
    return is_fixed and is_alone and may_be_folded(equation)


def match_few_terms(site: Site) -> Callable[..., jax.Array] | None:
    """On a CPU, a small loop with no call in it is compiled as one kernel."""
    equation = site.equation
    if site.platform != "cpu" or runs_once(site.ctx) or not _is_plain_sum(site):
        return None
    is_few = equation.values.size <= FEW_VALUES and equation.form.m <= MOST_UPDATES_IN_ONE_RUN
    if not is_few or equation.output.sharding.mesh.explicit_axes:
        return None
    # Each takes XLA three times as long to compile as a call, and gains little in a long loop.
    earlier = [each for each in lowered_sites(site.ctx).values() if each.winner == "summed by XLA"]
    if len(earlier) >= _MOST_SPELLED_OUT:
        return None
    is_half = equation.output.dtype.itemsize < 4
    if is_all_zeros(site.ctx, site.values[0]):
        return by_xla.add_merged if is_half or _is_sparse(site) else None
    return by_xla.add_and_round_once if is_half else None


def match_mergeable(site: Site) -> bool:
    if not (_is_plain_sum(site) and is_all_zeros(site.ctx, site.values[0])):
        return False
    # On a GPU, XLA loops over complex values, and must be able to drop a bin's other updates.
    equation, clips = site.equation, site.params["mode"] == lax.GatherScatterMode.CLIP
    can_place = equation.output.dtype.kind != "c" and not (equation.form.span_windows or clips)
    return site.platform == "cpu" or can_place


def _is_sparse(site: Site, margin: int = 1, spare_bytes: int = 0) -> bool:
    form, itemsize = site.equation.form, site.equation.output.dtype.itemsize
    in_bin = itemsize * math.prod(form.shape[axis] for axis in [*form.outer, *form.inner])
    return running_totals.is_sparse(form.n - spare_bytes // in_bin, form.m, in_bin, margin)


def why_not_merged(site: Site, _: object = None) -> str:
    """Merging is wasted if no total follows, so it must cost next to nothing."""
    may_wake = site.platform == "cpu" and runs_once(site.ctx)
    is_cheap = _is_sparse(site, 8, _BYTES_FOR_A_WAKE if may_wake else _BYTES_FOR_A_CALL)
    return "" if is_cheap else "it touches many of its bins"


def merge_then_place(site: Site, _: object = None) -> Results:
    form, backend = site.equation.form, backends.backend_for(site.platform)

    def merge(columns: Columns, updates: jax.Array) -> tuple[jax.Array, Lookup]:
        lookup, order = form.lookup(columns, site.equation.rules(is_final=True)), form.value_order()
        sums, firsts = running_totals.merge(backend, updates.transpose(order), lookup, form.n)
        return sums.transpose(inverse(order)), firsts

    def only_firsts(_: jax.Array, columns: Columns, updates: jax.Array) -> jax.Array:
        is_first = merge(columns, updates)[1].indices < form.n  # XLA merges the two equal calls.
        is_first = is_first.transpose(inverse([*form.index_batch, *form.queries]))
        return jnp.where(is_first[..., None], jnp.stack(columns, -1), -1)

    sums = site.apply(lambda _, *arrays: merge(*arrays)[0], site.equation.values)
    if site.platform == "cpu":
        return site.by_xla(*site.values[:2], sums)
    indices = site.apply(only_firsts, site.equation.indices)
    return site.with_unique_indices().by_xla(site.values[0], indices, sums)


def match_added(site: Site) -> Site | None:
    """For an addition of such a sum: its scatter, with the other operand in place of the zeros."""
    sites, shapes = lowered_sites(site.ctx), {aval.shape for aval in site.ctx.avals_in}
    if not site.is_on_one_cpu or len(shapes) > 1:
        return None
    if all(_is_merged_chain(sites, value) for value in site.values):
        return None  # A call would stop XLA from folding them all into the total that follows.
    for total, value in site.values, site.values[::-1]:
        sum_ = sites.get(value)
        if sum_ and sum_.primitive is lax.scatter_add_p and _pays_to_add_in_place(sum_):
            return dataclasses.replace(sum_, values=[total, *sum_.values[1:]])
    return None


def _is_merged_chain(sites: dict[ir.Value, Site], value: ir.Value) -> bool:
    """Whether it is a merged sum, or an addition of one that was left to XLA."""
    terms = addition.operands if (addition := made_by(value, "add")) else [value]
    return any(term in sites and sites[term].winner == "merged" for term in terms)


def _pays_to_add_in_place(site: Site) -> bool:
    is_spelled_out = site.winner == "summed by XLA"
    if not match_mergeable(site) or is_spelled_out or not site.equation.suits_slices():
        return False
    is_small = site.equation.values.size <= min(2 * site.equation.operand.size, FEW_VALUES)
    return (is_small and site.winner == "run by our kernels") or _is_sparse(
        site, 1, _BYTES_FOR_A_CALL
    )


def add_sums(_: Site, scatter: Site) -> Results:
    return scatter.by_kernels(ADD_SUMS)
