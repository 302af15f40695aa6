"""Starts, modes and weights, as users write them."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxext._arguments.arrays import as_array
from jaxext._arguments.indices import at_least_32_bits, check_integers, parse_indices
from jaxext._arguments.updates import fit_updates
from jaxext._core.index_rules import OutOfRange, without_series
from jaxext._types import Array, ArrayLike, Shape
from jaxext._window.places import MAX_RANK, MAX_SIDE, MAX_WEIGHTS, Framing, Windows

_MODES = {
    "fill": OutOfRange.DROP,
    "drop": OutOfRange.DROP,
    "clip": OutOfRange.CLIP,
    "wrap": OutOfRange.MODULO,
}


def window_mode(mode: str) -> OutOfRange:
    if not isinstance(mode, str) or mode not in _MODES:
        raise ValueError(f"mode must be one of {', '.join(map(repr, _MODES))}, but got {mode!r}")
    return _MODES[mode]


def parse_starts(starts: ArrayLike, shape: tuple[int, ...], rank: int | None, what: str) -> Array:
    """`rank` is the number of axes that `what` has given, if it has."""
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
    if (
        isinstance(starts, np.ndarray)
        and starts.size
        and abs(starts.astype(float)).max() > MAX_SIDE
    ):
        # Each column must keep its remainder by its own axis.
        exact = np.asarray(given, object)
        return np.stack(
            [parse_indices(exact[..., a], shape[a], "starts") for a in range(columns)], -1
        )
    return starts


def as_windows(starts: jax.Array, shape: tuple[int, ...], size: Shape, mode: OutOfRange) -> Windows:
    """Brings the starts within 32 bits, with room to add an offset."""
    cells = shape[: starts.shape[-1]]
    for side in (*cells, *size):
        if not jax.export.is_symbolic_dim(side) and side > MAX_SIDE:
            raise ValueError(f"windows and their grid have at most {MAX_SIDE} cells along an axis")
    starts = at_least_32_bits(without_series(starts))
    if starts.dtype != np.int32 and mode == OutOfRange.MODULO:
        sides = jnp.maximum(jnp.array(cells), 1).astype(starts.dtype)
        starts %= lax.broadcast_to_rank(sides, starts.ndim)
    elif starts.dtype != np.int32:
        starts = jnp.clip(starts, -MAX_SIDE * (starts.dtype.kind == "i"), MAX_SIDE)
    return Windows(starts.astype(np.int32), Framing(mode))


def as_weights(weights: Sequence[ArrayLike]) -> list[Array]:
    if not isinstance(weights, Sequence):
        raise TypeError(
            "weights must be a list or tuple, with one array for each axis of a window, but got "
            f"{type(weights).__name__}. For one axis, use [weights]."
        )
    return [as_array(each, "weights") for each in weights]


def fitted_weights(weights: Sequence[jax.Array], starts: jax.Array) -> dict[str, jax.Array]:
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
        fitted[name] = fit_updates(each, (*starts.shape[:-1], each.shape[-1]), name)
    return fitted
