"""Hunts for calls that are slower than JAX's: any operation, in any setting, at sizes from a seed.

The operations are the rows of tests/operations.py, so a new one is timed with no more code. It
prints the worst draws, and then a summary.
"""

import argparse
import itertools
import math
import statistics
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

sys.path.append(str(Path(__file__).parent.parent / "tests"))

import jax
import jax.numpy as jnp
import numpy as np
import operations
from jax import lax
from race import alternate, chosen, scaled

from jaxext._tools.timing import seconds_of

SETTINGS = ("eager", "jit", "vmap", "grad", "scan", "grad of scan")
MOST_VALUES = scaled(4 * 10**6, 4000)
LONG_CALL, SHORT_STEP = 200e-6, 2e-6  # Seconds, in JAX.


class Draw(NamedTuple):
    seed: int
    name: str
    setting: str
    dtype: str
    mode: str | None
    table: int
    count: int  # type: ignore[assignment]
    width: int
    height: int
    copies: int  # The steps of a loop, or the size of a batch.

    def arguments(self) -> Sequence[Any]:
        operations.WIDTH, operations.HEIGHT = self.width, self.height
        return operations.OPERATIONS[self.name].arguments(self.table, self.count)

    def are_copied(self) -> list[bool]:
        """Which arguments differ from step to step, or across the batch."""
        row, arguments = operations.OPERATIONS[self.name], self.arguments()
        longer = self._replace(table=self.table + 1).arguments()
        are_free = [not (row.prepares and isinstance(x, operations.Indices)) for x in arguments]
        picked = [a.shape == b.shape for a, b in zip(arguments, longer, strict=True)]
        are_free[0] &= self.setting != "grad of scan"
        if self.setting == "vmap":
            picked = list(np.random.default_rng(self.seed).random(len(arguments)) < 0.6)
        picked = [bool(a and b) for a, b in zip(picked, are_free, strict=True)]
        return [self.copies > 1 and x for x in (picked if any(picked) else are_free)]


def draw(seed: int, names: Sequence[str], settings: Sequence[str]) -> Draw:
    random = np.random.default_rng(seed)
    while True:
        name, setting = str(random.choice(names)), str(random.choice(settings))
        row = operations.OPERATIONS[name]
        can_loop = row.reads_little and len(row.arguments(1, 1)) > 1 + row.prepares
        if {"eager": not row.prepares, "grad of scan": can_loop}.get(setting, True):
            break
    dtypes = ["float32", "float32", "float64", *["complex64", "complex128"] * row.takes_complex]
    dtype = str(random.choice(dtypes))
    mode = [None, *row.modes][random.integers(len(row.modes) + 1)]
    least, most = [(1, 7), (1, 21), (10, 21)][random.integers(3)]
    for attempt in itertools.count():
        least *= attempt < 100  # Some operations grow with the product of two sizes.
        table, count, height = (int(2 ** random.uniform(least, most)) + 2 for _ in range(3))
        width = int(2 ** random.uniform(0, 7)) if random.random() < 0.6 else 1
        copies = int(2 ** random.uniform(2, 12)) if setting == "vmap" or "scan" in setting else 1
        case = Draw(seed, name, setting, dtype, mode, table, count, width, height, copies)
        sizes = [math.prod(x.shape) for x in case.arguments()]
        result = jax.eval_shape(
            row.peer or row.plain, *(_abstract(x, dtype) for x in case.arguments())
        ).size
        # A loop updates its table in place, and reads little of it.
        each = [size for size, own in zip(sizes, case.are_copied(), strict=True) if own]
        if setting == "vmap" or not row.reads_little:
            each = [*sizes, result]
        if max(*sizes, result, copies * (sum(each) + count * width)) <= MOST_VALUES:
            break
    return case


def _abstract(argument: Any, dtype: str) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(argument.shape, operations.dtype_of(argument, dtype))


def arrays_of(case: Draw) -> list[jax.Array]:
    """With a mode, some indices are out of range, and coordinates by up to two periods."""
    random, made = np.random.default_rng(case.seed), []
    for argument, is_copied in zip(case.arguments(), case.are_copied(), strict=True):
        shape = (case.copies,) * is_copied + argument.shape
        if isinstance(argument, operations.Indices):
            x = random.integers(int(argument.below * (1.1 if case.mode else 1)), size=shape)
        elif argument.cells:
            reach = random.choice([1, 3]) if case.mode else 1
            x = random.random(shape) * reach * np.array(argument.cells)[:, None]
        else:
            x = 0.75 + random.random(shape, np.float32) / 2
            if x.ndim and "c" in case.dtype and not argument.is_real:
                x = x + 0.01j * x[..., ::-1]
        made.append(jnp.asarray(np.asarray(x, operations.dtype_of(argument, case.dtype))))
    return made


