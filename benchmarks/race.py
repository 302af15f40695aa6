"""What the benchmarks share: their sizes, their timing, and a row of ratios for each case."""

import os
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jaxext._tools import timing

# Otherwise the idle threads of FINUFFT and PyTorch keep spinning during the next library's call.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
warnings.filterwarnings("ignore", "Sparse|Complex")  # PyTorch's on CSR, and Diffrax's.

Call = Callable[[], Any]
random = np.random.default_rng(0)
HEADER = "| case | ms | spread | each peer's time over ours |\n|---|---|---|---|"

# `all_figures.py --tiny` sets this, to see quickly that every script still runs.
IS_TINY = bool(os.environ.get("JAXEXT_TINY_BENCHMARKS"))


def scaled(size: int, tiny: int = 8) -> int:
    return tiny if IS_TINY else size


def alternate(calls: Mapping[str, Call], seconds: float) -> dict[str, timing.Timing]:
    return timing.alternate(calls, 0 if IS_TINY else seconds)


def indices(n: int, *shape: int) -> np.ndarray:
    return random.integers(n, size=shape, dtype=np.int32)


def floats(*shape: int) -> np.ndarray:
    return random.random(shape, np.float32)


def looped(step: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    return lambda x, *rows: jax.lax.scan(lambda x, row: (step(x, *row), None), x, rows)[0]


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


def chosen(names: Iterable[str], parts: Sequence[str] = sys.argv[1:]) -> list[str]:
    """Those that hold one of the parts, or all if there are none."""
    return [name for name in names if any(part in name for part in parts or [""])]
