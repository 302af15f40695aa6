"""Scatters for which XLA's own loop has our bits, and beats a call."""

import math

import jax
import jax.numpy as jnp

from jaxext._core.ops import Op
from jaxext._core.shapes import may_exceed
from jaxext._lowering.values import barrier
from jaxext._rewrite.site import Results, Site
from jaxext._translate import by_xla
from jaxext._translate.equation import Equation

MOST_UPDATES_IN_ONE_RUN = 63  # A run holds 64 terms, and the bin's own value is the first.
# Up to either of these, XLA's plain loop, which it fuses with its neighbours, beats a call.
FEW_VALUES, _FEW_STARTS = 1 << 15, 8


def has_no_index(site: Site) -> bool:
    """Whether several updates all go to the first slice, which XLA miscompiles (xla#48716)."""
    form = site.equation.form
    return not (site.equation.is_gather or form.index_map) and may_exceed(form.starts_per_batch, 1)


def match(site: Site) -> str:
    starts = site.equation.form.starts_per_batch
    if site.gathers != "auto" or jax.export.is_symbolic_dim(starts):
        return ""
    if starts <= 1:
        return "it updates a single slice of each batch, which XLA does in place with the same bits"
    return "XLA's loop has the same bits here, and is faster"


def objection(site: Site, _: object = None) -> str:
    form, size = site.equation.form, site.equation.values.size
    if not _xla_has_our_bits(site.equation, site.platform):
        return "its bits could differ"
    is_small = not jax.export.is_symbolic_dim(size) and size <= FEW_VALUES
    return (
        ""
        if is_small or form.starts_per_batch <= _FEW_STARTS or form.span_windows
        else "it is large"
    )


def lower(site: Site, _: object) -> Results:
    if site.equation.op in (Op.MIN, Op.MAX) and site.equation.output.dtype.kind == "c":
        return site.spell_out(by_xla.complex_extreme)
    return barrier(site.by_xla()) if may_be_folded(site.equation) else site.by_xla()


def may_be_folded(equation: Equation) -> bool:
    """Whether it has other bits once XLA turns `total + scatter(zeros)` into `scatter(total)`."""
    is_real_sum = equation.op == Op.ADD and jnp.issubdtype(equation.output.dtype, jnp.inexact)
    return is_real_sum and equation.form.starts_per_batch != 1


def _xla_has_our_bits(equation: Equation, platform: str) -> bool:
    """XLA's scatter is a sequential loop on a CPU. On a GPU, updates to one element race."""
    dtype, op, starts = equation.output.dtype, equation.op, equation.form.starts_per_batch
    is_complex = jnp.issubdtype(dtype, jnp.complexfloating)
    if is_complex and op in (Op.MIN, Op.MAX, Op.MULTIPLY):
        # `lower` gives it our comparison, but it contracts the steps of a product.
        return platform == "cpu" and op != Op.MULTIPLY
    if platform != "cpu":
        # With complex values, it takes a loop or two scatters for anything but one slice.
        return starts <= 1 and not (is_complex and math.prod(equation.indices.shape[:-1]) != 1)
    if op in (Op.ADD, Op.MULTIPLY) and jnp.issubdtype(dtype, jnp.inexact):
        # It rounds narrow types after each term, where we round once.
        return starts <= (MOST_UPDATES_IN_ONE_RUN if dtype.itemsize >= 4 else 1)
    return op in (Op.ADD, Op.MULTIPLY, Op.SET, Op.MIN, Op.MAX)
