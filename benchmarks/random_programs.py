"""Hunts for programs that `enable()` slows down, gets wrong or gives much more memory.

It prints the slowest, and fails if there is one of the other two kinds.
"""

import argparse
import json
import statistics
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from random_draws import DEVICES, SURROUNDINGS, Draw, arguments_of, draw, program

import jaxext
from jaxext._tools.timing import alternate

BARE_CALL_SECONDS = 0.17e-6


class Outcome(NamedTuple):
    case: Draw
    has_call: bool  # Otherwise it was rewritten in XLA's own operations.
    fault: str
    off: float = 0  # Seconds, if it was timed.
    on: float = 0

    @property
    def is_slow(self) -> bool:
        return self.on > 1.25 * self.off + self.case.copies * BARE_CALL_SECONDS


def measure(case: Draw, gathers: str, is_timed: bool) -> Outcome | None:
    """None if `enable()` leaves the program as it is."""
    arguments, function = arguments_of(case), jax.jit(program, static_argnums=0)
    with jaxext.enabled(gathers=gathers):
        lowered = function.lower(case, *arguments)
    plain = function.lower(case, *arguments)
    if lowered.as_text() == plain.as_text():
        return None
    outcome = partial(Outcome, case, "jaxext" in lowered.as_text())
    off, on = plain.compile(), lowered.compile()
    arguments = jax.device_put(arguments, tuple(on.input_shardings[0]))
    result = on(*arguments)
    before, after = (each.memory_analysis().temp_size_in_bytes for each in (off, on))
    # A call has its inputs and its result in memory, where XLA may fuse them with their neighbours.
    _, indices, values = arguments
    moved = values.size * (case.shape[2] if values.ndim == 2 and case.form == "x[:, i]" else 1)
    allowed = 2 * result.nbytes + moved * (2 * values.itemsize + 16) + 4 * indices.nbytes + 65536
    if not np.array_equal(result, off(*arguments)):
        return outcome("the results differ")
    if after > before + allowed:
        return outcome(f"its temporaries grow from {before} bytes to {after}")
    if not is_timed:
        return outcome("")
    calls = {
        k: lambda f=f: f(*arguments).block_until_ready() for k, f in [("off", off), ("on", on)]
    }
    return outcome("", *(timing.median for timing in alternate(calls, 0.02).values()))


def print_times(outcomes: list[Outcome]) -> None:
    for case, *_, off, on in sorted(outcomes, key=lambda each: each.off / each.on)[:20]:
        print(f"{on / off:5.2f}x {1e6 * off:7.0f} us  {tuple(case)}")
    print("\n| program | draws | time, on over off | beyond 1.25 and a bare call | worst |")
    print("|---|---|---|---|---|")
    groups = {
        around: [each for each in outcomes if each.has_call and each.case.around == around]
        for around in SURROUNDINGS
    } | {"any, with no call": [each for each in outcomes if not each.has_call]}
    for name, own in groups.items():
        if own:
            ratios, slow = [each.on / each.off for each in own], sum(each.is_slow for each in own)
            mean = statistics.geometric_mean(ratios)
            print(f"| {name} | {len(own)} | {mean:.2f} | {slow} | {max(ratios):.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="of the first draw")
    parser.add_argument("--around", nargs="+", choices=SURROUNDINGS, default=list(SURROUNDINGS))
    parser.add_argument("--gathers", choices=["auto", "all"], default="auto")
    parser.add_argument("--untimed", action="store_true", help="compare only results and memory")
    parser.add_argument("--json", type=Path, help="write every result there")
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_num_cpu_devices", DEVICES)
    cases = [draw(options.seed + number, options.around) for number in range(options.draws)]
    changed = [x for case in cases if (x := measure(case, options.gathers, not options.untimed))]
    if options.json:
        rows = [each._asdict() | {"case": each.case._asdict()} for each in changed]
        options.json.write_text(json.dumps(rows))
    print(f"enable() changes {len(changed)} of {len(cases)} programs.")
    if not options.untimed:
        print_times([each for each in changed if not each.fault])
    sys.exit("\n".join(f"{x.fault}: {tuple(x.case)}" for x in changed if x.fault) or None)


if __name__ == "__main__":
    main()
