"""The kernels give the same bits from a pybind11 module as from JAX."""

import gridder
import jax
import numpy as np

import jaxext

jax.config.update("jax_enable_x64", True)
random = np.random.default_rng(0)
cells, samples = random.integers(10, size=100_000), random.normal(size=200_000).view(complex)
from_jax = np.asarray(jaxext.segment_sum(samples, cells, 10))
assert gridder.grid(cells, samples, 10).tobytes() == from_jax.tobytes()
print("the same bits")
