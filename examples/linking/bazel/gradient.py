import jax
import jax.numpy as jnp

import jaxext

counts = jax.grad(lambda x: jaxext.take(x, [2, 0, 2]).sum())(jnp.ones(3))
print(counts)
assert counts.tolist() == [1, 0, 2]
