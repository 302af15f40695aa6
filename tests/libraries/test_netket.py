"""Runs in a process of its own: importing NetKet sets a mesh for all that follows."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import netket as nk
import numpy as np
import pytest
from support import assert_close, calls_in, compiled

import jaxext

LATTICE = nk.graph.Square(3)
GROUP = LATTICE.space_group()
SPINS = np.random.default_rng(0).choice([-1.0, 1.0], (5, 1, 9))
MODELS = {
    "DenseSymm": lambda: (
        nk.nn.DenseSymm(GROUP, features=3, mode="matrix", param_dtype=complex),
        SPINS,
    ),
    "DenseSymm-fft": lambda: (
        nk.nn.DenseSymm(LATTICE, features=3, mode="fft", param_dtype=complex),
        SPINS,
    ),
    "GCNN": lambda: (
        nk.models.GCNN(LATTICE, layers=2, features=2, param_dtype=complex),
        SPINS[:, 0],
    ),
    "Embed": lambda: (nn.Embed(7, 4, param_dtype=float), np.arange(140).reshape(2, 70) % 5),
}


@pytest.mark.parametrize("name", MODELS)
def test_values_and_gradients_are_jaxs_and_come_from_our_kernels(name):
    model, inputs = MODELS[name]()
    variables = jax.jit(model.init)(jax.random.key(0), inputs)

    def everything(variables):
        per_sample = jax.vmap(
            jax.grad(lambda v, x: jnp.sin(model.apply(v, x[None])).real.sum()), (None, 0)
        )
        out, pullback = jax.vjp(lambda v: model.apply(v, inputs), variables)
        return out, pullback(out), per_sample(variables, inputs)

    def results_and_calls():
        calls = calls_in(compiled(everything, variables))
        return jax.jit(everything)(variables), set(calls)

    expected, calls = results_and_calls()
    assert not calls
    for gathers, wanted in [("auto", {"scatter"}), ("all", {"scatter", "gather"})]:
        with jaxext.enabled(gathers=gathers):
            results, calls = results_and_calls()
        assert_close(results, expected)
        assert calls == wanted
