"""Cases of gathers and scatters along one axis."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

import jaxext
from jaxext._tools import reference
from jaxext._tools.cases.case import (
    DTYPES,
    MULTIPLIED,
    Case,
    as_factors,
    random_values,
    random_words,
)

OPERATIONS = ("get", "add", "vjp", "set", "min", "max")

_LARGE, _LOOP = "wide rows beyond the caches", "a small loop, which XLA may run"

# (batch, outer, n, m, inner), and how the indices are spread or given. Each is there for a path.
_PATHS = {
    "one-block sort, staged sums": ((1, 5, 36, 1296, 1), "even"),
    "few-tile sort, staged sums, unaligned rows": ((1, 19, 100, 9001, 1), "permutations"),
    "staged sums of skewed bins": ((1, 4, 64, 20000, 1), "skewed"),
    "scanned sort in two passes, chunks": ((1, 1, 1000, 300000, 1), "even"),
    "four levels in one bin": ((1, 1, 1, 262144, 1), "even"),
    "three passes, parts": ((1, 1, 300000, 70000, 1), "skewed"),
    "sparse": ((1, 1, 500000, 3000, 2), "skewed"),
    "wide rows": ((1, 2, 300, 900, 64), "even"),
    "odd rows": ((2, 3, 50, 700, 3), "hostile"),
    "many small batches": ((300, 1, 9, 20, 2), "hostile"),
    "merge of sorted indices": ((2, 2, 40, 5000, 1), "sorted"),
    "sorted, many bins": ((1, 1, 9000, 5000, 4), "sorted"),
    "unique": ((2, 2, 5000, 2000, 4), "unique"),
    "plan": ((1, 3, 70, 6000, 1), "plan"),
    "clipped": ((1, 2, 30, 4000, 8), "clip"),
    "no updates": ((1, 2, 5, 0, 3), "even"),
    _LARGE: ((1, 1, 17000, 17000, 64), "skewed"),
}

# CUDA has a kernel for each width of access. These rows reach those that the paths above miss.
_WIDTHS = {
    "unique, rows of one": ((1, 2, 300, 100, 1), "unique"),
    "unique, rows of eight": ((1, 2, 300, 100, 8), "unique"),
    "few bins, rows of one, odd length": ((1, 4, 20, 701, 1), "even"),
    "few bins, rows of three": ((1, 4, 20, 700, 3), "even"),
    "few bins, rows of four": ((1, 4, 20, 700, 4), "even"),
    "few bins, rows of eight": ((1, 4, 20, 700, 8), "even"),
    "no outer, rows of one": ((1, 1, 40, 3000, 1), "skewed"),
    "no outer, rows of four": ((1, 1, 40, 3000, 4), "skewed"),
    "no outer, rows of eight": ((1, 1, 40, 3000, 8), "skewed"),
    "light buckets": ((1, 1, 99999, 131072, 1), "even"),
    "light buckets, rows of four": ((1, 1, 20000, 131072, 4), "even"),
    _LOOP: ((2, 2, 5, 60, 2), "hostile"),
    "heavy buckets": ((1, 1, 99999, 131072, 1), "skewed"),
}
_LAYOUTS = _PATHS | _WIDTHS


def lookup(
    path: str, operation: str, dtype: str, index_dtype: str = "int32", special: bool = False
) -> Case:
    label = f"{operation} {dtype}{' (special values)' * special}: {path}"
    (batch, outer, n, m, inner), spread = _LAYOUTS[path]

    def inputs() -> tuple[np.ndarray, ...]:
        words = (
            (random_words(f"{label} indices", batch * m) >> 1).astype(np.int64).reshape(batch, m)
        )
        indices = words % (2 * n + 6) - n - 3
        if spread == "even":
            indices = words % n
        elif spread == "permutations":
            indices = np.lexsort([words, np.arange(batch * m).reshape(batch, m) // n]) % n
        elif spread == "skewed":
            indices = 2**20 // (1 + words % 2**20) * 7919 % n
        elif spread == "sorted":
            indices.sort()
        elif spread == "unique":
            indices = np.argsort(words, kind="stable") * (2 * n // m) - n
        elif spread == "hostile":
            limits = np.iinfo(index_dtype)
            indices = indices.astype(index_dtype)
            indices[:, :2] = limits.min, limits.max
        operand, updates = (
            random_values(f"{label} {k}", (batch, outer, k, inner), dtype, special) for k in (n, m)
        )
        is_bounded = operation == "multiply" and not special
        return operand, indices.astype(index_dtype), as_factors(updates) if is_bounded else updates

    def one_batch(x: jax.Array, index: jax.Array, values: jax.Array) -> jax.Array:
        index = jaxext.plan(index, n) if spread == "plan" else index
        options: dict[str, Any] = {"mode": "clip" if spread == "clip" else "fill"}
        options |= {"indices_are_sorted": spread == "sorted", "unique_indices": spread == "unique"}

        def get(x: jax.Array) -> jax.Array:
            return jaxext.at(x)[:, index].get(fill_value=1, **options)

        if operation in ("get", "vjp"):
            return get(x) if operation == "get" else jax.vjp(get, x)[1](values)[0]
        return getattr(jaxext.at(x)[:, index], operation)(values, **options)

    def in_a_loop(*arrays: jax.Array) -> jax.Array:
        return jax.lax.map(lambda each: one_batch(*each), arrays)

    def expected(operand: np.ndarray, indices: np.ndarray, updates: np.ndarray) -> np.ndarray:
        bins = np.where(indices < 0, indices.astype(object) + n, indices.astype(object))
        bins = np.clip(bins, 0, n - 1) if spread == "clip" else bins
        bins = np.where((bins < 0) | (bins >= n), n, bins).astype(np.int64)
        if operation == "get":
            return np.stack([reference.gather(x, b, 1) for x, b in zip(operand, bins, strict=True)])
        op, start = ("add", np.zeros_like(operand)) if operation == "vjp" else (operation, operand)
        return np.stack([reference.scatter(op, *x) for x in zip(start, bins, updates, strict=True)])

    compute = in_a_loop if path == _LOOP else jax.vmap(one_batch)
    return Case(f"{label}, {index_dtype} indices", inputs, compute, expected)


def digested() -> Iterator[Case]:
    """Every operation in every dtype on narrow, wide and unique rows, and on every path."""
    for path in ("one-block sort, staged sums", "wide rows", "unique"):
        for dtype in DTYPES:
            is_real = "float" in dtype or "complex" in dtype
            for operation in OPERATIONS:
                if is_real or (operation != "vjp" and (operation, dtype) != ("add", "bool")):
                    yield lookup(path, operation, dtype)
                if is_real and operation in ("add", "max") and path != "unique":
                    yield lookup(path, operation, dtype, special=True)
    yield from (lookup(_LARGE, operation, "complex128") for operation in ("get", "add", "vjp"))
    for path in (path for path in _PATHS if path != _LARGE):
        for operation in OPERATIONS:
            yield lookup(path, operation, "float32", "int64")
        for dtype in ("complex128", "complex64", "bfloat16"):
            yield from (lookup(path, operation, dtype) for operation in ("get", "add"))
    for index_dtype in ("int8", "uint16", "uint32", "uint64"):
        yield from (lookup("odd rows", op, "float32", index_dtype) for op in ("get", "add", "set"))
    for path, operation, dtypes in [
        ("unique, rows of one", "add", "complex64 float64 float32 int64 int32"),
        ("unique, rows of one", "max", "complex64 float64 float32"),
        ("unique, rows of eight", "add", "float16 bfloat16"),
        ("unique, rows of one", "multiply", "int64 int32"),
        ("few bins, rows of four", "multiply", "int64 int32"),
        ("few bins, rows of one, odd length", "get", "int8"),
        ("few bins, rows of three", "get", "int8"),
        ("few bins, rows of three", "add", "float64 float16"),
        ("few bins, rows of four", "add", "float32"),
        ("few bins, rows of eight", "add", "float16 bfloat16"),
    ]:
        yield from (lookup(path, operation, dtype) for dtype in dtypes.split())
    for dtype in MULTIPLIED:
        for path in ("one-block sort, staged sums", "unique"):
            yield lookup(path, "multiply", dtype)
    for path in ("four levels in one bin", "sparse", "wide rows", "many small batches"):
        yield lookup(path, "multiply", "complex128")
    yield from (lookup("odd rows", "multiply", dtype, special=True) for dtype in DTYPES[:5])


def others() -> Iterator[Case]:
    for path, operation, dtypes in [
        ("no outer, rows of one", "add", "float64 float16"),
        ("no outer, rows of four", "add", "float32"),
        ("no outer, rows of eight", "add", "float16 bfloat16"),
        ("light buckets", "add", "float32 float64"),
        ("light buckets, rows of four", "vjp", "float32"),
        ("heavy buckets", "add", "complex64 complex128"),
    ]:
        yield from (lookup(path, operation, dtype) for dtype in dtypes.split())
    for dtype in ("complex128", "float32"):
        yield from (lookup(_LOOP, operation, dtype, special=True) for operation in OPERATIONS)
