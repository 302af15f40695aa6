"""Lets a transpose rule see the total that its result is about to be added to."""

from collections.abc import Callable
from typing import Any

from jax._src.interpreters.ad import GradAccum, NullAccum, ValAccum, fancy_transposes
from jax.extend.core import Primitive
from jax.interpreters import ad


def transpose_into_totals(primitive: Primitive, add: Callable[..., Any]) -> None:
    """`add(number of the input, its total, cotangent, *inputs, **params)` gives the new total.

    It may give None, to leave that input to the usual rule.
    """

    def rule(cotangent: Any, *inputs: Any, **params: Any) -> None:
        plain = [ad.UndefinedPrimal(x.aval) if isinstance(x, GradAccum) else x for x in inputs]
        usual = None
        for number, x in enumerate(inputs):
            if not isinstance(x, GradAccum) or isinstance(x, NullAccum):
                continue
            if isinstance(x, ValAccum) and ad.Zero not in (type(x.val), type(cotangent)):
                if (total := add(number, x.val, cotangent, *plain, **params)) is not None:
                    x.val = total
                    continue
            usual = usual or ad.primitive_transposes[primitive](cotangent, *plain, **params)
            x.accum(usual[number])

    fancy_transposes[primitive] = rule
