"""The gradient of an optics model's final loss with respect to its inner loop's learning rate."""

import jax
import jax.numpy as jnp
import pytest
from jax import lax

import jaxext


def model(x):
    field = 1j * jnp.linspace(-x, x, 10)
    mirrored = jaxext.take(field, jnp.arange(9, -1, -1))
    return jnp.abs(jaxext.scatter_add(jnp.zeros_like(field), jnp.arange(10), mirrored))


def loss(x):
    return ((model(x) - jnp.abs(jnp.linspace(-2, 2, 10))) ** 2).mean()


def by_loop(rate):
    x = 1.0
    for _ in range(10):
        x -= rate * jax.grad(loss)(x)
    return loss(x)


def by_scan(rate):
    return loss(lax.scan(lambda x, _: (x - rate * jax.grad(loss)(x), None), 1.0, None, 10)[0])


@pytest.mark.parametrize("final_loss", [by_loop, by_scan])
def test_matches_finite_differences(final_loss):
    value, slope = jax.value_and_grad(final_loss)(0.1)
    assert 0 < value < loss(1.0)
    assert float(slope) == pytest.approx(
        float(final_loss(0.1 + 1e-6) - final_loss(0.1 - 1e-6)) / 2e-6, rel=1e-6
    )
