"""What the benchmarks share: their sizes, their timing, and a row of ratios for each case."""

import os
import sys
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from jaxext._tools import timing

# Otherwise the idle threads of FINUFFT and PyTorch keep spinning during the next library's call.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
warnings.filterwarnings("ignore", "Sparse")  # PyTorch's, about its CSR.

Call = Callable[[], Any]
HEADER = "| case | ms | spread | each peer's time over ours |\n|---|---|---|---|"

# `all_figures.py --tiny` sets this, to see quickly that every script still runs.
IS_TINY = bool(os.environ.get("JAXEXT_TINY_BENCHMARKS"))


def scaled(size: int, tiny: int = 8) -> int:
    return tiny if IS_TINY else size


def alternate(calls: Mapping[str, Call], seconds: float) -> dict[str, timing.Timing]:
    return timing.alternate(calls, 0 if IS_TINY else seconds)


def compiled(function: Callable[..., Any], *arguments: Any) -> Call:
    arguments = jax.device_put(arguments)
    program = jax.jit(function).lower(*arguments).compile()
    return lambda: jax.block_until_ready(program(*arguments))


def rounded(ratio: float) -> str:
    return f"{ratio:.{1 + (ratio < 2)}f}"


def assert_agree(calls: Mapping[str, Call], error: float | None = None) -> None:
    """`error` bounds each difference's norm over the result's. By default the dtype decides."""
    first, *others = (jax.tree.leaves(call()) for call in calls.values())
    assert first, "the calls return nothing to compare"
    for name, leaves in zip(list(calls)[1:], others, strict=True):
        for found, wanted in zip(map(np.asarray, leaves), map(np.asarray, first), strict=True):
            assert found.shape == wanted.shape, name
            is_single = any(x.dtype in (np.float32, np.complex64) for x in (found, wanted))
            apart, size = (np.linalg.norm(x.ravel()) for x in (found - 1.0 * wanted, wanted))
            assert apart <= (error or (1e-4 if is_single else 1e-9)) * size, (name, apart / size)


def report(
    name: str,
    calls: dict[str, Call],
    unchecked: dict[str, Call] | None = None,
    seconds: float = 0.5,
    error: float | None = None,
) -> dict[str, float]:
    """Each peer's time over ours. Ours is named "jaxext", and all in `calls` must agree."""
    assert_agree(calls, error)
    times = alternate(calls | (unchecked or {}), seconds)
    ours = times.pop("jaxext")
    ratios = {peer: each.median / ours.median for peer, each in times.items()}
    listed = ", ".join(f"{peer} {rounded(ratio)}" for peer, ratio in ratios.items())
    print(f"| {name} | {1e3 * ours.median:.1f} | {ours.spread:.0%} | {listed} |", flush=True)
    return ratios


def report_growth(name: str, few: Call, many: Call) -> None:
    times = alternate({"few": few, "many": many}, 1)
    growth = times["many"].median / times["few"].median
    print(f"{name}: ten times as many take {growth:.1f} times as long")


def is_chosen(name: str) -> bool:
    return name in sys.argv[1:] or not sys.argv[1:]


def is_partly_named(name: str, parts: list[str]) -> bool:
    """For cases with long names, of which any part picks one. No parts pick them all."""
    return any(part in name for part in parts or [""])
