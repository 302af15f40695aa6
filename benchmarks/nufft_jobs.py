"""Jobs on the non-uniform FFT, for whole_jobs.py. Every library aims at an error of 1e-6."""

import functools
from collections.abc import Callable
from typing import Any

import ducc0
import finufft
import jax
import jax.numpy as jnp
import nufft
import numpy as np
import scipy.fft
from race import Call, compiled, random, scaled

import jaxext
from jaxext._tools.timing import cores
from jaxext._tools.workloads.windows import by_slices, weighted

SIDE = nufft.SIDE
STEPS = nufft.STEPS = scaled(nufft.STEPS, 2)
# From the samples' frequencies and the image's side, it makes the transform and its adjoint.
Planner = Callable[[Any, int], tuple[Any, Any]]


def plan_finufft(frequencies: np.ndarray, side: int) -> tuple[Any, Any]:
    plan = finufft.Plan(2, [side] * frequencies.shape[1], eps=1e-6, upsampfac=2, nthreads=cores())
    plan.setpts(*np.ascontiguousarray(frequencies.T) * 2 * np.pi / side)
    return plan.execute, plan.execute_adjoint


def plan_ducc0(frequencies: np.ndarray, side: int) -> tuple[Any, Any]:
    shape = [side] * frequencies.shape[1]
    options = {"epsilon": 1e-6, "nthreads": cores(), "periodicity": side}
    plan = ducc0.nufft.plan(nu2u=False, coord=frequencies, grid_shape=shape, **options)
    return (
        lambda image: plan.u2nu(forward=True, grid=image),
        lambda samples: plan.nu2u(forward=False, points=samples),
    )


def with_slices(grid: jax.Array, starts: jax.Array, weights: Any) -> jax.Array:
    interpolate = weighted(by_slices(True))["interpolate"]
    return interpolate(grid, starts % len(grid), weights, None)


LIBRARIES = {"FINUFFT": plan_finufft, "ducc0": plan_ducc0}
IN_JAX = {"jaxext": nufft.with_jaxext, "JAX": nufft.with_jax, "JAX by slices": with_slices}


def weight_of(frequencies: Any) -> Any:
    """Each sample's, as in the example, for NumPy and JAX alike."""
    return (frequencies**2).sum(1).clip(1e-4) ** 0.5 + 0.25


def solve(normal: Callable[[Any], Any], right: Any) -> Any:
    """Conjugate gradients in NumPy. It avoids BLAS, whose threads would be in the way."""
    image, direction, residual = 0 * right, right, right
    size = (residual.conj() * residual).real.sum()
    for _ in range(STEPS):
        moved = normal(direction)
        step = size / (direction.conj() * moved).real.sum()
        image, residual, before = image + step * direction, residual - step * moved, size
        size = (residual.conj() * residual).real.sum()
        direction = residual + size / before * direction
    return image


def gridded_each_step(plan: Planner, frequencies: np.ndarray, samples: np.ndarray) -> np.ndarray:
    forward, adjoint = plan(frequencies, SIDE)
    weight = weight_of(frequencies)
    return solve(lambda image: adjoint(weight * forward(image)), adjoint(weight * samples))


def embedded(plan: Planner, fft: Any, frequencies: Any, samples: Any) -> tuple[Any, Any]:
    """The Toeplitz embedding: the two sides of the normal equations, with gridding done once.

    The adjoint times the transform is a convolution, so FFTs of twice the side can do it.
    """
    weight = weight_of(frequencies)
    response = fft.fft2(fft.ifftshift(plan(2 * frequencies, 2 * SIDE)[1](weight + 0j))).real

    def convolve(image: Any) -> Any:
        spectrum = fft.fft(fft.fft(image, 2 * SIDE, 0), 2 * SIDE, 1)
        return fft.ifft(fft.ifft(response * spectrum, axis=1)[:, :SIDE], axis=0)[:SIDE]

    return convolve, plan(frequencies, SIDE)[1](weight * samples)


