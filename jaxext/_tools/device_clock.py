"""Times calls on a GPU's own clock, as most take less than Python needs to dispatch them.

JAX's profiler sees every kernel and copy of the process, other libraries' too. A call lasts from
the start of its first to the end of its last, so the gaps between its launches count.
"""

import bisect
import functools
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax

from jaxext._tools import timing

MARK = "jaxext bench: "
_MARGIN_SECONDS = 2e-4  # The host's clock and the card's agree less closely than a call is long.


def _marked(name: str, call: Callable[[], object]) -> None:
    with jax.profiler.TraceAnnotation(MARK + name):
        time.sleep(_MARGIN_SECONDS)
        call()
        time.sleep(_MARGIN_SECONDS)


def seconds_by_name(profile: Any) -> dict[str, list[float]]:
    """How long the card worked for each marked call of a `jax.profiler.ProfileData`."""
    marks, work = [], []
    for plane in profile.planes:
        for line in plane.lines:
            if plane.name.startswith("/device:GPU") and line.name.startswith("Stream"):
                work += [(event.start_ns, event.end_ns) for event in line.events]
            else:
                marks += [event for event in line.events if event.name.startswith(MARK)]
    work.sort()
    seconds = defaultdict(list)
    for mark in marks:
        first, last = (bisect.bisect(work, (at,)) for at in (mark.start_ns, mark.end_ns))
        if own := work[first:last]:
            seconds[mark.name.removeprefix(MARK)].append((max(e for _, e in own) - own[0][0]) / 1e9)
    return seconds


def timed(
    schedule: Callable[..., Any], calls: Mapping[str, Callable[[], object]], seconds: float
) -> dict[str, timing.Timing]:
    """As `schedule(calls, seconds)`, which is `timing.alternate` or `timing.repeat`."""
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, profiler_options=options):
            schedule({k: functools.partial(_marked, k, call) for k, call in calls.items()}, seconds)
        (file,) = Path(folder).glob("**/*.xplane.pb")
        found = seconds_by_name(jax.profiler.ProfileData.from_file(str(file)))
    if unseen := [name for name in calls if len(found[name]) < 2]:
        sys.exit(
            f"JAX's profiler saw no work on a GPU for {', '.join(unseen)}. It needs NVIDIA's "
            "CUPTI library. Install that, or pass --clock host."
        )
    return {name: timing.summary(found[name]) for name in calls}
