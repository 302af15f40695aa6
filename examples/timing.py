"""How the examples time a call."""

import statistics
import timeit
from collections.abc import Callable

import jax


def median_seconds(call: Callable[[], jax.Array]) -> float:
    call()  # Compiles it.
    return statistics.median(timeit.repeat(lambda: call().block_until_ready(), number=1, repeat=21))
