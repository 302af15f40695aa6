"""Replaces the lowering rules of JAX's own primitives."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from jax._src.export._export import _CUSTOM_CALL_TARGETS_GUARANTEED_STABLE
from jax._src.interpreters.mlir import (
    _lowerings,
    _platform_specific_lowerings,
    _uncacheable_primitives,
)
from jax._src.pjit import reshard_p
from jax.extend.core import Primitive

from jaxext._compat.lowering import set_lowering

__all__ = ["exportable", "replaced_lowering", "reshard_p"]


@contextlib.contextmanager
def exportable(targets: Sequence[str]) -> Iterator[None]:
    """Lets `jax.export` store these custom calls with no `disabled_checks`."""
    _CUSTOM_CALL_TARGETS_GUARANTEED_STABLE.update(targets)
    try:
        yield
    finally:
        _CUSTOM_CALL_TARGETS_GUARANTEED_STABLE.difference_update(targets)


@contextlib.contextmanager
def replaced_lowering(primitive: Primitive, rule: Callable[..., Any]) -> Iterator[None]:
    """Lowers one of JAX's primitives by `rule`, which is told the platform and the old rule."""
    tables = _platform_specific_lowerings
    generic = _lowerings[primitive]
    specific = {name: table[primitive] for name, table in tables.items() if primitive in table}
    was_cacheable = primitive not in _uncacheable_primitives
    rules = {
        name: functools.partial(rule, name, specific.get(name, generic).rule)
        for name in ("cpu", "cuda", *specific)
    }
    try:
        for name in specific:
            del tables[name][primitive]
        set_lowering(primitive, rules, functools.partial(rule, "other", generic.rule))
        yield
    finally:
        _lowerings[primitive] = generic
        for name, entry in specific.items():
            tables[name][primitive] = entry
        if was_cacheable:
            _uncacheable_primitives.discard(primitive)
