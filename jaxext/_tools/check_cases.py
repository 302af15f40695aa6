"""The calls that `check` makes. Their inputs are the same on every machine."""

import dataclasses
import hashlib
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxext
from jaxext._tools import reference

DTYPES = (
    "complex128 complex64 float64 float32 float16 bfloat16 "
    "int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool"
).split()
MULTIPLIED = DTYPES[:10]  # Unsigned integers share the kernels of signed ones.
OPERATIONS = ("get", "add", "vjp", "set", "min", "max")

_LARGE = "wide rows beyond the caches"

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
    "heavy buckets": ((1, 1, 99999, 131072, 1), "skewed"),
}
_LAYOUTS = _PATHS | _WIDTHS


def random_words(label: str, count: int) -> np.ndarray:
    """NumPy's generators may change between versions, and a hash will not."""
    return np.frombuffer(hashlib.shake_128(label.encode()).digest(8 * count), "<u8")


def random_values(label: str, shape: tuple[int, ...], dtype: np.dtype, special: bool) -> np.ndarray:
    if dtype.kind == "c":
        parts = random_values(label, (*shape, 2), np.zeros(0, dtype).real.dtype, special)
        return parts.view(dtype).reshape(shape)
    words = random_words(label, int(np.prod(shape))).reshape(shape)
    if dtype.kind in "biu":
        return words % 50 == 0 if dtype.kind == "b" else words.astype(dtype)
    values = np.ldexp(
        (words >> 11).astype(np.float64) - 2.0**52, -52 - (words % 8).astype(np.int32)
    )
    if special:
        values = np.round(values * 64) * float(jnp.finfo(dtype).smallest_subnormal)
        for remainder, value in enumerate([np.nan, np.inf, -np.inf]):
            values[words % 4001 == remainder] = value
    return values.astype(np.float32 if dtype.itemsize < 4 else dtype).astype(dtype)


def as_factors(values: np.ndarray) -> np.ndarray:
    """Odd, or near 1, so that a long product is neither 0 nor infinite."""
    return values | 1 if values.dtype.kind in "iu" else (values * 0.0625 + 1).astype(values.dtype)


@dataclasses.dataclass(frozen=True)
class Case:
    path: str
    operation: str
    dtype: str
    index_dtype: str = "int32"
    special: bool = False  # Zeros of both signs, subnormals, infinities and NaNs.

    def __str__(self) -> str:
        return f"{self.operation} {self.dtype}{' (special values)' * self.special}: {self.path}"

    def inputs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        (batch, outer, n, m, inner), spread = _LAYOUTS[self.path]
        words = (random_words(f"{self} indices", batch * m) >> 1).astype(np.int64).reshape(batch, m)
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
            limits = np.iinfo(self.index_dtype)
            indices = indices.astype(self.index_dtype)
            indices[:, :2] = limits.min, limits.max
        operand, updates = (
            random_values(
                f"{self} {rows}", (batch, outer, rows, inner), jnp.dtype(self.dtype), self.special
            )
            for rows in (n, m)
        )
        if self.operation == "multiply" and not self.special:
            updates = as_factors(updates)
        return operand, indices.astype(self.index_dtype), updates

    def compute(self, operand: jax.Array, indices: jax.Array, updates: jax.Array) -> jax.Array:
        spread = _LAYOUTS[self.path][1]
        options: dict[str, Any] = {
            "mode": "clip" if spread == "clip" else "fill",
            "indices_are_sorted": spread == "sorted",
            "unique_indices": spread == "unique",
        }

        def one_batch(x: jax.Array, index: jax.Array, values: jax.Array) -> jax.Array:
            index = jaxext.plan(index, x.shape[1]) if spread == "plan" else index

            def get(x: jax.Array) -> jax.Array:
                return jaxext.at(x)[:, index].get(fill_value=1, **options)

            if self.operation == "get":
                return get(x)
            if self.operation == "vjp":
                return jax.vjp(get, x)[1](values)[0]
            return getattr(jaxext.at(x)[:, index], self.operation)(values, **options)

        return jax.vmap(one_batch)(operand, indices, updates)

    def expected(self, operand: np.ndarray, indices: np.ndarray, updates: np.ndarray) -> np.ndarray:
        n = operand.shape[2]
        bins = indices.astype(object)
        bins = np.where(bins < 0, bins + n, bins)
        if _LAYOUTS[self.path][1] == "clip":
            bins = np.clip(bins, 0, n - 1)
        bins = np.where((bins < 0) | (bins >= n), n, bins).astype(np.int64)
        if self.operation == "get":
            return np.stack([reference.gather(x, b, 1) for x, b in zip(operand, bins, strict=True)])
        op, operand = (
            ("add", np.zeros_like(operand))
            if self.operation == "vjp"
            else (self.operation, operand)
        )
        return np.stack(
            [reference.scatter(op, *each) for each in zip(operand, bins, updates, strict=True)]
        )


def all_cases() -> Iterator[Case]:
    """Every operation in every dtype on narrow, wide and unique rows, and on every path."""
    for path in ("one-block sort, staged sums", "wide rows", "unique"):
        for dtype in DTYPES:
            is_real = "float" in dtype or "complex" in dtype
            for operation in OPERATIONS:
                if is_real or (operation != "vjp" and (operation, dtype) != ("add", "bool")):
                    yield Case(path, operation, dtype)
                if is_real and operation in ("add", "max") and path != "unique":
                    yield Case(path, operation, dtype, special=True)
    yield from (Case(_LARGE, operation, "complex128") for operation in ("get", "add", "vjp"))
    for path in (path for path in _PATHS if path != _LARGE):
        for operation in OPERATIONS:
            yield Case(path, operation, "float32", "int64")
        for dtype in ("complex128", "complex64", "bfloat16"):
            yield from (Case(path, operation, dtype) for operation in ("get", "add"))
    for index_dtype in ("int8", "uint16", "uint32", "uint64"):
        yield from (Case("odd rows", op, "float32", index_dtype) for op in ("get", "add", "set"))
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
        yield from (Case(path, operation, dtype) for dtype in dtypes.split())
    for dtype in MULTIPLIED:
        for path in ("one-block sort, staged sums", "unique"):
            yield Case(path, "multiply", dtype)
    for path in ("four levels in one bin", "sparse", "wide rows", "many small batches"):
        yield Case(path, "multiply", "complex128")
    yield from (Case("odd rows", "multiply", dtype, special=True) for dtype in DTYPES[:5])
