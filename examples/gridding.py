"""Grids complex visibilities, and fits the antennas' gains through the gridding."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from timing import median_seconds

import jaxext

SIDE, SAMPLES, ANTENNAS = 512, 2**19, 64
random = np.random.default_rng(0)
# Most baselines are short, so the cells near the centre are crowded.
cells = jnp.asarray(random.laplace(SIDE / 2, SIDE / 32, (2, SAMPLES)).astype(np.int32))
antennas = jnp.asarray(random.integers(ANTENNAS, size=(2, SAMPLES)))
visibilities = jnp.asarray(np.exp(0.3j * random.normal(size=SAMPLES)), np.complex64)
gains = jnp.asarray(np.exp(0.1j * random.normal(size=ANTENNAS)), np.complex64)


def sharpness(at: Callable[[jax.Array], Any], gains: jax.Array, *data: jax.Array) -> jax.Array:
    (u, v), (first, second), visibilities = data
    corrected = visibilities * at(gains)[first].get() * at(gains)[second].get().conj()
    grid = at(jnp.zeros((SIDE, SIDE), np.complex64))[u, v].add(corrected)
    return (abs(jnp.fft.ifft2(grid)) ** 2).sum()


gradients = []
for name, at in [("JAX", lambda x: x.at), ("jaxext", jaxext.at)]:
    step = partial(jax.jit(jax.grad(partial(sharpness, at))), gains, cells, antennas, visibilities)
    gradients.append(step())
    seconds = median_seconds(step)
    print(f"{name:7} gridding and gradient: {1e3 * seconds:.1f} ms")
difference = abs(gradients[0] - gradients[1]).max() / abs(gradients[0]).max()
print(f"relative difference: {difference:.1e}")
assert difference < 1e-3
