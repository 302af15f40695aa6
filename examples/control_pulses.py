"""Finds pulses that take a spin chain from pairs of singlets to its ground state.

The controls are the strengths of the even and the odd bonds. Needs matplotlib. Draws the result in
the file given, or in control_pulses.png.
"""

import sys
from typing import Any

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import scipy.optimize
import scipy.sparse.linalg
from jax import lax

import jaxext

jax.config.update("jax_enable_x64", True)
SITES, STEPS, STEP_TIME, ORDER = 12, 30, 0.1, 14
STRONGEST = 2.0


def bonds(first: int) -> Any:
    """The sum of S_i . S_(i+1) over every other bond of a ring."""
    pair = np.array([[1, 0, 0, 0], [0, -1, 2, 0], [0, 2, -1, 0], [0, 0, 0, 1]]) / 4
    even = sum(
        scipy.sparse.kron(
            scipy.sparse.kron(scipy.sparse.eye_array(2**site), pair, "csr"),
            scipy.sparse.eye_array(2 ** (SITES - site - 2)),
            "csr",
        )
        for site in range(0, SITES, 2)
    )
    states = np.arange(2**SITES)
    turned = (states << first | states >> (SITES - first)) % 2**SITES
    return even[turned][:, turned]  # type: ignore[index]


def ground_state(h: Any) -> np.ndarray:
    guess = np.random.default_rng(0).normal(size=h.shape[0])
    return scipy.sparse.linalg.eigsh(h, 1, which="SA", v0=guess)[1][:, 0].astype(complex)


def evolve(terms: jaxext.SparseTerms, pulses: jax.Array, start: Any) -> jax.Array:
    """The state after each step, by the Taylor series of exp(-i H t) in Horner's form."""

    def step(state: jax.Array, strengths: jax.Array) -> tuple[jax.Array, jax.Array]:
        def one_order(inner: jax.Array, order: jax.Array) -> tuple[jax.Array, None]:
            return terms(strengths).multiply_add(inner, state, -1j * STEP_TIME / order), None

        after = lax.scan(one_order, state, jnp.arange(ORDER, 0.0, -1))[0]
        return after, after

    return lax.scan(step, start, pulses)[1]


def main() -> None:
    even, odd = bonds(0), bonds(1)
    terms, start, target = jaxext.sparse_terms([even, odd]), *map(ground_state, (even, even + odd))

    @jax.jit
    def fidelities(pulses: jax.Array) -> jax.Array:
        return abs(evolve(terms, pulses.reshape(STEPS, 2), start) @ target.conj()) ** 2

    ramp = np.stack([np.ones(STEPS), np.linspace(0, 1, STEPS)], 1)
    best = scipy.optimize.minimize(
        jax.jit(jax.value_and_grad(lambda pulses: 1 - fidelities(pulses)[-1])),
        ramp.ravel(),
        jac=True,
        bounds=[(0, STRONGEST)] * ramp.size,
        options={"maxiter": 40},
    ).x.reshape(ramp.shape)
    curves = {"a linear ramp": fidelities(ramp), "the pulses": fidelities(best)}
    for name, curve in curves.items():
        print(f"fidelity with {name}: {curve[-1]:.4f}")
    assert 1 - curves["the pulses"][-1] < (1 - curves["a linear ramp"][-1]) / 5

    exact = start
    for a, b in best:
        exact = scipy.sparse.linalg.expm_multiply(-1j * STEP_TIME * (a * even + b * odd), exact)
    error = np.linalg.norm(evolve(terms, best, start)[-1] - exact)
    print(f"against expm_multiply: {error:.1e}")
    assert error < 1e-8

    figure, (left, right) = plt.subplots(1, 2, figsize=(8, 2.9), layout="constrained")
    times = STEP_TIME * np.arange(STEPS + 1)
    for name, pulse in zip(("even bonds", "odd bonds"), best.T, strict=True):
        left.stairs(pulse, times, baseline=None, label=name)
    for name, curve in curves.items():
        right.plot(times[1:], curve, label=name)
    for panel, quantity in [(left, "strength"), (right, "fidelity")]:
        panel.set(xlabel="time", ylabel=quantity)
        panel.legend()
    figure.savefig(sys.argv[1] if sys.argv[1:] else "control_pulses.png", dpi=80)


if __name__ == "__main__":
    main()
