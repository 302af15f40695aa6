"""Sums messages over a graph's edges in bfloat16. Hubs have more terms than bfloat16 can count."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from timing import compiled, milliseconds

import jaxext

NODES, EDGES, FEATURES = 20_000, 200_000, 32
random = np.random.default_rng(0)
senders = random.integers(NODES, size=EDGES)
receivers = (random.zipf(1.3, EDGES) - 1) % NODES
features = jnp.asarray(random.random((NODES, FEATURES)), jnp.bfloat16)

exact = np.zeros((NODES, FEATURES))
np.add.at(exact, receivers, np.asarray(features, np.float64)[senders])


def aggregate(take: Any, segment_sum: Any, features: jax.Array, edges: jax.Array) -> jax.Array:
    return segment_sum(take(features, edges[0], 0), edges[1], NODES)


edges = jnp.stack([senders, receivers])
for name, take, segment_sum in [
    ("JAX", jnp.take, jax.ops.segment_sum),
    ("jaxext", jaxext.take, jaxext.segment_sum),
]:
    step = compiled(partial(aggregate, take, segment_sum), features, edges)
    error = (abs(np.asarray(step(), np.float64) - exact) / np.maximum(exact, 1)).max()
    taken = milliseconds(step=step)["step"]
    print(f"{name:7} {taken:6.1f} ms, worst relative error against float64 {error:.1e}")
assert error < 2**-8
