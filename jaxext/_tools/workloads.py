"""What the benchmark runs."""

import dataclasses
import math
from collections.abc import Iterator
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

OPERATIONS = ("gather", "scatter-add", "vjp")
DTYPES = ("complex128", "complex64", "float32")
TABLES = ("main", "netket", "reported", "family", "skewed")


class Shape(NamedTuple):
    outer: int
    n: int
    m: int
    inner: int


@dataclasses.dataclass(frozen=True)
class Case:
    table: str
    name: str
    shape: Shape
    operation: str = "scatter-add"  # One of OPERATIONS, "set", "segment_max" or "add-2d".
    dtype: str = "float32"
    spread: str = "uniform"  # Or "permutations", "zipf" or "sorted".
    index_dtype: str = "int32"
    batch: int = 0  # The size of a vmap over everything, if any.
    donate: bool = False

    def __str__(self) -> str:
        return f"{self.table}/{self.name}/{self.operation}/{self.dtype}"

    @property
    def axis(self) -> int:
        """Arrays leave out an outer or inner of 1, as a user's would."""
        return int(self.shape.outer > 1)

    def array_shape(self, middle: int) -> tuple[int, ...]:
        outer, _, _, inner = self.shape
        return (*[self.batch][: self.batch], *[outer][: outer - 1], middle, *[inner][: inner - 1])

    def bytes_moved(self) -> int:
        """The least that the operation must read and write."""
        outer, n, m, inner = self.shape
        table_rows = {"gather": min(n, m), "vjp": n, "segment_max": n}.get(self.operation, 2 * n)
        rows = m + (m if self.donate else table_rows)
        values = outer * rows * inner * jnp.dtype(self.dtype).itemsize
        return max(self.batch, 1) * (values + m * np.dtype(self.index_dtype).itemsize)

    def with_m(self, m: int) -> "Case":
        return dataclasses.replace(self, shape=self.shape._replace(m=m))

    def shrunk(self, factor: int) -> "Case":
        outer, n, m, inner = self.shape
        side = math.isqrt(max(n // factor, min(n, 64)))
        return dataclasses.replace(
            self, shape=Shape(min(outer, 16), side**2, m // factor + 1, inner)
        )

    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Operand, indices and updates. Values are small integers, so every order sums alike."""
        random = np.random.default_rng(0)
        _, n, m, _ = self.shape
        size = (*[self.batch][: self.batch], m)
        if self.operation == "set" or self.spread == "permutations":
            # JAX's `set` may keep any duplicate, so it gets none where n allows.
            rounds = [random.choice(n, min(n, m), replace=False) for _ in range(-(-m // n))]
            indices = np.concatenate(rounds)[:m]
        elif self.spread == "zipf":
            indices = random.permutation(n)[(random.zipf(1.2, size) - 1) % n]
        else:
            indices = random.integers(n, size=size, dtype=np.int32)
        if self.spread == "sorted":
            indices.sort()

        def values(middle: int) -> np.ndarray:
            parts = random.integers(-2, 3, (2, *self.array_shape(middle)), dtype=np.int8)
            made = parts[0].astype(jnp.dtype(self.dtype))
            if made.dtype.kind == "c":
                made.imag = parts[1]
            return made

        return values(n), indices.astype(self.index_dtype), values(m)


_MAIN = {
    "symm": Shape(16, 100, 80000, 1),
    "gcnn": Shape(16, 288, 82944, 1),
    "jac": Shape(2048, 36, 1296, 1),
    "rand1d": Shape(1, 2**22, 2**21, 1),
    "hist": Shape(1, 1024, 2**21, 1),
    "onebin": Shape(1, 1, 2**21, 1),
    "rows64": Shape(1, 20000, 30000, 64),
    "rows4": Shape(1, 200000, 400000, 4),
    "mid": Shape(32, 500, 2000, 16),
    "tiny": Shape(1, 64, 256, 1),
}
_NETKET = {"GCNN": Shape(4096, 288, 2304, 1), "RBMSymm": Shape(512, 36, 10368, 1)}
_BETWEEN = {
    "n30k": Shape(1, 30000, 2**21, 1),
    "inner3": Shape(1, 5000, 2**19, 3),
    "outer3": Shape(3, 700, 2**19, 1),
    "m20k": Shape(1, 1000, 20000, 1),
}


def every_operation(case: Case) -> Iterator[Case]:
    for operation in OPERATIONS:
        for dtype in DTYPES:
            yield dataclasses.replace(case, operation=operation, dtype=dtype)


def all_cases(on_gpu: bool) -> Iterator[Case]:
    for name, shape in _MAIN.items():
        spread = "permutations" if name in ("symm", "gcnn", "jac") else "uniform"
        yield from every_operation(Case("main", name, shape, spread=spread))
    for name, shape in _NETKET.items():
        yield from every_operation(
            Case("netket", name, shape, spread="permutations", index_dtype="int64")
        )

    # Cases that users have found slow in JAX on GPUs.
    yield Case(
        "reported", "sparse-set", Shape(1, 10**7, 10**4, 1), "set", "complex128", donate=True
    )
    yield Case("reported", "contended", Shape(1, 1, 10**5, 1))
    yield Case("reported", "few-rows", Shape(1, 399, 40960, 128))
    yield Case("reported", "batched", Shape(1, 4096, 16384, 1), batch=64)
    m = 10**8 if on_gpu else 10**7
    yield Case(
        "reported", "sorted-half", Shape(1, m // 100, m, 1), dtype="float16", spread="sorted"
    )

    for dtype in ("complex128", "float32"):
        for name in ("rand1d", "hist", "rows64"):
            yield Case("family", name, _MAIN[name], "set", dtype)
        for name in ("rand1d", "hist"):
            yield Case("family", name, _MAIN[name], "add-2d", dtype)
        for name in ("rand1d", "hist", "rows4"):
            for spread in ("zipf", "sorted"):
                yield Case("skewed", f"{name}-{spread}", _MAIN[name], dtype=dtype, spread=spread)
        for name, shape in _BETWEEN.items():
            yield Case("skewed", name, shape, dtype=dtype)
    for name in ("rand1d", "hist", "rows64"):
        yield Case("family", name, _MAIN[name], "segment_max")
