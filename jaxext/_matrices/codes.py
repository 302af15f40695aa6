"""Puts the entries of several matrices together, and gives each value of each matrix a code."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from jaxext._matrices.compress import sorted_on_host, transposed_on_host, with_padding_at
from jaxext._matrices.formats import Triplets
from jaxext._product.arguments import MAX_PRODUCT_SIZE
from jaxext._product.places import CodedRows

_MIXER = np.uint64(0x9E3779B97F4A7C15)  # Odd, and 2^64 over the golden ratio.


def encode(matrices: Sequence[Triplets]) -> tuple[CodedRows, CodedRows]:
    """The matrices, and their transposes, which have None for each array that is the same.

    A row's entries are in order of their columns, then of the matrices, and then as given.
    """
    (height, width), dtype = matrices[0].shape, _common_dtype(matrices)
    if (count := sum(len(each.data) for each in matrices)) > MAX_PRODUCT_SIZE:
        raise ValueError(f"the matrices have {count} entries, and the most is {MAX_PRODUCT_SIZE}")
    data = np.concatenate([np.asarray(each.data, dtype) for each in matrices])
    padded = (with_padding_at(each.shape, each.rows, each.cols, np) for each in matrices)
    rows, cols = map(np.concatenate, zip(*padded, strict=True))
    owners = np.repeat(np.arange(len(matrices), dtype=np.uint32), [len(x.data) for x in matrices])

    places = rows.astype(np.int64) * (width + 1) + cols
    if (places[1:] < places[:-1]).any() or (rows == height).any():
        order = sorted_on_host(cols, width + 1)[1]
        starts, by_row = sorted_on_host(rows[order], height + 1)
        order = order[by_row[: starts[height]]]
        data, rows, cols, owners = (x[order] for x in (data, rows, cols, owners))
    row_starts = np.searchsorted(rows, np.arange(height + 1, dtype=np.int32)).astype(np.uint32)
    col_starts, partners, by_col = transposed_on_host(row_starts, cols, width)
    cols, partners = cols.view(np.uint32), partners.view(np.uint32)
    parts = (data.real, data.imag) if dtype.kind == "c" else (data,)
    codes, firsts = _numbered(owners, *(part.view(f"u{part.itemsize}") for part in parts))

    # If the entries lie symmetrically, a code can also say what is in the mirrored place.
    if np.array_equal(row_starts, col_starts) and np.array_equal(cols, partners):
        if len(firsts) < len(codes):
            codes, firsts = _numbered(codes, codes[by_col])
        transposed_codes, transposed_firsts = codes, by_col[firsts]
    else:
        transposed_codes, transposed_firsts = codes[by_col], firsts
    own = CodedRows(row_starts, cols, codes, data[firsts], owners[firsts])
    mirrored = data[transposed_firsts], owners[transposed_firsts]
    transposed = CodedRows(col_starts, partners, transposed_codes, *mirrored)
    pairs = zip(own, transposed, strict=True)
    return own, CodedRows(*(None if _is_same(x, y) else y for x, y in pairs))


def _is_same(x: np.ndarray, y: np.ndarray) -> bool:
    words = f"u{min(x.itemsize, 8)}"
    return np.array_equal(x.view(words), y.view(words))


def _common_dtype(matrices: Sequence[Triplets]) -> np.dtype:
    given = [jax.dtypes.canonicalize_dtype(each.data.dtype) for each in matrices]
    with jax.numpy_dtype_promotion("standard"):
        dtype = jnp.result_type(*given)
    # Without x64, no integer holds both uint32 and int32. Products are in floats anyway.
    would_wrap = dtype.kind in "iu" and not all(np.can_cast(each, dtype) for each in given)
    return jnp.result_type(float) if would_wrap else dtype


def _numbered(*keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Numbers the different tuples of keys, and says where each first is.

    They are in order of those places, so values that do not repeat are later read in order.
    """
    positions = np.arange(len(keys[0]), dtype=np.uint32)
    firsts = _first_equals(positions, keys)
    (distinct,) = np.nonzero(firsts == positions)
    numbers = np.empty(len(firsts), np.min_scalar_type(max(len(distinct) - 1, 0)))
    numbers[distinct] = np.arange(len(distinct))
    return numbers[firsts], distinct


def _first_equals(positions: np.ndarray, keys: Sequence[np.ndarray], salt: int = 1) -> np.ndarray:
    """For each position, the first with its keys.

    NumPy sorts integers far faster than it sorts positions by keys, so each is packed with a hash.
    """
    packed = np.full(len(positions), salt, np.uint64)
    for key in keys:
        packed ^= key
        packed ^= packed >> 32
        packed *= _MIXER
    packed &= ~np.uint64(0xFFFFFFFF)
    packed |= np.arange(len(positions), dtype=np.uint32)
    packed.sort()
    is_repeat = np.append(False, (packed[1:] ^ packed[:-1]) >> 32 == 0)[: len(packed)]
    (repeats,) = np.nonzero(is_repeat)
    # Each run of repeats follows the first entry with its hash.
    leaders = np.maximum.accumulate(np.where(is_repeat[repeats - 1], 0, repeats - 1))
    own, first = (packed[x].astype(np.uint32) for x in (repeats, leaders))
    firsts = positions.copy()
    firsts[own] = positions[first]
    if (others := own[np.any([key[own] != key[first] for key in keys], 0)]).size:
        others.sort()
        firsts[others] = _first_equals(positions[others], [key[others] for key in keys], salt + 1)
    return firsts
