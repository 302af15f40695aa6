"""How the examples time calls, which is as `python -m jaxext bench` does."""

import os
from collections.abc import Callable
from typing import Any

import jax

from jaxext._tools import timing

SECONDS = float(os.environ.get("JAXEXT_SECONDS", 0.3))  # For each call that is timed.


def compiled(function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
    """The call waits for its result."""
    arguments = jax.device_put(arguments)
    program = jax.jit(function).lower(*arguments).compile()
    return lambda: jax.block_until_ready(program(*arguments))


def milliseconds(**calls: Callable[[], Any]) -> dict[str, float]:
    return {name: 1e3 * each.median for name, each in timing.alternate(calls, SECONDS).items()}


def run_and_report(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """For a job that is long enough to be timed once."""
    arguments, results = jax.device_put(arguments), []
    program = jax.jit(function).lower(*arguments).compile()
    seconds = timing.seconds_of(lambda: results.append(jax.block_until_ready(program(*arguments))))
    memory = program.memory_analysis()
    print(
        f"{name:7} {seconds:5.2f} s, "
        f"with arguments of {memory.argument_size_in_bytes / 1e6:.0f} MB "
        f"and temporaries of {memory.temp_size_in_bytes / 1e6:.0f} MB"
    )
    return results[0]
