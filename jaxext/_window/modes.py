"""Which cell a place outside the grid stands for. Each axis has a mode that says so."""

import enum
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp

ModeNames: TypeAlias = str | Sequence[str]


class EdgeMode(enum.IntEnum):
    """As OutOfRange in jaxext/types.h."""

    DROP = 0
    CLIP = 1
    WRAP = 2
    MIRROR = 3
    REFLECT = 4

    @property
    def repeats(self) -> bool:
        return self >= EdgeMode.WRAP

    def period(self, n: int) -> int:
        """After how many places the cells of an axis of `n` repeat. It is at least 1."""
        period = {EdgeMode.MIRROR: 2 * n - 2, EdgeMode.REFLECT: 2 * n}.get(self, n)
        return jax.core.max_dim(period, 1)

    def cells(self, places: jax.Array, n: int) -> jax.Array:
        """The cell of each place. One that is dropped lies outside `[0, n)`."""
        if not self.repeats:
            return jnp.clip(places, 0, n - 1) if self == EdgeMode.CLIP else places
        places %= self.period(n)
        return jnp.where(places < n, places, self.period(n) - (self == EdgeMode.REFLECT) - places)


Modes: TypeAlias = tuple[EdgeMode, ...]  # One for each axis.

_REPEATING = {"wrap": EdgeMode.WRAP, "mirror": EdgeMode.MIRROR, "reflect": EdgeMode.REFLECT}
WINDOW_MODES = {"fill": EdgeMode.DROP, "drop": EdgeMode.DROP, "clip": EdgeMode.CLIP} | _REPEATING
CUT = "cut"  # It is a mirror, but a point beyond the first or last cell lies outside.
SPLINE_MODES = {"constant": EdgeMode.DROP, "nearest": EdgeMode.CLIP, **_REPEATING}
SPLINE_MODES |= {CUT: EdgeMode.MIRROR, "grid-constant": EdgeMode.DROP}
SPLINE_MODES |= {"grid-wrap": EdgeMode.WRAP, "grid-mirror": EdgeMode.REFLECT}


def parse_modes(mode: ModeNames, rank: int, known: Mapping[str, EdgeMode]) -> Modes:
    names: Sequence[Any] = mode if isinstance(mode, tuple | list) else [mode] * max(rank, 1)
    if not all(isinstance(name, str) and name in known for name in names):
        raise ValueError(
            f"mode must be one of {', '.join(map(repr, known))}, or a tuple with one for each "
            f"axis, but got {mode!r}"
        )
    if names is mode and len(names) != rank:
        raise ValueError(f"mode has {len(names)} entries, but needs one for each of {rank} axes")
    return tuple(known[name] for name in names[:rank])
