"""Backprop through a complex `take`, as in the symmetric networks of neural quantum states.

The first part takes from a layer's kernel. The second trains a group convolution, which takes from
the activations.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from timing import compiled, milliseconds

import jaxext

jax.config.update("jax_enable_x64", True)
random = np.random.default_rng(0)
TAKES: dict[str, Callable[..., jax.Array]] = {"jaxext": jaxext.take, "JAX": jnp.take}


def gradient(
    take: Callable[..., jax.Array], kernel: jax.Array, symmetries: jax.Array, sigma: jax.Array
) -> jax.Array:
    def layer(kernel: jax.Array) -> jax.Array:
        return jnp.einsum("bis,figs->bfg", sigma, take(kernel, symmetries, 2))

    out, pullback = jax.vjp(layer, kernel)
    return pullback(out)[0]


def lattice_symmetries(side: int) -> np.ndarray:
    """Every translation, rotation and reflection of a periodic square, as permutations of sites."""
    sites = np.arange(side * side).reshape(side, side)
    turned = [np.rot90(face, k) for face in (sites, sites.T) for k in range(4)]
    shifts = list(np.ndindex(side, side))
    return np.array([np.roll(each, shift, (0, 1)).ravel() for each in turned for shift in shifts])


def take_alone(
    take: Callable[..., jax.Array], kernel: jax.Array, symmetries: jax.Array
) -> jax.Array:
    out, pullback = jax.vjp(lambda kernel: take(kernel, symmetries, 2), kernel)
    return pullback(out)[0]


def random_kernel(features: int, sites: int) -> jax.Array:
    real, imaginary = random.normal(size=(2, features, 1, sites))
    return jnp.asarray(real + 1j * imaginary)


def lattice_layer() -> tuple[jax.Array, jax.Array, jax.Array]:
    sigma = random.choice([-1.0, 1.0], (16, 1, 100))
    return random_kernel(16, 100), jnp.asarray(lattice_symmetries(10)), jnp.asarray(sigma)


def compare(kernel: jax.Array, symmetries: jax.Array, sigma: jax.Array) -> None:
    args = kernel, symmetries, sigma
    ours, theirs = gradient(jaxext.take, *args), gradient(jnp.take, *args)
    difference = abs(ours - theirs).max() / abs(theirs).max()
    print(f"  relative difference from JAX: {difference:.1e}")
    assert difference < 1e-12

    print("  take and its gradient:", race(take_alone, kernel, symmetries))


def race(function: Callable[..., Any], *arguments: Any) -> str:
    calls = {name: compiled(partial(function, take), *arguments) for name, take in TAKES.items()}
    ours, theirs = milliseconds(**calls).values()
    return f"jaxext {ours:.3f} ms, JAX {theirs:.3f} ms, a ratio of {theirs / ours:.2f}"


def training_step(
    take: Callable[..., jax.Array], kernels: jax.Array, x: jax.Array, neighbours: jax.Array
) -> jax.Array:
    """`x` is (samples, symmetries, features), and each layer has a narrow kernel."""

    def loss(kernels: jax.Array) -> jax.Array:
        h = x
        for kernel in kernels:
            h = take(h, neighbours, 1).reshape(*h.shape[:2], -1) @ kernel
            h *= 1 - h / 4
        return (abs(h.mean((1, 2)) - 1) ** 2).mean()

    return kernels - 0.01 * jax.grad(loss)(kernels).conj()


def network(side: int = 16, samples: int = 64, features: int = 4) -> tuple[np.ndarray, ...]:
    """The group is the translations of a periodic square. A kernel has the 3 x 3 shortest."""
    sites, steps = np.arange(side * side, dtype=np.int32).reshape(side, side), np.ndindex(3, 3)
    neighbours = np.stack([np.roll(sites, (i - 1, j - 1), (0, 1)).ravel() for i, j in steps], 1)
    kernels = random.normal(0, 0.05, (3, neighbours.shape[1] * features, 2 * features))
    x = random.normal(size=(samples, len(neighbours), 2 * features))
    return kernels.view(complex), x.view(complex), neighbours


if __name__ == "__main__":
    print("back end:", jaxext.backend())
    print("4 sites, 2 symmetries")
    reflections = jnp.asarray([[0, 1, 2, 3], [3, 2, 1, 0]])
    compare(random_kernel(2, 4), reflections, jnp.asarray([[[1.0, 1.0, -1.0, -1.0]]]))
    print("10x10 lattice, 800 symmetries")
    compare(*lattice_layer())
    print("a training step of a group convolution with a 3x3 kernel, on a 16x16 lattice")
    given = network()
    ours, theirs = (compiled(partial(training_step, take), *given)() for take in TAKES.values())
    np.testing.assert_allclose(ours, theirs, 1e-10)
    print(" ", race(training_step, *given))
