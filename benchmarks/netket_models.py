"""Times NetKet's symmetric models on a 6x6 lattice, with jaxext.enable() off and on."""

import functools
import multiprocessing
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import netket as nk
from race import HEADER, Call, compiled, report, scaled

import jaxext

SAMPLES = scaled(256, 16)
lattice = nk.graph.Square(scaled(6, 4))
spins = nk.hilbert.Spin(1 / 2, N=lattice.n_nodes, total_sz=0)
hamiltonian = nk.operator.Heisenberg(spins, lattice).to_jax_operator()
sampler = nk.sampler.MetropolisExchange(spins, graph=lattice)
STEP_ERROR = 1e-2  # Conjugate gradients stop early, which magnifies the last bits of their input.
MODELS = {
    "RBMSymm": nk.models.RBMSymm(lattice.space_group(), alpha=16, param_dtype=complex),
    "GCNN": nk.models.GCNN(lattice, layers=2, features=4, param_dtype=complex),
}


def stages(model: Any) -> dict[str, Callable[[Any, jax.Array], Any]]:
    def log_psi(parameters: Any, samples: jax.Array) -> jax.Array:
        return model.apply({"params": parameters}, samples)

    def jacobian(parameters: Any, samples: jax.Array) -> jax.Array:
        return nk.jax.jacobian(model.apply, parameters, samples, mode="holomorphic", dense=True)

    gradient = jax.grad(lambda parameters, samples: log_psi(parameters, samples).real.sum())
    return {"forward": log_psi, "gradient": gradient, "per-sample Jacobian": jacobian}


@functools.cache
def driver(name: str) -> Any:
    state = nk.vqs.MCState(sampler, MODELS[name], n_samples=SAMPLES, seed=0, sampler_seed=0)
    sr = nk.optimizer.SR(nk.optimizer.qgt.QGTJacobianDense, diag_shift=0.01, holomorphic=True)
    return nk.VMC(hamiltonian, nk.optimizer.Sgd(1e-3), variational_state=state, preconditioner=sr)


def optimisation_step(name: str) -> Any:
    """Gives the energy that it measured, and the parameters after it."""
    driver(name).run(1, show_progress=False)
    return jax.device_get((driver(name).energy.mean, driver(name).state.parameters))


@functools.cache
def exact_state() -> Any:
    ring = nk.graph.Chain(scaled(18))
    hilbert = nk.hilbert.Spin(1 / 2, N=ring.n_nodes, total_sz=0)
    model = nk.models.RBMSymm(ring.translation_group(), alpha=1, param_dtype=complex)
    operator = nk.operator.Heisenberg(hilbert, ring).to_jax_operator()
    return nk.vqs.FullSumState(hilbert, model, seed=0), operator


def exact_gradient() -> Any:
    state, operator = exact_state()
    state.reset()
    energy, gradient = state.expect_and_grad(operator)
    return jax.device_get((energy.mean, gradient))


def report_off_and_on(name: str, work: Call, seconds: float, error: float = STEP_ERROR) -> Any:
    """NetKet compiles again when jaxext is switched, so each setting has a process of its own."""
    new_process = multiprocessing.get_context("spawn").Pool
    with new_process(1) as off, new_process(1, jaxext.enable) as on:
        calls = {"JAX": lambda: off.apply(work), "jaxext": lambda: on.apply(work)}
        return report(name, calls, seconds=seconds, error=error)


def time_model(name: str, model: Any) -> None:
    samples = jnp.asarray(spins.random_state(jax.random.key(0), SAMPLES))
    parameters = model.init(jax.random.key(1), samples)["params"]
    for stage, function in stages(model).items():
        calls = {"off": compiled(function, parameters, samples)}
        with jaxext.enabled():
            calls["jaxext"] = compiled(function, parameters, samples)
        report(f"{name}: {stage}", calls, seconds=1)
    report_off_and_on(f"{name}: optimisation step", functools.partial(optimisation_step, name), 4)


if __name__ == "__main__":
    print(HEADER)
    for name, model in MODELS.items():
        time_model(name, model)
    report_off_and_on("`FullSumState`'s energy and gradient, 18 sites", exact_gradient, 2, 1e-9)