def embedded_in_numpy(plan: Planner, frequencies: np.ndarray, samples: np.ndarray) -> np.ndarray:
    with scipy.fft.set_workers(cores()):
        return solve(*embedded(plan, scipy.fft, frequencies, samples))


def embedded_in_jax(interpolate: Any, frequencies: jax.Array, samples: jax.Array) -> jax.Array:
    sides = embedded(functools.partial(nufft.nufft, interpolate), jnp.fft, frequencies, samples)
    return jax.scipy.sparse.linalg.cg(*sides, maxiter=STEPS, tol=0)[0]


def scan() -> tuple[np.ndarray, np.ndarray]:
    frequencies = nufft.radial_frequencies()[:: scaled(1, 47)]
    return frequencies, np.asarray(nufft.nufft(nufft.with_jaxext, frequencies)[0](nufft.phantom()))


def race_forms(in_jax: Any, in_numpy: Any, *given: np.ndarray) -> dict[str, Call]:
    calls = {name: compiled(functools.partial(in_jax, f), *given) for name, f in IN_JAX.items()}
    return calls | {name: functools.partial(in_numpy, f, *given) for name, f in LIBRARIES.items()}


def by_gridding() -> dict[str, Call]:
    """As examples/nufft.py does it."""
    given = scan()
    toeplitz = functools.partial(embedded_in_numpy, plan_ducc0, *given)
    return race_forms(nufft.reconstruct, gridded_each_step, *given) | {
        "Toeplitz, on ducc0": toeplitz
    }


def by_embedding() -> dict[str, Call]:
    return race_forms(embedded_in_jax, embedded_in_numpy, *scan())


def in_three_dimensions(side: int = scaled(64), spokes: int = scaled(4000)) -> dict[str, Call]:
    """The adjoint times the forward transform of a non-uniform FFT, at radial samples in 3-D."""
    directions = random.normal(size=(spokes, 1, 3))
    radii = np.linspace(-side / 2, side / 2, 2 * side, endpoint=False)[:, None]
    where = (radii * directions / np.linalg.norm(directions, axis=2, keepdims=True)).reshape(-1, 3)
    image = random.random((side, side, 2 * side)).view(complex)
    starts, weights = nufft.windows(jnp.asarray(where))
    taper = functools.reduce(np.multiply.outer, [np.asarray(nufft.kernel_transform(side))] * 3)

    def normal(image: jax.Array, taper: jax.Array, starts: Any, weights: Any) -> jax.Array:
        fine = image / taper
        for axis in range(3):  # Padding an axis only when its turn comes spares the others.
            low, high = jnp.split(fine, 2, axis)
            fine = jnp.fft.fft(jnp.concatenate([high, jnp.zeros_like(fine), low], axis), axis=axis)
        samples = jaxext.interpolate(fine, starts, weights, mode="wrap")
        fine = jaxext.spread(jnp.zeros_like(fine), starts, weights, samples, mode="wrap")
        for axis in (2, 1, 0):
            high, *_, low = jnp.split(jnp.fft.ifft(fine, axis=axis), 4, axis)
            fine = jnp.concatenate([low, high], axis)
        return fine * (2 * side) ** 3 / taper / len(where)

    def by_library(plan: Planner) -> Call:
        forward, adjoint = plan(where, side)
        return lambda: adjoint(forward(image)) / len(where)

    planned = jaxext.plan_points(starts, [2 * side] * 3, nufft.WIDTH, mode="wrap")
    calls = {name: by_library(plan) for name, plan in LIBRARIES.items()}
    return {"jaxext": compiled(normal, image, taper, planned, weights)} | calls


# How far apart two libraries may be. A solve magnifies the transforms' error.
ERRORS: dict[object, float] = {in_three_dimensions: 4e-6, by_gridding: 1e-5, by_embedding: 1e-5}