def program(case: Draw, function: Callable[..., Any], *arrays: jax.Array) -> Any:
    are_copied = case.are_copied()

    def on_step(first: jax.Array, own: Sequence[jax.Array]) -> jax.Array:
        given = iter(own)
        pairs = zip([first, *arrays[1:]], are_copied, strict=True)
        return function(*(next(given) if is_copied else x for x, is_copied in pairs))

    def looped(first: jax.Array) -> jax.Array:
        """An update is carried on. Anything else is added up."""
        steps = [x for x, is_copied in zip(arrays, are_copied, strict=True) if is_copied]
        result = jax.eval_shape(on_step, first, [x[0] for x in steps])
        if case.setting == "scan" and not are_copied[0] and result.shape == first.shape:
            return lax.scan(lambda x, own: (on_step(x, own), None), first, steps)[0]
        zeros = jnp.zeros_like(result)
        return lax.scan(lambda total, own: (total + on_step(first, own), None), zeros, steps)[0]

    match case.setting:
        case "vmap":
            return jax.vmap(function, [0 if x else None for x in are_copied])(*arrays)
        case "scan":
            return looped(arrays[0])
        case "grad" | "grad of scan":
            by_all = operations.of_values(function, arrays)
            inner, values = by_all if case.setting == "grad" else (looped, arrays[:1])
            result, pullback = jax.vjp(inner, *values)
            return result, pullback(jnp.where(jnp.isfinite(result), result, 0))
    return function(*arrays)


class Outcome(NamedTuple):
    case: Draw
    seconds: float  # In JAX.
    ratio: float
    compiling: float  # The same ratio for that.

    @property
    def kind(self) -> str:
        if "scan" in self.case.setting and self.seconds < SHORT_STEP * self.case.copies:
            has_call = self.case.name not in operations.WITHOUT_CALLS_IN_A_LOOP
            moves = self.case.setting == "scan" and self.case.name not in operations.SUMS
            return "small loops that " + ("need a call" if has_call else "move" if moves else "sum")
        return "calls of 200 µs or more" if self.seconds >= LONG_CALL else "shorter calls"


def measure(case: Draw) -> Outcome | None:
    """None if JAX cannot do it."""
    row, arrays = operations.OPERATIONS[case.name], arrays_of(case)
    fixed = {i: x for i, x in enumerate(arrays) if row.prepares and x.dtype.kind == "i"}
    calls, compiling = {}, []
    for label, function in [("JAX", row.peer or row.plain), ("jaxext", row.ours)]:
        function = partial(function, mode=case.mode) if case.mode else function

        def prepared(*given: jax.Array, function: Any = function) -> Any:
            with jax.ensure_compile_time_eval():
                return function(*(dict(enumerate(given)) | fixed).values())

        whole = partial(program, case, prepared if fixed and label == "jaxext" else function)
        run = function if case.setting == "eager" else jax.jit(whole)
        calls[label] = lambda run=run: jax.block_until_ready(run(*arrays))
        try:
            compiling.append(seconds_of(calls[label]))
        except NotImplementedError:
            if label == "JAX":
                return None
            raise
    for pair in zip(*(jax.tree.leaves(call()) for call in calls.values()), strict=True):
        theirs, ours = (np.nan_to_num(x, posinf=0, neginf=0).ravel() for x in pair)
        differ = np.abs(theirs - ours) > 0.02 * np.abs(theirs).max(initial=1e-3)
        # JAX rounds long sums badly, and gives some ties and duplicates another winner.
        assert differ.mean() < 0.01 or case.name in ("set", "multiply", "segment_prod"), case
    theirs, ours = (timing.median for timing in alternate(calls, 0.02).values())
    return Outcome(case, theirs, theirs / ours, compiling[0] / compiling[1])


def print_outcomes(outcomes: list[Outcome], worst: int) -> None:
    rows = []
    for kind in sorted({each.kind for each in outcomes}):
        own = sorted((each for each in outcomes if each.kind == kind), key=lambda each: each.ratio)
        print(f"\n{kind}: ratio, JAX's µs, {', '.join(Draw._fields)}")
        for case, seconds, ratio, _ in own[:worst]:
            print(f"{ratio:5.2f} {1e6 * seconds:7.0f}", *case, sep="  ")
        rows.append((kind, [each.ratio for each in own]))
    print("\n| kind | draws | geometric mean | at 0.8 or more | worst |\n|---|---|---|---|---|")
    rows.append(("the first call, which compiles", [each.compiling for each in outcomes]))
    for kind, ratios in rows:
        mean, share = statistics.geometric_mean(ratios), np.mean(np.array(ratios) >= 0.8)
        print(f"| {kind} | {len(ratios)} | {mean:.2f} | {share:.0%} | {min(ratios):.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="parts of the operations' names")
    parser.add_argument("--draws", type=int, default=600)
    parser.add_argument("--seed", type=int, default=0, help="of the first draw")
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=SETTINGS)
    parser.add_argument("--worst", type=int, default=10, help="how many of each kind to print")
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    names = chosen(operations.OPERATIONS, options.names)
    seeds = range(options.seed, options.seed + options.draws)
    outcomes = (measure(draw(seed, names, options.settings)) for seed in seeds)
    print_outcomes([each for each in outcomes if each], options.worst)


if __name__ == "__main__":
    main()
