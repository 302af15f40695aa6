"""Finds `segment_sum(w * x[cols], rows)`, and runs it as one `sparse_matmul`."""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxext import _compat
from jaxext._arguments.arrays import fill_bytes
from jaxext._arguments.indices import at_least_32_bits
from jaxext._core.index_rules import OutOfRange
from jaxext._lookup.modes import at_mode
from jaxext._lowering.values import Context, Typed, apply, is_all_zeros, is_argument, shape_of
from jaxext._product.arguments import MAX_PRODUCT_SIZE
from jaxext._product.places import Pattern, Side
from jaxext._product.primitives import sparse_matmul
from jaxext._rewrite import few_bins, small_scatters
from jaxext._rewrite.nodes import Node
from jaxext._rewrite.site import Results, Site, lowered_sites
from jaxext._rewrite.terms import Terms, terms_of
from jaxext._translate.equation import Equation

_MOST_SEARCHED = 32  # Values, for a gather about which there is something to say.


class Found(NamedTuple):
    gather: Site
    table: Node
    cols: Node
    terms: Terms | None  # None if they are more than a weight times the gathered rows.
    last_step: str  # In making them.


def match(site: Site) -> Found | None:
    """Any sum whose terms come from a gather, so that `explain` can say why it is not fused."""
    sites = lowered_sites(site.ctx)
    updates = Node(site.ctx.module_context.symbol_table, site.values[2])

    def gather_of(node: Node) -> Site | None:
        gather = sites.get(node.resolved().value)
        return gather if gather and gather.equation.is_gather else None

    terms = terms_of(updates, site.equation.values, lambda node: bool(gather_of(node)))
    nodes = [terms.gathered if terms else updates]
    for node in itertools.islice(nodes, _MOST_SEARCHED):
        if gather := gather_of(node):
            table, cols = (node.resolved()._replace(value=value) for value in gather.values)
            return Found(gather, table, cols, terms, updates.step()[0])
        nodes += [x for x in node.step()[2] if shape_of(x.value) == shape_of(updates.value)]
    return None


def objection(site: Site, found: Found) -> str:
    ctx, gather = site.ctx, found.gather.equation
    if not found.terms:
        return (
            f"its terms end in a `{found.last_step}`, and are not one weight times a gathered row"
        )
    if why := why_no_product(ctx) or _misfit(site.equation, gather):
        return why
    if why := why_table_is_too_large(
        ctx, Typed(found.table.resolved().value, gather.operand), gather.values.size
    ):
        return why
    if not is_all_zeros(ctx, site.values[0]):
        return "it does not start from zeros"
    if found.terms.weights and found.terms.weights.head_rank is None:
        return "its weights would be copied"
    if not (found.table.can_be_copied() and found.cols.can_be_copied()):
        return "its table or indices take many steps inside a jitted function"
    if small_scatters.match(site) and not small_scatters.objection(site):
        return "it has few terms"
    is_merged = few_bins.match_mergeable(site) and not few_bins.why_not_merged(site)
    return "it touches few of its rows" * is_merged


def why_no_product(ctx: Context) -> str:
    """What stands in the way of any product that JAX has written."""
    (result,) = ctx.avals_out
    if _compat.lowering.spans_devices(ctx) or result.sharding.mesh.explicit_axes:
        return "it may be sharded; call sparse_matmul, or use shard_map"
    if not jnp.issubdtype(result.dtype, jnp.inexact) or result.dtype.itemsize < 4:
        return f"in {result.dtype}, no product kernel has JAX's bits"
    is_fixed = all(isinstance(x.size, int) and x.size > 0 for x in (*ctx.avals_in, result))
    return "" if is_fixed else "a size is symbolic or zero"


def why_table_is_too_large(ctx: Context, table: Typed, read: int, moves: bool = False) -> str:
    """XLA computes only the `read` values of a table, whereas a call needs all of it in memory.

    An argument of the program lies there already, unless the call `moves` its axes.
    """
    if table.aval.size <= 2 * read or (is_argument(ctx, table.value) and not moves):
        return ""
    return "it reads little of its table, all of which would have to be computed"


def _misfit(scatter: Equation, gather: Equation) -> str:
    for equation in (scatter, gather):
        form, rank = equation.form, equation.values.ndim
        is_by_row = form.span == list(form.collapsed) == list(form.index_map) == [0]
        if not is_by_row or form.batch or form.value_order() != list(range(rank)):
            return "it does not index whole rows of the first axis"
        if equation.indices.ndim != 2 or equation.obstacle():
            return "its indices are not one plain vector"
        sizes = form.n, form.row_size, form.starts_per_batch
        if not all(isinstance(size, int) and size <= MAX_PRODUCT_SIZE for size in sizes):
            return "it is too large, or a size is symbolic"
    drops = at_mode(gather.params["mode"], False).read.out_of_range == OutOfRange.DROP
    if drops and any(fill_bytes(gather.params["fill_value"], gather.output.dtype)):
        return "its gather fills with something other than zero, as jnp.take does; write x[i]"
    return ""


def lower(site: Site, found: Found) -> Results:
    scatter, gather = site.equation, found.gather.equation
    weights = found.terms.weights if found.terms else None
    head_rank = (weights and weights.head_rank) or 0
    write, read = (
        at_mode(site.params["mode"], False).write,
        at_mode(gather.params["mode"], False).read,
    )

    def product(
        rows: jax.Array, x: jax.Array, cols: jax.Array, w: jax.Array | None = None
    ) -> jax.Array:
        rows, cols = (at_least_32_bits(indices).reshape(-1) for indices in (rows, cols))
        if w is not None:
            shape = scatter.values.shape[: head_rank + 1]
            w = jnp.broadcast_to(w.reshape(-1, *shape[1:]), shape)
        sides = Side(rows, rule=write), Side(cols, rule=read, reads_zeros=True)
        return sparse_matmul(w, Pattern(*sides, head_rank=head_rank), x, scatter.form.n)

    inputs = [site.inputs[1], *map(Typed, (found.table.here(), found.cols.here()), gather.inputs)]
    inputs += [Typed(weights.node.here(), weights.aval)] if weights else []
    return [apply(site.ctx, product, inputs)]
