"""The weights that the gradient of a maximum gives its inputs, under `jit` and `scan`."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

import jaxext


def wrong_rows(maximum: Callable[[jax.Array], jax.Array], rows: jax.Array) -> int:
    """In how many rows the weights fail to sum to 1. NaN counts as failing."""

    def step(_: None, x: jax.Array) -> tuple[None, jax.Array]:
        weights = jax.grad(lambda shift: maximum(jnp.tanh(1.7 * x + 0.3) * x / 3 + shift))(0 * x)
        return None, weights.sum()

    totals = jax.jit(partial(lax.scan, step, None))(rows)[1]
    return int((~(abs(totals - 1) < 0.01)).sum())


for dtype in ("float32", "float16", "bfloat16"):
    rows = jax.random.normal(jax.random.key(0), (200, 333), dtype)
    ours = wrong_rows(jaxext.max, rows) + wrong_rows(partial(jaxext.max, ties="first"), rows)
    print(
        f"{dtype}: wrong in {wrong_rows(jnp.max, rows)} rows with jnp.max, {ours} with jaxext.max"
    )
    assert ours == 0
