"""Chooses workloads, and counts what jaxext's own calls launch for them."""

import functools
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from gpu_model import runner
from gpu_model.cost import Launch
from jaxext._tools import workloads
from jaxext._tools.workloads import Workload

TABLES = ("main", "planned", "products", "windows", "extremes", "unordered")
COUNTS = ("instructions", "lines", "sectors", "distinct_bytes", "shared_passes", "barriers")


def chosen(names: Sequence[str]) -> list[Workload]:
    """Those whose name has all the parts of any of `names`, in any table if it is named."""

    def is_named(case: Workload, name: str) -> bool:
        parts = set(name.split("/")) - {""}
        is_default = case.table in TABLES and case.dtype != "complex64"
        is_asked_for = case.table in parts - set(TABLES) or case.dtype in parts
        return parts <= set(str(case).split("/")) and (is_default or is_asked_for)

    cases = workloads.in_tables(*workloads.TABLES)
    for name in names:
        if not any(is_named(case, name) for case in cases):
            sys.exit(f"No workload is named {name}. Names are like main/symm/vjp/complex128.")
    return [case for case in cases if any(is_named(case, name) for name in names or [""])]


@functools.cache
def _registers() -> dict[str, int]:
    """Bazel keeps ptxas's reports beside the runner that it built."""
    logs = Path(os.environ["JAXEXT_HOST_LAUNCHER"]).parents[2].glob("csrc/cuda_objects/*.log")
    return runner.registers_in("".join(log.read_text() for log in logs))


def run(case: Workload, arguments: Sequence[Any]) -> tuple[list[Launch], np.ndarray]:
    """The launches and the result."""
    program = jax.jit(case.program(True), donate_argnums=0 if case.donate else ())
    with runner.recording(_registers()) as launches:
        result = np.asarray(program(*arguments))
    return launches, result


def totals(launches: Sequence[Launch]) -> dict[str, int]:
    sums = {count: sum(getattr(each, count) for each in launches) for count in COUNTS}
    return {"launches": len(launches), **sums}
