"""How the examples time a call. JAXEXT_REPEATS sets how many calls are timed."""

import os
import statistics
import timeit
from collections.abc import Callable
from typing import Any

import jax

REPEATS = int(os.environ.get("JAXEXT_REPEATS", 21))


def median_seconds(call: Callable[[], jax.Array]) -> float:
    call()  # Compiles it.
    seconds = timeit.repeat(lambda: call().block_until_ready(), number=1, repeat=REPEATS)
    return statistics.median(seconds)


def run_and_report(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """For a job that is long enough to be timed once."""
    arguments = jax.device_put(arguments)
    program = jax.jit(function).lower(*arguments).compile()
    began = timeit.default_timer()
    result = jax.block_until_ready(program(*arguments))
    seconds, memory = timeit.default_timer() - began, program.memory_analysis()
    print(
        f"{name:7} {seconds:5.2f} s, "
        f"with arguments of {memory.argument_size_in_bytes / 1e6:.0f} MB "
        f"and temporaries of {memory.temp_size_in_bytes / 1e6:.0f} MB"
    )
    return result
