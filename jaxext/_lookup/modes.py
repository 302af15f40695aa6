"""What each public function's `mode` means. JAX's modes differ from function to function."""

from collections.abc import Mapping
from typing import TypeVar

from jax.lax import GatherScatterMode

from jaxext._core.index_rules import WRAP_THEN_DROP, IndexRule, Mode, OutOfRange
from jaxext._types import ModeLike

T = TypeVar("T")

_TAKE = {
    None: WRAP_THEN_DROP,
    "fill": WRAP_THEN_DROP,
    "clip": Mode.of(False, OutOfRange.CLIP),
    "wrap": Mode.of(True, OutOfRange.MODULO),
}

# What a read and a write do out of range.
_AT: dict[str | None, tuple[OutOfRange, OutOfRange]] = {
    "fill": (OutOfRange.DROP, OutOfRange.DROP),
    "drop": (OutOfRange.DROP, OutOfRange.DROP),
    "clip": (OutOfRange.CLIP, OutOfRange.CLIP),
    "wrap": (OutOfRange.MODULO, OutOfRange.MODULO),
    "promise_in_bounds": (OutOfRange.CLIP, OutOfRange.DROP),
}

_ENUM_NAMES = {
    GatherScatterMode.FILL_OR_DROP: "fill",
    GatherScatterMode.CLIP: "clip",
    GatherScatterMode.PROMISE_IN_BOUNDS: "promise_in_bounds",
}


def _look_up(table: Mapping[str | None, T], mode: ModeLike) -> T:
    if not isinstance(mode, str | None) or mode not in table:
        known = ", ".join(repr(name) for name in table if name)
        raise ValueError(f"mode must be None or one of {known}, but got {mode!r}")
    return table[mode]


def take_mode(mode: str | None) -> Mode:
    if mode == "raise":
        raise NotImplementedError(
            "mode='raise' cannot work under jit. Use 'fill', the default, 'clip' or 'wrap'."
        )
    return _look_up(_TAKE, mode)


def at_mode(mode: ModeLike, wrap_negative: bool, default: str = "drop") -> Mode:
    """The modes of `x.at[...]`, which the segment functions and `lax.gather` share."""
    if isinstance(mode, GatherScatterMode):
        mode = _ENUM_NAMES.get(mode, mode)
    read, write = _look_up(_AT, default if mode is None else mode)
    return Mode(IndexRule(bool(wrap_negative), read), IndexRule(bool(wrap_negative), write))
