"""Spreading points onto a grid, and interpolating it at them."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

import jaxext
from jaxext._tools.workloads.workload import Workload, small_integers
from jaxext._types import Shape


class Form(NamedTuple):
    """How to read blocks, from (grid, starts, size), and add them, from (grid, starts, blocks)."""

    read: Callable[..., jax.Array]
    add: Callable[..., jax.Array]


def along(axis: int, rank: int, x: jax.Array) -> jax.Array:
    """Puts the last axis of `x`, `(points, size)`, at that axis of a block."""
    return jnp.expand_dims(x, [1 + other for other in range(rank) if other != axis])


def by_index_arrays(wraps: bool) -> Form:
    def cells(grid: jax.Array, starts: jax.Array, size: Shape) -> Any:
        places = [
            starts[:, axis, None] + jnp.arange(side, dtype=np.int32)
            for axis, side in enumerate(size)
        ]
        places = [i % n if wraps else i for i, n in zip(places, grid.shape, strict=True)]
        return grid.at[tuple(along(axis, len(size), i) for axis, i in enumerate(places))]

    return Form(
        lambda g, s, size: cells(g, s, size).get(), lambda g, s, u: cells(g, s, u.shape[1:]).add(u)
    )


def by_slices(wraps: bool) -> Form:
    """A periodic grid is padded with its own first cells."""

    def read(grid: jax.Array, starts: jax.Array, size: Any) -> jax.Array:
        grid = jnp.pad(grid, [(0, side - 1) for side in size], "wrap") if wraps else grid
        return jax.vmap(lambda start: jax.lax.dynamic_slice(grid, start, size))(starts)

    def add(grid: jax.Array, starts: jax.Array, blocks: jax.Array) -> jax.Array:
        transpose = jax.linear_transpose(lambda g: read(g, starts, blocks.shape[1:]), grid)
        return grid + transpose(blocks)[0]

    return Form(read, add)


def weighted(form: Form) -> dict[str, Callable[..., jax.Array]]:
    def block_of(weights: Sequence[jax.Array]) -> jax.Array:
        return math.prod(along(axis, len(weights), w) for axis, w in enumerate(weights))

    def interpolate(
        grid: jax.Array, starts: jax.Array, weights: Sequence[jax.Array], _: object
    ) -> jax.Array:
        blocks = form.read(grid, starts, [w.shape[1] for w in weights])
        return (block_of(weights) * blocks).sum(range(1, blocks.ndim))

    def spread(
        grid: jax.Array, starts: jax.Array, weights: Sequence[jax.Array], values: jax.Array
    ) -> jax.Array:
        return form.add(grid, starts, block_of(weights) * values.reshape(-1, *[1] * grid.ndim))

    return {"spread": spread, "interpolate": interpolate}


def by_jaxext(mode: str) -> dict[str, Callable[..., jax.Array]]:
    return {
        "spread": functools.partial(jaxext.spread, mode=mode),
        "interpolate": lambda grid, starts, weights, _: jaxext.interpolate(
            grid, starts, weights, mode=mode
        ),
    }


@dataclasses.dataclass(frozen=True, kw_only=True)
class Points(Workload):
    operation: str = "spread"  # Or "interpolate".
    grid: tuple[int, ...]
    points: int
    width: int
    where: str = "uniform"  # Or "centred", or "one-tile": all within four cells on each axis.
    mode: str = "drop"
    is_planned: bool = False

    @property
    def count(self) -> int:
        return self.points

    def with_count(self, count: int) -> Self:
        return dataclasses.replace(self, points=count)

    def shrunk(self, factor: int) -> Self:
        grid = tuple(max(int(side / factor ** (1 / len(self.grid))), 16) for side in self.grid)
        return dataclasses.replace(self, grid=grid, points=self.points // factor + 1)

    def bytes_moved(self) -> int:
        rank, cells = len(self.grid), math.prod(self.grid)
        touched = min(cells, self.points * self.width**rank)
        moved = (
            touched if self.operation == "interpolate" else 2 * (touched if self.donate else cells)
        )
        for_each_point = rank * (4 + self.width * jnp.finfo(self.dtype).bits // 8)
        return (moved + self.points) * self.element_bytes + self.points * for_each_point

    def arrays(self) -> tuple[Any, ...]:
        """Grid, starts, weights and values."""
        random = np.random.default_rng(0)
        shape, sides = (self.points, len(self.grid)), np.array(self.grid)
        last = sides - (1 if self.mode == "wrap" else self.width)
        if self.where == "centred":
            starts = random.laplace(sides / 2, sides / 12, shape).clip(0, last)
        else:
            starts = random.integers(4 if self.where == "one-tile" else last + 1, size=shape)
        real = jnp.finfo(self.dtype).dtype
        return (
            small_integers(random, self.grid, self.dtype),
            starts.astype(np.int32),
            [small_integers(random, (self.points, self.width), real) for _ in self.grid],
            small_integers(random, (self.points,), self.dtype),
        )

    def prepared(self, *arrays: Any) -> tuple[Any, ...]:
        if not self.is_planned:
            return arrays
        grid, starts, *rest = arrays
        return grid, jaxext.plan_points(starts, grid.shape, self.width, mode=self.mode), *rest

    def program(self, ours: bool) -> Callable[..., jax.Array]:
        forms = by_jaxext(self.mode) if ours else weighted(by_index_arrays(self.mode == "wrap"))
        return forms[self.operation]
