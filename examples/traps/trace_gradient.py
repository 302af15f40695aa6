"""Traces keep their shapes in values and gradients, a 0-d result included."""

import jax
import jax.numpy as jnp

import jaxext

bell = jnp.array([1, 0, 0, 1], jnp.complex64) / 2**0.5
rho = jnp.outer(bell, bell.conj())

gradient = jax.grad(jaxext.trace, holomorphic=True)(rho)
print("the gradient of the trace:", gradient.real, sep="\n")
assert (gradient == jnp.eye(4)).all()

print("keeping nothing gives shape", jaxext.partial_trace(rho, (2, 2), keep=()).shape)


def purity(rho: jax.Array) -> jax.Array:
    reduced = jaxext.partial_trace(rho, (2, 2), keep=[0])
    return jaxext.trace(reduced @ reduced).real


value, gradient = jax.value_and_grad(purity)(rho)
print(f"the purity of one qubit is {value:.3f}; its gradient is {gradient.dtype}{gradient.shape}")
assert abs(value - 0.5) < 1e-3 and jnp.allclose(gradient, jnp.eye(4), atol=1e-3)
