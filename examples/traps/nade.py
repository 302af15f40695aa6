"""Trains an autoregressive model (NADE) that needs `W[:, :i] @ x[:i]` with `i` traced."""

import itertools

import jax
import jax.numpy as jnp
from jax import lax

import jaxext

BITS, HIDDEN = 6, 12
Parameters = dict[str, jax.Array]


def log_probability(p: Parameters, x: jax.Array) -> jax.Array:
    def step(total: jax.Array, i: jax.Array) -> tuple[jax.Array, None]:
        hidden = jax.nn.sigmoid(p["c"] + jaxext.prefix(p["W"], i, axis=1) @ jaxext.prefix(x, i))
        logit = p["b"][i] + p["V"][i] @ hidden
        return total + jax.nn.log_sigmoid((2 * x[i] - 1) * logit), None

    return lax.scan(step, jnp.zeros(()), jnp.arange(BITS))[0]


log_probabilities = jax.jit(jax.vmap(log_probability, (None, 0)))
every_string = jnp.array(list(itertools.product([0.0, 1.0], repeat=BITS)))
palindromes = every_string[(every_string == every_string[:, ::-1]).all(1)]


@jax.jit
def train(p: Parameters) -> Parameters:
    gradient = jax.grad(lambda p: -log_probabilities(p, palindromes).mean())
    return lax.fori_loop(0, 1000, lambda _, p: jax.tree.map(jnp.subtract, p, gradient(p)), p)


w, v = jax.random.normal(jax.random.key(0), (2, HIDDEN, BITS))
parameters = {"W": w, "V": v.T, "b": jnp.zeros(BITS), "c": jnp.zeros(HIDDEN)}
for stage, p in [("before", parameters), ("after", train(parameters))]:
    total, learnt = (jnp.exp(log_probabilities(p, x)).sum() for x in (every_string, palindromes))
    print(f"{stage} training: all strings {total:.6f}, palindromes {learnt:.3f}")
    assert abs(total - 1) < 1e-4
assert learnt > 0.95
