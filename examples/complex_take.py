"""Backprop through a complex `take`, as in the symmetric dense layer of a neural quantum state."""

import timeit
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import jaxext

jax.config.update("jax_enable_x64", True)
random = np.random.default_rng(0)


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


def milliseconds(function: Callable[..., jax.Array], *args: jax.Array) -> float:
    times = timeit.repeat(lambda: function(*args).block_until_ready(), number=1, repeat=30)
    return 1e3 * float(np.median(times))


def compare(features: int, symmetries: jax.Array, sigma: jax.Array) -> None:
    shape = (features, 1, symmetries.shape[1])
    kernel = jnp.asarray(random.normal(size=shape) + 1j * random.normal(size=shape))
    ours, theirs = (jax.jit(partial(gradient, take)) for take in (jaxext.take, jnp.take))
    args = kernel, symmetries, sigma
    difference = abs(ours(*args) - theirs(*args)).max() / abs(theirs(*args)).max()
    print(f"  relative difference from JAX: {difference:.1e}")
    print(f"  layer and gradient: jaxext {milliseconds(ours, *args):.3f} ms", end=", ")
    print(f"JAX {milliseconds(theirs, *args):.3f} ms")
    assert difference < 1e-12


print("back end:", jaxext.backend())
print("4 sites, 2 symmetries")
compare(2, jnp.asarray([[0, 1, 2, 3], [3, 2, 1, 0]]), jnp.asarray([[[1.0, 1.0, -1.0, -1.0]]]))
print("10x10 lattice, 800 symmetries")
compare(
    16, jnp.asarray(lattice_symmetries(10)), jnp.asarray(random.choice([-1.0, 1.0], (1, 1, 100)))
)
