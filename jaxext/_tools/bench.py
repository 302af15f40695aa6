"""Time jaxext beside JAX and the other libraries that are installed."""

import argparse
import json
import os
import re
import statistics
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxext._tools import doctor, peers, timing, workloads
from jaxext._tools.workloads import Case, Shape

_SLOWEST_SECONDS = 3.0
_TRIAL_M = 8192


def _shape(text: str) -> Shape:
    sizes = re.fullmatch(r"\(?" + r",\s*".join([r"([1-9]\d*)"] * 4) + r"\)?", text.strip())
    if not sizes:
        raise argparse.ArgumentTypeError(f"give four positive sizes, outer,n,m,inner, not {text!r}")
    return Shape(*map(int, sizes.groups()))


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not a regular expression: {error}") from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--filter", type=_pattern, default="", help="a regex on table/workload/operation/dtype")
    add("--table", nargs="+", choices=[*workloads.TABLES, "all"], default=["main"])
    add("--shape", type=_shape, metavar="OUTER,N,M,INNER", help="time a shape of your own")
    add("--json", type=Path, metavar="FILE", help="write the results there as they come")
    add("--peers", nargs="*", metavar="NAME", help="time only these beside jaxext and jax")
    add("--seconds", type=float, default=0.3, help="time for each library on each case")
    add("--shrink", type=int, default=1, metavar="K", help="divide sizes by K, for a rehearsal")


def _choose_cases(arguments: argparse.Namespace, on_gpu: bool) -> list[Case]:
    if arguments.shape:
        cases = list(workloads.every_operation(Case("own", "shape", arguments.shape)))
    else:
        cases = [c for c in workloads.all_cases(on_gpu) if {c.table, "all"} & set(arguments.table)]
    cases = [case for case in cases if arguments.filter.search(str(case))]
    return [case.shrunk(arguments.shrink) for case in cases] if arguments.shrink > 1 else cases


def _too_slow(peer: peers.Peer, case: Case) -> str | None:
    """A deterministic mode may loop over the updates, and take minutes. A short trial shows it."""
    if case.shape.m <= 8 * _TRIAL_M:
        return None
    trial = case.with_m(_TRIAL_M)
    call = peer(trial, *trial.arrays())
    seconds = min(timing.seconds_of(call) for _ in range(2)) if call else 0
    if seconds < 0.02 or seconds * case.shape.m / _TRIAL_M < _SLOWEST_SECONDS:
        return None
    return f"too slow: {seconds:.3g} s for {_TRIAL_M} of the {case.shape.m} indices"


def _measure(case: Case, libraries: dict[str, peers.Peer], on_gpu: bool, seconds: float) -> Any:
    arrays = case.arrays()
    calls: dict[str, Any] = {name: libraries[name](case, *arrays) for name in ("jax", "jaxext")}
    expected, ours = (np.array(call()) for call in calls.values())
    # Where a bin is set more than once, JAX may keep any of the values.
    is_defined = case.operation != "set" or case.shape.m <= case.shape.n or not on_gpu
    if is_defined and not np.array_equal(ours, expected):
        raise SystemExit(f"{case}: jaxext and JAX disagree. Run `python -m jaxext check`.")
    skipped = {}
    for name in [name for name in libraries if name not in calls]:
        try:
            if "-" in name and (why := _too_slow(libraries[name], case)):
                skipped[name] = why
            elif call := libraries[name](case, *arrays):
                if is_defined and not np.array_equal(peers.to_numpy(call()), expected):
                    skipped[name] = "its result differs"
                else:
                    calls[name] = call
        except Exception as error:  # A peer that lacks a dtype or a flag must not end the run.
            skipped[name] = f"{type(error).__name__}: {str(error)[:200]}"
    with ThreadPoolExecutor(timing.cores()) as threads:
        calls["copy"] = timing.plain_copy(case.bytes_moved(), on_gpu, threads)
        timings = timing.compare(calls, seconds)
    return {
        **{
            field: getattr(case, field)
            for field in ("table", "name", "operation", "dtype", "shape")
        },
        "bytes": case.bytes_moved(),
        "seconds": {name: found.median for name, found in timings.items()},
        "spread": {name: found.spread for name, found in timings.items()},
        "skipped": skipped,
    }


def _row(result: Any) -> str:
    seconds = dict(result["seconds"])
    ours, copy = seconds.pop("jaxext"), seconds.pop("copy")
    ratios = "  ".join(f"{name} {theirs / ours:5.2f}x" for name, theirs in seconds.items())
    notes = "".join(f"  [{name}: {why[:60]}]" for name, why in result["skipped"].items())
    return (
        f"{result['name']:14}{result['operation']:12}{result['dtype']:11}{ours * 1e3:8.3f} ms "
        f"±{result['spread']['jaxext'] / 2:4.0%} {result['bytes'] / ours / 1e9:6.1f} GB/s "
        f"(copy {result['bytes'] / copy / 1e9:5.1f})  {ratios}{notes}"
    )


def geometric_means(results: list[Any]) -> dict[str, float]:
    """JAX's time over ours on the main table, for each operation and dtype."""
    ratios = defaultdict(list)
    for result in results:
        if result["table"] == "main":
            seconds = result["seconds"]
            ratios[f"{result['operation']} {result['dtype']}"].append(
                seconds["jax"] / seconds["jaxext"]
            )
    return {name: statistics.geometric_mean(values) for name, values in ratios.items()}


def run(arguments: argparse.Namespace) -> int:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The peers share the card.
    jax.config.update("jax_enable_x64", True)
    on_gpu = jax.default_backend() != "cpu"
    cases, libraries = _choose_cases(arguments, on_gpu), peers.installed(on_gpu)
    if not cases:
        sys.exit("No case matches. Cases are named like main/symm/scatter-add/complex128.")
    if arguments.peers is not None:
        if unknown := set(arguments.peers) - set(libraries):
            sys.exit(f"No peer {', '.join(unknown)} here. There are: {', '.join(libraries)}.")
        libraries = {name: libraries[name] for name in ("jaxext", "jax", *arguments.peers)}
    report: dict[str, Any] = {"machine": doctor.machine(), "results": []}

    def save() -> None:
        report["geometric_means"] = geometric_means(report["results"])
        try:
            if arguments.json:
                arguments.json.write_text(json.dumps(report, indent=1) + "\n")
        except OSError as error:
            sys.exit(f"Cannot write {arguments.json}: {error.strerror}")

    save()
    print("; ".join(f"{key}: {value}" for key, value in report["machine"].items()))
    print("Each ratio is that library's median time over jaxext's.")
    for number, case in enumerate(cases, 1):
        print(f"[{number:3}/{len(cases)}] ", end="", flush=True)
        report["results"].append(_measure(case, libraries, on_gpu, arguments.seconds))
        print(_row(report["results"][-1]), flush=True)
        save()
    for name, mean in report["geometric_means"].items():
        print(f"geometric mean against jax, {name}: {mean:.2f}x")
    return 0
