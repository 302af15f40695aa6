"""Draws the chart of errors, and prints the figures for docs/operation-speed.md.

Usage: charts.py RESULTS.json FOLDER, with the output of `python -m jaxext bench --json`.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
from race import scaled

import jaxext
from jaxext._tools.bench import geometric_means


def ratio(result: Any, peer: str) -> float:
    return result["seconds"][peer] / result["seconds"]["jaxext"]


def print_tables(results: list[Any]) -> None:
    """A line for each workload and operation, with JAX's ratio and that of the best other peer."""
    groups = defaultdict(list)
    for result in results:
        groups[result["table"], result["name"], result["operation"]].append(result)
    print("| table | workload | operation | dtypes | JAX | the fastest other |")
    print("|---" * 6 + "|")
    for key, cases in groups.items():
        others = [(x, x["seconds"].keys() - {"jaxext", "jax", "copy"}) for x in cases]
        best = [min((ratio(x, peer), peer) for peer in peers) for x, peers in others if peers]
        cells = [x["dtype"] for x in cases], [f"{ratio(x, 'jax'):.1f}" for x in cases]
        shown = [f"{peer} {found:.1f}" for found, peer in best]
        print("|", " | ".join([*key, *map(" / ".join, (*cells, shown))]), "|")
    print("\nGeometric means:", geometric_means(results))


def draw_error(path: Path) -> None:
    """The relative error of sums of uniform numbers in [0, 1), as a root mean square of 8 bins."""
    sizes, random = 4 ** np.arange(1, scaled(11, 3)), np.random.default_rng(0)
    figure, panels = plt.subplots(1, 2, figsize=(10, 3.2), layout="constrained")
    for panel, dtype in zip(panels, ("float32", "bfloat16"), strict=True):
        errors = defaultdict(list)
        for size in sizes:
            data, ids = jnp.asarray(random.random((size, 8)), dtype), np.zeros(size, np.int32)
            exact = np.asarray(data, np.float64).sum(0)
            for name, module in [("JAX", jax.ops), ("jaxext", jaxext)]:
                found = np.asarray(module.segment_sum(data, ids, 1), np.float64)
                errors[name].append(np.sqrt(np.mean((found / exact - 1) ** 2)))
        for name, curve in errors.items():
            panel.loglog(sizes, curve, marker="o", label=name)
        panel.set(title=dtype, xlabel="updates in a bin", ylabel="relative error against float64")
        panel.legend()
    figure.savefig(path, dpi=90)


report, folder = map(Path, sys.argv[1:])
print_tables(json.loads(report.read_text())["results"])
draw_error(folder / "error.png")
