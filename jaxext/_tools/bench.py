"""Time jaxext beside JAX and the other libraries that are installed."""

import argparse
import dataclasses
import functools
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

from jaxext._tools import device_clock, doctor, peers, targets, timing, trials, workloads
from jaxext._tools.targets import Result
from jaxext._tools.workloads import Lookup, Shape, Workload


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
    add("--resume", action="store_true", help="keep the results in FILE, and time the other cases")
    add("--clock", choices=["device", "host"], help="on a GPU the default leaves out dispatch")
    add("--peers", nargs="*", metavar="NAME", help="time only these beside jaxext and jax")
    add("--seconds", type=float, default=0.3, help="time for each library on each case")
    add("--limit", type=float, default=3.0, help="skip a peer whose call takes more seconds")
    add("--shrink", type=int, default=1, metavar="K", help="divide sizes by K, for a rehearsal")


def _choose_cases(arguments: argparse.Namespace, on_gpu: bool) -> list[Workload]:
    cases = workloads.in_tables(
        *(workloads.TABLES if "all" in arguments.table else arguments.table)
    )
    if arguments.shape:
        own = Lookup(table="own", name="shape", shape=arguments.shape)
        cases = list(workloads.every_operation(own))
    cases = [case for case in cases if arguments.filter.search(str(case))]
    if on_gpu:  # Time on a card may be short.
        cases.sort(key=lambda case: str(case) not in targets.GOALS)
    return [case.shrunk(arguments.shrink) for case in cases] if arguments.shrink > 1 else cases


def _trial_seconds(peer: peers.Peer, case: Workload, m: int) -> float:
    trial = case.with_count(m)
    call = peer(trial, *trial.arrays())
    return min(timing.seconds_of(call) for _ in range(2)) if call else 0


def _measure(
    case: Workload, libraries: dict[str, peers.Peer], on_gpu: bool, arguments: argparse.Namespace
) -> Result:
    arrays = case.arrays()
    calls: dict[str, Any] = {"jaxext": libraries["jaxext"](case, *arrays)}
    ours = np.array(calls["jaxext"]())
    skipped = {}
    for name in [name for name in libraries if name not in calls]:
        trial = functools.partial(_trial_seconds, libraries[name], case)
        try:
            if why := trials.why_too_slow(trial, case.count, arguments.limit):
                skipped[name] = why
            elif call := libraries[name](case, *arrays):
                if np.allclose(peers.to_numpy(call()), ours, 0, case.tolerance):
                    calls[name] = call
                elif name == "jax":
                    sys.exit(f"{case}: jaxext and JAX disagree. Run `python -m jaxext check`.")
                else:
                    skipped[name] = "its result differs"
        except Exception as error:  # A peer that lacks a dtype or a flag must not end the run.
            skipped[name] = f"{type(error).__name__}: {str(error)[:200]}"
    with ThreadPoolExecutor(timing.cores()) as threads:
        calls["copy"] = peers.plain_copy(case.bytes_moved(), on_gpu, threads)
        clock = device_clock.seconds_of if arguments.clock == "device" else timing.seconds_of
        timings = timing.alternate(calls, arguments.seconds / 2, clock)
        warm = timing.alternate(calls, arguments.seconds / 2, clock, is_warm=True)
    return {
        **dataclasses.asdict(case),
        "clock": arguments.clock,
        "bytes": case.bytes_moved(),
        "seconds": {name: found.median for name, found in timings.items()},
        "repeated_seconds": {name: found.median for name, found in warm.items()},
        "spread": {name: found.spread for name, found in timings.items()},
        "skipped": skipped,
    }


def _row(result: Result) -> str:
    seconds = dict(result["seconds"])
    ours, copy = seconds.pop("jaxext"), seconds.pop("copy")
    warm = result["repeated_seconds"]
    ratios = "  ".join(
        f"{name} {theirs / ours:5.2f}x ({warm[name] / warm['jaxext']:.2f}x)"
        for name, theirs in seconds.items()
    )
    notes = "".join(f"  [{name}: {why[:60]}]" for name, why in result["skipped"].items())
    return (
        f"{result['name']:17}{result['operation']:20}{result['dtype']:11}{ours * 1e3:9.4f} ms "
        f"±{result['spread']['jaxext'] / 2:4.0%} {result['bytes'] / ours / 1e9:6.1f} GB/s "
        f"(copy {result['bytes'] / copy / 1e9:5.1f})  {ratios}{notes}"
    )


def geometric_means(results: list[Result], field: str = "seconds") -> dict[str, float]:
    """JAX's time over ours on the main table, for each operation and dtype."""
    ratios = defaultdict(list)
    for result in results:
        if result["table"] == "main" and "jax" in result["seconds"]:
            seconds = result[field]
            ratios[f"{result['operation']} {result['dtype']}"].append(
                seconds["jax"] / seconds["jaxext"]
            )
    return {name: statistics.geometric_mean(values) for name, values in ratios.items()}


def _earlier_results(file: Path | None) -> list[Result]:
    if file is None:
        sys.exit("--resume needs --json FILE.")
    try:
        return json.loads(file.read_text())["results"] if file.exists() else []
    except (OSError, ValueError, LookupError, TypeError) as error:
        sys.exit(f"Cannot resume from {file}, which is not a report of bench's: {error!r}")


def run(arguments: argparse.Namespace) -> int:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The peers share the card.
    jax.config.update("jax_enable_x64", True)
    on_gpu = jax.default_backend() != "cpu"
    arguments.clock = arguments.clock or ("device" if on_gpu else "host")
    cases, libraries = _choose_cases(arguments, on_gpu), peers.installed(on_gpu)
    if not cases:
        sys.exit("No case matches. Cases are named like main/symm/scatter-add/complex128.")
    if arguments.peers is not None:
        if unknown := set(arguments.peers) - set(libraries):
            sys.exit(f"No peer {', '.join(unknown)} here. There are: {', '.join(libraries)}.")
        libraries = {name: libraries[name] for name in ("jaxext", "jax", *arguments.peers)}
    else:
        libraries.pop("jax-expander", None)  # It compiles to the same as jax-deterministic.
    report: dict[str, Any] = {"machine": doctor.machine(), "results": []}
    if arguments.resume:
        report["results"] = _earlier_results(arguments.json)
        done = set(map(targets.name_of, report["results"]))
        cases = [case for case in cases if str(case) not in done]

    def save() -> None:
        report["geometric_means"] = geometric_means(report["results"])
        report["targets"] = list(targets.verdicts(report["results"])) if on_gpu else []
        try:
            if arguments.json:
                arguments.json.write_text(json.dumps(report, indent=1) + "\n")
        except OSError as error:
            sys.exit(f"Cannot write {arguments.json}: {error.strerror}")

    save()
    print("; ".join(f"{key}: {value}" for key, value in report["machine"].items()))
    print("Each ratio is that library's median time over jaxext's, as single calls take turns.")
    print(
        f"In brackets, each call is repeated on warm caches. The clock is the {arguments.clock}'s."
    )
    for number, case in enumerate(cases, 1):
        print(f"[{number:3}/{len(cases)}] ", end="", flush=True)
        report["results"].append(_measure(case, libraries, on_gpu, arguments))
        print(_row(report["results"][-1]), flush=True)
        save()
    warm = geometric_means(report["results"], "repeated_seconds")
    for name, mean in report["geometric_means"].items():
        print(f"geometric mean against jax, {name}: {mean:.2f}x ({warm[name]:.2f}x)")
    for line in report["targets"]:
        print(f"target: {line}")
    return 0
