"""Puts the entries of several matrices together, and gives each value of each matrix a code."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from jaxext._matrices.compress import sorted_on_host
from jaxext._matrices.formats import Triplets
from jaxext._product.arguments import MAX_PRODUCT_SIZE
from jaxext._product.places import CodedRows


def encode(matrices: Sequence[Triplets]) -> tuple[CodedRows, CodedRows]:
    """The matrices, and their transposes, which have None for each array that is the same.

    A row's entries are in order of their columns, then of the matrices, and then as given.
    """
    (height, width), dtype = matrices[0].shape, _common_dtype(matrices)
    data = np.concatenate([np.asarray(each.data, dtype) for each in matrices])
    rows = np.concatenate([np.asarray(each.rows, np.int64) for each in matrices])
    cols = np.concatenate([np.asarray(each.cols, np.int64) for each in matrices])
    owners = np.repeat(np.arange(len(matrices), dtype=np.uint32), [len(x.data) for x in matrices])
    kept = np.flatnonzero((rows >= 0) & (rows < height) & (cols >= 0) & (cols < width))
    if len(kept) > MAX_PRODUCT_SIZE:
        raise ValueError(
            f"the matrices have {len(kept)} entries, and the most is {MAX_PRODUCT_SIZE}"
        )

    kept = kept[sorted_on_host(cols[kept], width)[1]]
    row_starts, by_row = sorted_on_host(rows[kept], height)
    data, rows, cols, owners = (x[kept[by_row]] for x in (data, rows, cols, owners))
    col_starts, by_col = sorted_on_host(cols, width)
    cols, partners = cols.astype(np.uint32), rows[by_col].astype(np.uint32)
    parts = (data.real, data.imag) if dtype.kind == "c" else (data,)
    codes, firsts = _numbered(owners, *(part.view(f"u{part.itemsize}") for part in parts))

    # If the entries lie symmetrically, a code can also say what is in the mirrored place.
    if np.array_equal(row_starts, col_starts) and np.array_equal(cols, partners):
        codes, firsts = _numbered(codes, codes[by_col])
        transposed_codes, transposed_firsts = codes, by_col[firsts]
    else:
        transposed_codes, transposed_firsts = codes[by_col], firsts
    own = CodedRows(row_starts, cols, codes, data[firsts], owners[firsts])
    mirrored = data[transposed_firsts], owners[transposed_firsts]
    transposed = CodedRows(col_starts, partners, transposed_codes, *mirrored)
    pairs = zip(own, transposed, strict=True)
    return own, CodedRows(*(None if x.tobytes() == y.tobytes() else y for x, y in pairs))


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

    def ranked(key: np.ndarray) -> tuple[np.ndarray, int]:
        distinct = np.unique(key)
        return np.searchsorted(distinct, key), len(distinct)

    ranks, count = ranked(keys[0])
    for key in keys[1:]:
        own, own_count = ranked(key)
        ranks, count = ranked(ranks * own_count + own)
    firsts = np.full(count, len(ranks))
    np.minimum.at(firsts, ranks, np.arange(len(ranks)))
    order = np.argsort(firsts)
    return np.argsort(order).astype(np.min_scalar_type(max(count - 1, 0)))[ranks], firsts[order]
