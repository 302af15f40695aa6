"""Gathers and scatters along one axis."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

import jaxext
from jaxext._tools.workloads.workload import Workload, small_integers
from jaxext._types import ArrayFunction

OPERATIONS = ("gather", "scatter-add", "vjp")


class Shape(NamedTuple):
    outer: int
    n: int
    m: int
    inner: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class Lookup(Workload):
    shape: Shape
    operation: str = "scatter-add"  # One of OPERATIONS, "set", "segment_max" or "add-2d".
    spread: str = "uniform"  # Or "permutations", "zipf" or "sorted".
    index_dtype: str = "int32"
    batch: int = 0  # The size of a vmap over everything, if any.
    planned: bool = False

    @property
    def axis(self) -> int:
        """Arrays leave out an outer or inner of 1, as a user's would."""
        return int(self.shape.outer > 1)

    def array_shape(self, middle: int) -> tuple[int, ...]:
        outer, _, _, inner = self.shape
        return (*[self.batch][: self.batch], *[outer][: outer - 1], middle, *[inner][: inner - 1])

    @property
    def count(self) -> int:
        return self.shape.m

    def with_count(self, count: int) -> Self:
        return dataclasses.replace(self, shape=self.shape._replace(m=count))

    def shrunk(self, factor: int) -> Self:
        outer, n, m, inner = self.shape
        side = math.isqrt(max(n // factor, min(n, 64)))
        return dataclasses.replace(
            self, shape=Shape(min(outer, 16), side**2, m // factor + 1, inner)
        )

    def bytes_moved(self) -> int:
        outer, n, m, inner = self.shape
        table_rows = {"gather": min(n, m), "vjp": n, "segment_max": n}.get(self.operation, 2 * n)
        rows = m + (m if self.donate else table_rows)
        values = outer * rows * inner * self.element_bytes
        return max(self.batch, 1) * (values + m * np.dtype(self.index_dtype).itemsize)

    def bytes_needed(self, *arrays: np.ndarray) -> int:
        outer, n, m, inner = self.shape
        unread = min(n, m) - len(np.unique(arrays[1])) if self.operation == "gather" else 0
        return self.bytes_moved() - outer * unread * inner * self.element_bytes

    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Operand, indices and updates."""
        random = np.random.default_rng(0)
        _, n, m, _ = self.shape
        size = (*[self.batch][: self.batch], m)
        if self.spread == "permutations" or (self.operation == "set" and m <= n):
            rounds = [random.choice(n, min(n, m), replace=False) for _ in range(-(-m // n))]
            indices = np.concatenate(rounds)[:m]
        elif self.spread == "zipf":
            indices = random.permutation(n)[(random.zipf(1.2, size) - 1) % n]
        else:
            indices = random.integers(n, size=size, dtype=np.int32)
        if self.spread == "sorted":
            indices.sort()
        operand, updates = (small_integers(random, self.array_shape(k), self.dtype) for k in (n, m))
        if self.operation == "set" and m > n:  # JAX may keep any duplicate, so they are equal.
            updates = np.take(operand + 1, indices, self.axis)
        if self.operation == "add-2d":
            side = math.isqrt(n)
            operand, indices = operand.reshape(side, side), np.stack(np.divmod(indices, side))
        return operand, indices.astype(self.index_dtype), updates

    def prepared(self, *arrays: np.ndarray) -> tuple[Any, ...]:
        operand, indices, updates = arrays
        plan = self.planned and jaxext.plan(indices, self.shape.n, in_range=True)
        return operand, plan or indices, updates

    def program(self, ours: bool) -> Callable[..., jax.Array]:
        take: ArrayFunction = jaxext.take if ours else jnp.take
        at: Any = jaxext.at if ours else lambda x: x.at
        segment_max: ArrayFunction = jaxext.segment_max if ours else jax.ops.segment_max
        axis, hints = self.axis, {"indices_are_sorted": self.spread == "sorted"}
        leading = (slice(None),) * axis
        operations: dict[str, Callable[..., jax.Array]] = {
            "gather": lambda x, i, u: take(x, i, axis),
            "scatter-add": lambda x, i, u: at(x)[(*leading, i)].add(u, **hints),
            "vjp": lambda x, i, u: jax.vjp(lambda x: take(x, i, axis), x)[1](u)[0],
            "set": lambda x, i, u: at(x)[(*leading, i)].set(u),
            "segment_max": lambda x, i, u: segment_max(u, i, self.shape.n),
            "add-2d": lambda x, i, u: at(x)[i[0], i[1]].add(u),
        }
        return jax.vmap(operations[self.operation]) if self.batch else operations[self.operation]
