"""Scatters for which XLA's own loop has our bits, and beats a call."""

import jax
import jax.numpy as jnp

from jaxext._core.ops import Op
from jaxext._core.shapes import may_exceed
from jaxext._core.small_work import Work
from jaxext._lowering.values import barrier
from jaxext._rewrite.site import Results, Site
from jaxext._translate import by_xla
from jaxext._translate.equation import Equation

_FEW_STARTS = 8  # XLA copies so few slices as fast as a call does, however large they are.


def has_no_index(site: Site) -> bool:
    """Whether several updates all go to the first slice, which XLA miscompiles (xla#48716)."""
    form = site.equation.form
    return not (site.equation.is_gather or form.index_map) and may_exceed(form.starts_per_batch, 1)


def match(site: Site) -> str:
    starts = site.equation.form.starts_per_batch
    if site.equation.is_gather or site.gathers != "auto" or jax.export.is_symbolic_dim(starts):
        return ""
    if starts <= 1:
        return "it updates a single slice of each batch, which XLA does in place with the same bits"
    return "XLA's loop has the same bits here, and is faster"


def objection(site: Site, _: object = None) -> str:
    equation, form = site.equation, site.equation.form
    assert equation.op is not None
    if site.platform != "cpu":
        return "its bits could differ" * _may_race(equation)
    is_by_slice = form.starts_per_batch <= _FEW_STARTS or bool(form.span_windows)
    sizes = form.starts_per_batch, 0 if is_by_slice else equation.values.size
    return Work(equation.op, equation.output.dtype, *sizes).objection(keeps_subnormals=False)


def lower(site: Site, _: object) -> Results:
    if site.equation.op in (Op.MIN, Op.MAX) and site.equation.output.dtype.kind == "c":
        return site.spell_out(by_xla.complex_extreme)
    site = site if site.platform == "cpu" else site.with_unique_indices()
    return barrier(site.by_xla()) if may_be_folded(site.equation) else site.by_xla()


def may_be_folded(equation: Equation) -> bool:
    """Whether it has other bits once XLA turns `total + scatter(zeros)` into `scatter(total)`."""
    is_real_sum = equation.op == Op.ADD and jnp.issubdtype(equation.output.dtype, jnp.inexact)
    return is_real_sum and equation.form.starts_per_batch != 1


def _may_race(equation: Equation) -> bool:
    """On a GPU, updates to one element do. So do the steps that XLA takes for complex values."""
    if equation.output.dtype.kind == "c":
        return equation.op not in (Op.ADD, Op.SET) or not equation.form.is_one_slice
    return equation.form.starts_per_batch > 1
