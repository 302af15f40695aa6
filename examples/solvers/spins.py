"""What the recipes here share: operators on a ring of spins, and a check of a gradient."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import jaxext

jax.config.update("jax_enable_x64", True)
SITES = 7
X, Y, Z = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])


def on_site(operator: np.ndarray, site: int) -> jaxext.SparseMatrix:
    return jaxext.kron(jaxext.kron(np.eye(2**site), operator), np.eye(2 ** (SITES - site - 1)))


def on_sites(*operators: np.ndarray) -> Any:
    """The sum, around the ring, of these operators on adjacent sites."""

    def at(first: int) -> jaxext.SparseMatrix:
        placed = (on_site(each, (first + k) % SITES) for k, each in enumerate(operators))
        return functools.reduce(lambda a, b: a @ b, placed)

    return sum(map(at, range(SITES)))


def assert_slope(function: Callable[[jax.Array], jax.Array], x: jax.Array) -> None:
    """Along a random direction, against finite differences."""
    real, imaginary = np.random.default_rng(0).normal(size=(2, *x.shape))
    step = 1e-5 * (real + 1j * imaginary if x.dtype.kind == "c" else real)
    exact = (jax.grad(function)(x) * step).sum().real / 1e-5
    estimate = (function(x + step) - function(x - step)) / 2e-5
    print(f"the slope is {exact:.8f}, and by finite differences {estimate:.8f}")
    assert abs(exact - estimate) < 1e-5 * abs(estimate)
