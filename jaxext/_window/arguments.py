"""Starts, weights and coordinates, as users write them."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxext._arguments.arrays import as_array, as_size, known_number
from jaxext._arguments.indices import at_least_32_bits, check_integers, parse_indices
from jaxext._arguments.updates import fit_updates
from jaxext._core.index_rules import without_series
from jaxext._types import Array, ArrayLike, Scalar, Shape
from jaxext._window.modes import WINDOW_MODES, EdgeMode, ModeNames, Modes, parse_modes
from jaxext._window.places import MAX_ORDER, MAX_RANK, MAX_SIDE, MAX_WEIGHTS


def parse_starts(
    starts: ArrayLike, shape: Shape, rank: int | None, what: str, mode: ModeNames
) -> tuple[Array, Modes]:
    """Also gives each axis's mode. `rank` is the number of axes that `what` gives, if any."""
    given, starts = starts, parse_indices(starts, name="starts")
    if jnp.issubdtype(starts.dtype, jnp.floating):
        raise TypeError(
            f"starts must be integers, but got {starts.dtype}. "
            "Use jnp.floor(positions).astype(int), and put the fractions in the weights."
        )
    check_integers(starts, "starts")
    columns = starts.shape[-1] if starts.ndim else 0
    if rank is not None and columns != rank:
        hint = " For one axis, use starts[..., None]." * (rank == 1)
        raise ValueError(
            f"starts of shape {starts.shape} has {columns} columns, but {what} has {rank} entries. "
            f"Give one of each for every axis of a window.{hint}"
        )
    if not 1 <= columns <= min(MAX_RANK, len(shape)):
        raise ValueError(
            f"starts must have from 1 to {min(MAX_RANK, len(shape))} columns for a grid of shape "
            f"{shape}, one for each axis of a window, but has shape {starts.shape}"
        )
    modes = parse_modes(mode, columns, WINDOW_MODES)
    if (
        isinstance(starts, np.ndarray)
        and starts.size
        and abs(starts.astype(float)).max() > MAX_SIDE
    ):
        # Each column must keep its remainder by its own axis.
        exact = np.asarray(given, object)
        periods = [each.period(n) for each, n in zip(modes, shape, strict=False)]
        starts = np.stack(
            [parse_indices(exact[..., a], n, "starts") for a, n in enumerate(periods)], -1
        )
    return starts, modes


def as_sides(sides: int | Sequence[int], rank: int, name: str) -> Shape:
    """One number stands for `rank` of them."""
    each: Any = [sides] * rank if is_one_number(sides) else sides
    return tuple(as_size(side, name) for side in each)


def is_one_number(sides: int | Sequence[int]) -> bool:
    return not isinstance(sides, Sequence) and np.ndim(sides) == 0


def check_sides(sides: Sequence[int]) -> None:
    if any(not jax.export.is_symbolic_dim(side) and side > MAX_SIDE for side in sides):
        raise ValueError(f"windows and their grid have at most {MAX_SIDE} cells along an axis")


def in_32_bits(starts: jax.Array, cells: Shape, modes: Sequence[EdgeMode]) -> jax.Array:
    """Starts that name the same cells."""
    starts = at_least_32_bits(without_series(starts))
    if starts.dtype == np.int32:
        return starts
    periods = jnp.array(
        [mode.period(n) for mode, n in zip(modes, cells, strict=True)], starts.dtype
    )
    repeats = np.array([mode.repeats for mode in modes], ndmin=starts.ndim)
    clipped = jnp.clip(starts, -MAX_SIDE * (starts.dtype.kind == "i"), MAX_SIDE)
    wrapped = starts % lax.broadcast_to_rank(periods, starts.ndim)
    return jnp.where(repeats, wrapped, clipped).astype(np.int32)


def wide_fill(value: Scalar, name: str, grid: Array, grid_name: str) -> bytes:
    """As `fill_in` reads it."""
    number = known_number(value, name).astype(np.complex128)
    if number.imag and grid.dtype.kind != "c":
        raise TypeError(
            f"{name} is complex, but {grid_name} is {grid.dtype}. Cast that to complex."
        )
    return number.tobytes() if number != 0 else b""


def rounded_fill(cval: Scalar, dtype: np.dtype) -> bytes:
    """The nearest value of an integer dtype, or a bool. A NaN gives 0."""
    number = np.nan_to_num(known_number(cval, "cval").real).item()
    if dtype == np.bool_:
        return np.bool_(number).tobytes()
    if isinstance(number, float):
        number = int(number + math.copysign(0.5, number))
    limits = jnp.iinfo(jax.dtypes.canonicalize_dtype(dtype))
    return np.asarray(min(max(number, limits.min), limits.max), limits.dtype).tobytes()


def as_order(order: int) -> int:
    if isinstance(order, jax.core.Tracer):
        raise TypeError("order must be known while tracing: make it a static argument")
    if not hasattr(order, "__index__") or not 0 <= operator.index(order) <= MAX_ORDER:
        raise ValueError(f"order must be an integer from 0 to {MAX_ORDER}, but got {order!r}")
    return operator.index(order)


def as_coordinates(
    coordinates: ArrayLike | Sequence[ArrayLike], shape: Shape
) -> Array | list[Array]:
    """One array for each axis, as a list or a stack."""
    arrays: Array | list[Array]
    if isinstance(coordinates, list | tuple):
        arrays = parts = [as_array(each, "coordinates") for each in coordinates]
        rank = len(parts)
    else:
        parts = [arrays := as_array(coordinates, "coordinates")]
        rank = parts[0].shape[0] if parts[0].ndim else 0
    if jax.export.is_symbolic_dim(rank) or not 1 <= rank <= min(MAX_RANK, len(shape)):
        raise ValueError(
            f"coordinates must have from 1 to {min(MAX_RANK, len(shape))} arrays for a grid of "
            f"shape {shape}, one for each of its first axes, but has {rank}. "
            "For positions of shape (points, d), use positions.T."
        )
    if any(each.dtype.kind == "c" for each in parts):
        raise TypeError("coordinates must be real, but are complex")
    check_sides(shape[:rank])
    return arrays


def as_weights(weights: Sequence[ArrayLike]) -> list[Array]:
    if not isinstance(weights, Sequence):
        raise TypeError(
            "weights must be a list or tuple, with one array for each axis of a window, but got "
            f"{type(weights).__name__}. For one axis, use [weights]."
        )
    return [as_array(each, "weights") for each in weights]


def fitted_weights(weights: Sequence[jax.Array], points: Shape) -> dict[str, jax.Array]:
    fitted = {}
    for axis, each in enumerate(weights):
        name = f"weights[{axis}]"
        if each.dtype.kind == "c":
            raise TypeError(
                f"{name} must be real, but is {each.dtype}. Put a phase in the values, or multiply "
                "the blocks of `patches` and `add_patches`."
            )
        if each.ndim == 0 or (isinstance(each.shape[-1], int) and each.shape[-1] > MAX_WEIGHTS):
            raise ValueError(
                f"{name} must end in an axis of at most {MAX_WEIGHTS} weights, but has shape "
                f"{each.shape}. For wider blocks, use `patches` and `add_patches`."
            )
        fitted[name] = fit_updates(each, (*points, each.shape[-1]), name)
    return fitted
