"""Times calls against each other."""

import itertools
import os
import random
import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

_LEAST_TURNS = 5


class Timing(NamedTuple):
    median: float  # Seconds.
    spread: float  # The interquartile range, as a fraction of the median.


def seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def alternate(
    calls: Mapping[str, Callable[[], object]],
    seconds: float = 0.3,
    clock: Callable[[Any], float] = seconds_of,
    is_warm: bool = False,
) -> dict[str, Timing]:
    """Single calls take turns, so each meets cold caches and idle threads, as in a real program.

    If it `is_warm`, each is made twice in a row, and the second counts. A call must wait for its
    result. Each gets about `seconds`.
    """
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for call in calls.values():
        call()
    names, shuffle = list(calls), random.Random(0).shuffle
    deadline = time.perf_counter() + seconds * len(calls)
    for turn in itertools.count():
        if turn >= _LEAST_TURNS and time.perf_counter() > deadline:
            break
        # A call pays for what the one before it left behind, so that one varies.
        last = names[-1]
        shuffle(names)
        names = names[::-1] if names[0] == last else names
        for name in names:
            samples[name].append([clock(calls[name]) for _ in range(1 + is_warm)][-1])
    return {name: summary(times) for name, times in samples.items()}


def summary(times: list[float]) -> Timing:
    low, median, high = statistics.quantiles(times, method="inclusive")
    return Timing(median, (high - low) / median)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
