"""The goals for an H100, which `bench` reports on any GPU."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from jaxext._tools.workloads import DTYPES

Result: TypeAlias = dict[str, Any]  # Of one case, as in the JSON report.

# For a case: the peer, and the least that its time over ours should be.
GOALS = {
    **{f"main/rows64/gather/{dtype}": ("copy", 0.85) for dtype in DTYPES},
    **{f"main/{name}/scatter-add/complex128": ("jax", 2.0) for name in ("symm", "gcnn", "jac")},
    "products/spins/matmul/complex128": ("cusparse", 1.0),
    "products/graph/matmul/float32": ("cusparse", 1.0),
}
_FOR_EVERY_CASE = ("jax-deterministic", 1.0)


def name_of(result: Result) -> str:
    return "/".join(result[field] for field in ("table", "name", "operation", "dtype"))


def _verdict(result: Result, peer: str, least: float) -> str:
    seconds = result["seconds"]
    if peer not in seconds:
        return f"not measured ({result['skipped'].get(peer, 'the peer did not run')})"
    ratio = seconds[peer] / seconds["jaxext"]
    return f"{'met' if ratio >= least else 'MISSED'} ({ratio:.2f}x)"


def verdicts(results: Sequence[Result]) -> Iterator[str]:
    """A line for each goal of one case, and for each case that does not meet the common goal."""
    met = 0
    for result in results:
        case = name_of(result)
        for goal in filter(None, [GOALS.get(case), _FOR_EVERY_CASE]):
            verdict = _verdict(result, *goal)
            if goal is _FOR_EVERY_CASE and verdict.startswith("met"):
                met += 1
            else:
                yield f"{case}, {goal[1]}x {goal[0]}: {verdict}"
    yield f"{met} of {len(results)} cases are no slower than {_FOR_EVERY_CASE[0]}"
