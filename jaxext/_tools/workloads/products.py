"""Products with a sparse matrix."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

import jaxext
from jaxext._tools.workloads import matrices
from jaxext._tools.workloads.workload import Workload, small_integers
from jaxext._types import ArrayFunction


def by_hand(
    w: jax.Array, rows: jax.Array, cols: jax.Array, x: jax.Array, n: int, **hints: bool
) -> jax.Array:
    """`jaxext.sparse_matmul` in plain JAX."""
    return jax.ops.segment_sum(
        jnp.expand_dims(w, range(w.ndim, x.ndim)) * x[cols], rows, n, **hints
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Product(Workload):
    """A square matrix with its entries in the order of their rows."""

    operation: str = "matmul"  # Or "sampled_dot".
    side: int
    entries: int
    pattern: str = "uniform"  # Or "equal-rows", "band", "one-row" or "spins".
    columns: int = 1  # Of the dense factor.

    @property
    def count(self) -> int:
        return self.entries

    def with_count(self, count: int) -> Self:
        return dataclasses.replace(self, entries=count)

    def shrunk(self, factor: int) -> Self:
        side = max(self.side // factor, 16)
        return dataclasses.replace(self, side=side, entries=self.entries // factor + 1)

    def bytes_moved(self) -> int:
        indices = 2 * self.entries if self.operation == "sampled_dot" else self.entries + self.side
        return 4 * indices + (self.entries + 2 * self.side * self.columns) * self.element_bytes

    def arrays(self) -> tuple[np.ndarray, ...]:
        """Weights, rows, columns and the dense factor. `sampled_dot` has a second for weights."""
        random = np.random.default_rng(0)
        rows, cols = random.integers(self.side, size=(2, self.entries))
        if self.pattern == "spins":
            ring = matrices.spin_ring(int(math.log2(self.side))).tocoo()
            rows, cols = ring.row[: self.entries], ring.col[: self.entries]
        elif self.pattern != "uniform":
            length = -(-self.entries // (1 if self.pattern == "one-row" else self.side))
            rows, place = np.divmod(np.arange(self.entries), length)
            cols = (rows + place) % self.side if self.pattern == "band" else cols
        if is_matrix := self.operation != "sampled_dot":
            order = np.lexsort((cols, rows))
            rows, cols = rows[order], cols[order]
        dense = (self.side, *[self.columns][: self.columns - 1])
        first, x = (
            small_integers(random, shape, self.dtype)
            for shape in (rows.shape if is_matrix else dense, dense)
        )
        return first, rows.astype(np.int32), cols.astype(np.int32), x

    def prepared(self, *arrays: np.ndarray) -> tuple[Any, ...]:
        if self.operation == "sampled_dot":
            return arrays
        weights, rows, cols, x = arrays
        return jaxext.sparse_matrix((weights, (rows, cols)), (self.side, self.side)), x

    def program(self, ours: bool) -> Callable[..., jax.Array]:
        if self.operation == "sampled_dot":
            dot: ArrayFunction = (
                jaxext.sampled_dot if ours else lambda a, i, b, j: (a[i] * b[j]).sum(1)
            )
            return lambda a, rows, cols, b: dot(a, rows, b, cols)
        if ours:
            return lambda matrix, x: matrix @ x
        return functools.partial(by_hand, n=self.side, indices_are_sorted=True)
