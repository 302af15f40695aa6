"""`spline`: `map_coordinates` for a grid that is read many times."""

import dataclasses

import jax
import jax.numpy as jnp

from jaxext._arguments.arrays import as_array, known_number
from jaxext._arguments.pickles import PickledByFields
from jaxext._types import ArrayLike, Scalar, Shape
from jaxext._window.arguments import as_coordinates, as_order, check_sides
from jaxext._window.coordinates import Coordinates, Settings, prefiltered, read_at
from jaxext._window.modes import ModeNames


def spline(
    input: ArrayLike, order: int, mode: ModeNames = "constant", cval: Scalar = 0.0
) -> "Spline":
    """Prefilters a grid once. Called on coordinates, the result has `map_coordinates`' bits.

    Args:
        input, order, cval: as for `map_coordinates`.
        mode: as for `map_coordinates`. One mode makes every axis one of the grid. A tuple makes as
            many as it has entries, and the rest are channels.

    >>> curve = jaxext.spline(jnp.array([1.0, 5.0, 2.0]), 3)
    >>> round(curve([[1.0]]).item(), 4)
    5.0
    """
    input, order = as_array(input, "input"), as_order(order)
    rank = min(len(mode), input.ndim) if isinstance(mode, tuple | list) else input.ndim
    check_sides(input.shape[:rank])
    settings = Settings.of(input, rank, order, mode, cval, prefilter=True)
    coefficients = prefiltered(input, settings) if settings.prefilters else None
    is_needed = coefficients is None or not jnp.issubdtype(input.dtype, jnp.inexact)
    names = (mode,) * rank if isinstance(mode, str) else tuple(mode)
    dtype = jax.dtypes.canonicalize_dtype(input.dtype).name
    number = known_number(cval, "cval").item()
    number = repr(int(number) if isinstance(number, int) else complex(number))
    kept = jnp.asarray(input) if is_needed else None
    return Spline(kept, coefficients, input.shape, order, names, dtype, number)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Spline(PickledByFields):
    """What `spline` returns: a pytree with the grid's `shape`, its `order` and its `modes`.

    >>> image = jaxext.spline(jnp.ones((8, 8, 3)), 3, ("mirror", "mirror"))
    >>> jax.jit(lambda image, where: image(where))(image, jnp.ones((2, 5))).shape
    (5, 3)
    """

    __module__ = "jaxext"

    _input: jax.Array | None  # If it needs no filter, or is of integers, which are read exactly.
    _coefficients: jax.Array | None
    shape: Shape = jax.tree.static()
    order: int = jax.tree.static()
    modes: tuple[str, ...] = jax.tree.static()
    _dtype: str = jax.tree.static()
    _cval: str = jax.tree.static()  # As text, a NaN equals itself.

    def __call__(self, coordinates: Coordinates) -> jax.Array:
        """The values at `coordinates`, which are as for `map_coordinates`."""
        coordinates = as_coordinates(coordinates, self.shape)
        if len(coordinates) != len(self.modes):
            raise ValueError(
                f"this spline has {len(self.modes)} axes, but there are coordinates for "
                f"{len(coordinates)}. If the others are channels, give `spline` a tuple of "
                f"{len(coordinates)} modes."
            )
        like = jax.ShapeDtypeStruct(self.shape, self._dtype)
        cval = int(self._cval) if self._cval.lstrip("-").isdigit() else complex(self._cval)
        settings = Settings.of(like, len(self.modes), self.order, self.modes, cval, prefilter=True)
        return read_at(self._input, self._coefficients, coordinates, settings)

    def __repr__(self) -> str:
        return f"Spline(shape={self.shape}, order={self.order}, modes={self.modes})"
