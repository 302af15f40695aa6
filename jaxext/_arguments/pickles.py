"""Keeps 64-bit integers whole in pickles. JAX's own arrays wrap them when opened without x64."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxext._arguments.arrays import as_array
from jaxext._arguments.intake import has_64_bit_integers


def stored(state: Any) -> Any:
    def on_host(x: Any) -> Any:
        is_at_risk = has_64_bit_integers(x) and not isinstance(x, jax.core.Tracer)
        return np.asarray(x) if is_at_risk else x

    return jax.tree.map(on_host, state)


def opened(state: Any) -> Any:
    def on_device(x: Any) -> Any:
        return jnp.asarray(as_array(x, "this pickle")) if isinstance(x, np.ndarray) else x

    with jax.ensure_compile_time_eval():
        return jax.tree.map(on_device, state)


class PickledByFields:
    def __getstate__(self) -> dict[str, Any]:
        return stored(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(opened(state))
