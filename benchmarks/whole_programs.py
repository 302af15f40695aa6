"""Times everyday programs three ways: in plain JAX, with jaxext's functions, and under `enable()`.

Arguments pick some by name.
"""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.ndimage import map_coordinates
from race import alternate, assert_agree, chosen, compiled, floats, indices, looped, scaled

import jaxext
from jaxext._tools.workloads.products import by_hand

JAX = SimpleNamespace(
    at=lambda x: x.at, max=jnp.max, map_coordinates=map_coordinates, sparse_matmul=by_hand
)


def flip_spins(lib: Any, spins: jax.Array, *draws: jax.Array) -> jax.Array:
    def flip(spins: jax.Array, site: jax.Array, chance: jax.Array) -> jax.Array:
        left, own, right = (lib.at(spins)[(site + k) % len(spins)].get() for k in (-1, 0, 1))
        return lib.at(spins)[site].set(
            jnp.where(chance < jnp.exp(-own * (left + right)), -own, own)
        )

    return looped(flip)(spins, *draws)


def diffuse(lib: Any, u: jax.Array) -> jax.Array:
    def step(_: int, u: jax.Array) -> jax.Array:
        return lib.at(u)[1:-1].set(u[1:-1] + 0.2 * jnp.diff(u, 2, 0))

    return lax.fori_loop(0, scaled(2000), step, u)


def best_path(lib: Any, moves: jax.Array, scores: jax.Array) -> jax.Array:
    return looped(lambda best, score: score + lib.max(moves + best, 1))(scores[0], scores)


def count_pairs(lib: Any, *arrays: jax.Array) -> jax.Array:
    return looped(lambda counts, i, u: lib.at(counts)[i].add(u))(*arrays)


def recur(lib: Any, table: jax.Array, tokens: jax.Array) -> jax.Array:
    return looped(lambda h, i: jnp.tanh(h + lib.at(table)[i].get()))(table[:16], tokens).sum()


def follow(lib: Any, field: jax.Array, start: jax.Array) -> jax.Array:
    def step(_: int, where: jax.Array) -> jax.Array:
        return where + 0.3 + 0.01 * lib.map_coordinates(field, where, 1, "wrap")

    return jnp.sin(lax.fori_loop(0, scaled(100), step, start) / 100).sum()


def pass_messages(lib: Any, x: jax.Array, *edges: jax.Array) -> jax.Array:
    return jnp.tanh(lib.sparse_matmul(*edges, x, len(x)) / 10).sum()


def warp(lib: Any, image: jax.Array, sway: jax.Array) -> jax.Array:
    return lib.map_coordinates(image, sway, 1)


def swayed(*shape: int) -> np.ndarray:
    cells = np.indices(shape, np.float32)
    cells[:2] += 3 * np.sin(cells[1::-1] / 17)
    return cells


STEPS, EDGES, SIDE = scaled(20000), scaled(400000), scaled(1024)
by_array = partial(jax.grad, argnums=1)
PROGRAMS: dict[str, Callable[[], tuple[Any, ...]]] = {
    "a Metropolis chain": lambda: (flip_spins, np.ones(99, "f"), indices(99, STEPS), floats(STEPS)),
    "a stencil on 16 x 16 cells": lambda: (diffuse, floats(16, 16)),
    "a Viterbi recursion of 8 states": lambda: (best_path, floats(8, 8), floats(STEPS, 8)),
    "a loop of two additions": lambda: (
        count_pairs,
        floats(16),
        indices(16, STEPS, 2),
        floats(STEPS, 2),
    ),
    "an embedding's gradient in a loop": lambda: (
        by_array(recur),
        floats(50000, 64),
        indices(50000, 100, 16),
    ),
    "the gradient by a 128^3 field, of 64 rays": lambda: (
        by_array(follow),
        floats(*[scaled(128)] * 3),
        99 * floats(3, 64),
    ),
    "the gradient of a graph layer": lambda: (
        by_array(pass_messages),
        floats(20000, 64),
        floats(EDGES),
        *indices(20000, 2, EDGES),
    ),
    "a linear warp of 1024 x 1024 pixels": lambda: (warp, floats(SIDE, SIDE), swayed(SIDE, SIDE)),
    "that of a colour image, as a 3-D grid": lambda: (
        warp,
        floats(SIDE, SIDE, 3),
        swayed(SIDE, SIDE, 3),
    ),
}

if __name__ == "__main__":
    print("| program | JAX, ms | jaxext's functions | `enable()` |\n|---|---|---|---|")
    for name in chosen(PROGRAMS):
        program, *arrays = PROGRAMS[name]()
        calls = {"JAX": compiled(partial(program, JAX), *arrays)}
        calls["own"] = compiled(partial(program, jaxext), *arrays)
        with jaxext.enabled():
            calls["enabled"] = compiled(partial(program, JAX), *arrays)
        assert_agree(calls, 1e-3)
        theirs, *ours = (timing.median for timing in alternate(calls, 0.4).values())
        print(f"| {name} | {1e3 * theirs:.2f} |", *(f"{theirs / x:.2f} |" for x in ours))
