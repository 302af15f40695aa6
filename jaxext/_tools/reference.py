"""The bits that every back end must give, in NumPy.

Except in the products, arrays are in the canonical form of one batch: `(outer, n or m, inner)`.
A dropped index has bin n.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np

RUN = 64


def gather(operand: np.ndarray, bins: np.ndarray, fill: object) -> np.ndarray:
    outer, _, inner = operand.shape
    return np.concatenate([operand, np.full((outer, 1, inner), fill, operand.dtype)], 1)[:, bins]


def _combine_runs(
    bins: np.ndarray,
    terms: np.ndarray,
    n: int,
    combine: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> np.ndarray:
    """Replaces each run of a bin's terms by one, until one is left. `bins` is sorted."""
    while len(bins) > n:
        places = (np.arange(len(bins)) - np.searchsorted(bins, bins)) % RUN
        runs, totals = np.cumsum(places == 0) - 1, terms[places == 0]
        for place in range(1, places.max() + 1):
            now = np.flatnonzero(places == place)
            totals[runs[now]] = combine(totals[runs[now]], terms[now])
        bins, terms = bins[places == 0], totals
    return terms


def _multiply(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """A complex factor of exactly 1 + 0i is skipped."""
    if not np.iscomplexobj(a):
        return a * b
    a_is_one, b_is_one = ((x == 1) & ~np.signbit(x.imag) for x in (a, b))
    return np.where(a_is_one, b, np.where(b_is_one, a, times(a, b)))


def _extreme(bins: np.ndarray, terms: np.ndarray, n: int, sign: int) -> np.ndarray:
    """Sorts each bin's terms from the winner down: NaN, then by value, then +0 above -0."""
    columns = terms.reshape(len(bins), -1)
    if terms.dtype.kind in "biu":
        keys = [~columns if sign > 0 else columns]
    else:
        wide = columns.astype(np.complex128)
        signs = np.copysign(1, wide.imag), np.copysign(1, wide.real)
        parts = [-sign * key for key in (*signs, wide.imag, wide.real)]
        keys = [*(np.where(np.isnan(wide), 0, part) for part in parts), ~np.isnan(wide)]
    order = np.lexsort([*keys, np.broadcast_to(bins[:, None], columns.shape)], axis=0)
    winners = np.take_along_axis(columns, order[np.searchsorted(bins, np.arange(n))], 0)
    return winners.reshape(n, *terms.shape[1:])


def scatter(op: str, operand: np.ndarray, bins: np.ndarray, updates: np.ndarray) -> np.ndarray:
    """`op` is "add", "multiply", "set", "min" or "max"."""
    n = operand.shape[1]
    if operand.size == 0:
        return operand
    bins = np.concatenate([np.arange(n), bins])
    order = np.argsort(bins, kind="stable")[: np.count_nonzero(bins < n)]
    bins, terms = bins[order], np.concatenate([operand, updates], 1).swapaxes(0, 1)[order]
    with np.errstate(all="ignore"):
        match op:
            case "set":
                result = terms[np.searchsorted(bins, np.arange(n), side="right") - 1]
            case "add" | "multiply":
                is_half = operand.dtype.name in ("float16", "bfloat16")
                wide = terms.astype(np.float32) if is_half else terms
                result = _combine_runs(bins, wide, n, np.add if op == "add" else _multiply)
            case "min":
                result = _extreme(bins, terms, n, -1)
            case "max":
                result = _extreme(bins, terms, n, 1)
            case _:
                raise ValueError(f"the reference has no operation {op!r}")
        return result.astype(operand.dtype).swapaxes(0, 1)


def scatter_rows(op: str, operand: np.ndarray, bins: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`scatter` along the first axis of arrays of any rank."""
    shaped = operand.reshape(1, len(operand), -1), bins.ravel(), rows.reshape(1, bins.size, -1)
    return scatter(op, *shaped).reshape(operand.shape)


def _widened(x: np.ndarray) -> np.ndarray:
    return x.astype(np.float32) if x.dtype.itemsize < 4 else x


def times(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """NumPy's own complex product may be contracted, and makes a real factor complex."""
    a, b = sorted(map(_widened, (a, b)), key=np.iscomplexobj)
    with np.errstate(all="ignore"):
        if not np.iscomplexobj(b):
            return a * b
        real, imag = a.real * b.real, a.real * b.imag
        if np.iscomplexobj(a):
            real, imag = real - a.imag * b.imag, imag + a.imag * b.real
    return np.stack([real, imag], -1).view(b.dtype)[..., 0]


def _entries_within(rows: np.ndarray, cols: np.ndarray, n_rows: int, n_cols: int) -> np.ndarray:
    return np.flatnonzero((rows >= 0) & (rows < n_rows) & (cols >= 0) & (cols < n_cols))


def sparse_matmul(
    weights: np.ndarray | None, rows: np.ndarray, cols: np.ndarray, x: np.ndarray, n: int
) -> np.ndarray:
    kept = _entries_within(rows, cols, n, len(x))
    terms = _widened(x[cols[kept]])
    if weights is not None:
        terms = times(np.expand_dims(weights[kept], tuple(range(weights.ndim, x.ndim))), terms)
    sums = np.zeros((n, *x.shape[1:]), terms.dtype)
    if terms.size:
        sums = scatter_rows("add", sums, rows[kept].astype(int), terms)
    with np.errstate(over="ignore"):
        return sums.astype(x.dtype) if x.dtype.itemsize < 4 else sums


def sampled_dot(
    a: np.ndarray, rows: np.ndarray, b: np.ndarray, cols: np.ndarray, keep: int
) -> np.ndarray:
    kept = _entries_within(rows, cols, len(a), len(b))
    terms = times(a[rows[kept]], b[cols[kept]])
    dots = np.zeros((len(rows), *a.shape[1 : keep + 1]), terms.dtype)
    with np.errstate(all="ignore"):
        if terms.size:
            terms = np.moveaxis(terms.reshape(*terms.shape[: keep + 1], -1), -1, 0)
            sums = [terms[j::32].cumsum(0)[-1] for j in range(min(len(terms), 32))]
            for half in (16, 8, 4, 2, 1):
                sums = [
                    functools.reduce(np.add, sums[j::half]) for j in range(min(len(sums), half))
                ]
            dots[kept] = sums[0]
        return dots.astype(a.dtype) if a.dtype.itemsize < 4 else dots


def multiply_add(
    product: np.ndarray, y: np.ndarray, alpha: np.ndarray, beta: np.ndarray
) -> np.ndarray:
    with np.errstate(all="ignore"):
        return times(alpha, product) + times(beta, y)


def bilinear_forms(
    a: np.ndarray, b: np.ndarray, entries: Sequence[np.ndarray], count: int
) -> np.ndarray:
    """`entries` is each one's value, row, column and matrix, in the order of a `SparseTerms`."""
    values, rows, cols, owners = entries
    a, b = a.reshape(len(a), -1), b.reshape(len(b), -1)
    terms, entry = times(a[rows], times(values[:, None], b[cols])), np.arange(len(rows))
    sums = np.zeros((32, count, -(-len(rows) // 1024), a.shape[1]), a.dtype)
    with np.errstate(all="ignore"):
        np.add.at(sums, (entry % 32, owners, entry // 1024), terms)
        for half in (16, 8, 4, 2, 1):
            sums = sums[:half] + sums[half:]
    blocks = sums.reshape(count, -1).T
    return scatter_rows("add", np.zeros((1, count), a.dtype), np.zeros(len(blocks), int), blocks)[0]


def canonical_bits(x: np.ndarray) -> bytes:
    """The bytes of `x`, with every NaN made the same: which one comes out is not promised."""
    x = np.array(x, order="C").reshape(-1)
    if x.dtype.kind not in "biu":
        parts = x.view(x.real.dtype)
        with np.errstate(invalid="ignore"):
            parts.view(f"u{parts.itemsize}")[np.isnan(parts)] = 2 ** (8 * parts.itemsize) - 1
    return x.tobytes()
