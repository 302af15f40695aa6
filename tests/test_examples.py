"""People copy the examples, so their functions must also be right under `grad`."""

import runpy

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import ROOT

import jaxext


@pytest.mark.parametrize("loop", ["by_loop", "by_scan"])
def test_the_gradient_by_an_inner_loops_learning_rate(loop):
    example = runpy.run_path(str(ROOT / "examples/traps/gradient_loop.py"))
    exact, estimate = example["slopes"](example[loop], 0.1)
    assert exact < -0.1 and exact == pytest.approx(estimate, rel=1e-6)


def test_the_ground_state_and_its_slope(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    example = runpy.run_path(str(ROOT / "examples/lanczos.py"))
    parts = example["hamiltonian"](12)
    terms, start = jaxext.sparse_terms(parts), np.random.default_rng(0).normal(size=924)
    energies, states = np.linalg.eigh(sum(parts).toarray())
    found = jax.value_and_grad(
        lambda jz: example["ground_state"](terms(jnp.array([1, jz])), start)[0]
    )(1.0)
    assert found == pytest.approx((energies[0], states[:, 0] @ parts[1] @ states[:, 0]), rel=1e-7)
