"""A product's entries, weights and dense arrays, as users write them."""

import dataclasses

import jax
import numpy as np

from jaxext._arguments.arrays import as_array
from jaxext._arguments.indices import parse_indices
from jaxext._core.index_rules import DROP
from jaxext._lookup.arguments import Packed, pack_for_jit, unpack_lookup
from jaxext._lookup.places import Indexing
from jaxext._lookup.plans import IndicesLike, Plan
from jaxext._product.places import Pattern, Side
from jaxext._types import Array, ArrayLike

MAX_PRODUCT_SIZE = 2**31 - 1  # As in jaxext/types.h.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class PackedSide:
    packed: Packed
    in_range: bool = jax.tree.static()


def pack_side(indices: IndicesLike, n: int, name: str) -> PackedSide:
    """Carries indices into a jitted function, with whether they are known to hold no padding."""
    if isinstance(indices, Plan):
        in_range = indices.rule is None
    else:
        indices = parse_indices(indices, n, name)
        is_table = (
            isinstance(indices, np.ndarray) and indices.dtype.kind in "iu" and indices.size > 0
        )
        in_range = is_table and isinstance(n, int) and 0 <= indices.min() <= indices.max() < n
    return PackedSide(pack_for_jit(indices, n, DROP.write, name), bool(in_range))


def unpack_pattern(rows: PackedSide, cols: PackedSide, *, rows_are_sorted: bool = False) -> Pattern:
    def unpack(side: PackedSide, name: str, is_sorted: bool) -> Side:
        indices, indexing, order = unpack_lookup(side.packed, Indexing(0, DROP), name)
        return Side(indices, order, None, is_sorted, indexing.known, reads_zeros=side.in_range)

    pattern = Pattern(unpack(rows, "rows", rows_are_sorted), unpack(cols, "cols", False))
    check_entries(pattern.rows.indices, pattern.cols.indices)
    return pattern


def check_entries(rows: Array, cols: Array) -> None:
    if rows.ndim != 1 or rows.shape != cols.shape:
        raise ValueError(
            f"rows and cols must both have shape (m,), but have {rows.shape} and {cols.shape}"
        )


def as_dense(x: ArrayLike, name: str) -> Array:
    x = as_array(x, name)
    if x.ndim == 0:
        raise ValueError(f"{name} must have an axis for the indices to pick from, but is a scalar")
    return x


def fit_weights(weights: jax.Array, m: int, shape: tuple[int, ...]) -> jax.Array:
    given, full = weights.shape, (m, *shape[1:])
    while 1 < weights.ndim <= len(full) and weights.shape[-1] == 1:  # As in `w[:, None]`.
        weights = weights.squeeze(-1)
    if weights.ndim == 0 or weights.shape != full[: weights.ndim]:
        fitting = " or ".join(str(full[:rank]) for rank in range(1, len(full) + 1))
        raise ValueError(
            f"for {m} entries and x of shape {shape}, weights must have shape {fitting}, "
            f"but has shape {given}"
        )
    return weights
