"""The gradient of an optics model's final loss with respect to its inner loop's learning rate."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

import jaxext

jax.config.update("jax_enable_x64", True)


def loss(x: Any) -> jax.Array:
    field = 1j * jnp.linspace(-x, x, 10)
    mirrored = jaxext.take(field, jnp.arange(9, -1, -1))
    detected = jaxext.scatter_add(jnp.zeros_like(field), jnp.arange(10), mirrored)
    return ((jnp.abs(detected) - jnp.abs(jnp.linspace(-2, 2, 10))) ** 2).mean()


def by_loop(rate: Any) -> jax.Array:
    x = 1.0
    for _ in range(10):
        x -= rate * jax.grad(loss)(x)
    return loss(x)


def by_scan(rate: Any) -> jax.Array:
    return loss(lax.scan(lambda x, _: (x - rate * jax.grad(loss)(x), None), 1.0, None, 10)[0])


def slopes(final_loss: Callable[[Any], jax.Array], rate: float) -> tuple[float, float]:
    """By differentiation, and by finite differences."""
    _, slope = jax.value_and_grad(final_loss)(rate)
    return float(slope), float(final_loss(rate + 1e-6) - final_loss(rate - 1e-6)) / 2e-6


if __name__ == "__main__":
    for final_loss in (by_loop, by_scan):
        exact, estimate = slopes(final_loss, 0.1)
        print(f"{final_loss.__name__}: {exact:.8f}, by finite differences {estimate:.8f}")
        assert abs(exact - estimate) < 1e-6
