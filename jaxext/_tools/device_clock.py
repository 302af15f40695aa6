"""Times calls on a GPU, where most take less than Python needs to dispatch them.

Several are queued behind a long kernel, so the card runs them back to back, as it would in a
program. The clock runs from that kernel's end to the last call's.
"""

import dataclasses
from collections.abc import Callable
from time import perf_counter
from typing import Any, NamedTuple

from jaxext._tools import timing

_MOST_CALLS = 16  # JAX's dispatch waits once 32 programs are in flight.
_ENOUGH_SECONDS = 0.01


class Queue(NamedTuple):
    """A library's queue of work for its device."""

    # Of the last result that was queued. It gives a function that waits for no later work.
    fence: Callable[[Any], Callable[[], object]]
    hold: Callable[[], object]  # Queues the long kernel.


@dataclasses.dataclass(frozen=True)
class Call:
    start: Callable[[], object]  # Queues the work, and gives its result.
    queue: Queue

    def __call__(self) -> object:
        result = self.start()
        self.queue.fence(result)()
        return result


def seconds_of(call: Call) -> float:
    count = min(int(_ENOUGH_SECONDS / timing.seconds_of(call)) + 1, _MOST_CALLS)
    wait_for_hold = call.queue.fence(call.queue.hold())
    before = perf_counter()
    for _ in range(count):
        result = call.start()
    wait_for_calls = call.queue.fence(result)
    queued = perf_counter()
    wait_for_hold()
    released = perf_counter()
    wait_for_calls()
    # A library that waits within its calls has left no queue. It gets the host's clock.
    if released - queued < (queued - before) / 10:
        return timing.seconds_of(call)
    return (perf_counter() - released) / count
