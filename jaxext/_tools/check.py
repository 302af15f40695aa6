"""Compare every operation, dtype and kernel path with NumPy, bit for bit, on every device."""

import argparse
import contextlib
import hashlib
import itertools
import os
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
from jax import lax

from jaxext._native import backends
from jaxext._rewrite.switch import enabled
from jaxext._tools.cases import Case, every_case
from jaxext._tools.reference import canonical_bits
from jaxext._tools.timing import cores

# Of all results of a full run, on any machine.
DIGEST = "c93cc774e105f478"
_THREADS = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--every",
        type=int,
        default=1,
        metavar="K",
        help="run only every K-th case, for a quick look",
    )
    parser.add_argument(
        "--resume", type=Path, metavar="FILE", help="list cases there as they pass, and skip those"
    )


def _devices() -> list[jax.Device]:
    return list(dict.fromkeys([*jax.local_devices(), *jax.local_devices(backend="cpu")]))


def _results(
    case: Case, inputs: Sequence[np.ndarray], device: jax.Device, scan: bool
) -> Iterator[tuple[str, np.ndarray]]:
    compiled = jax.jit(case.compute, donate_argnums=case.donated)

    def call() -> np.ndarray:
        return np.asarray(compiled(*jax.device_put(inputs, device, may_alias=not case.donated)))

    yield "first run", call()
    yield "second run", call()
    with ThreadPoolExecutor(_THREADS) as threads:
        for result in threads.map(lambda _: call(), range(_THREADS)):
            yield "from several threads", result
    if scan:
        stacked = jax.device_put([np.stack([array] * 3) for array in inputs], device)
        scanned = jax.jit(lambda xs: lax.scan(lambda _, x: (None, case.compute(*x)), None, xs)[1])
        for result in np.asarray(scanned(stacked)):
            yield "inside scan", result


def _check_on(
    case: Case, inputs: Sequence[np.ndarray], expected: bytes, device: jax.Device, scan: bool
) -> tuple[bytes, str]:
    """The bits that the device gave, and what was wrong with them, if anything."""
    try:
        for how, result in _results(case, inputs, device, scan):
            if (bits := canonical_bits(result)) != expected:
                return bits, f"the bits differ ({how})"
    except RuntimeError as error:
        return b"", str(error)
    return bits, ""


def _check(devices: list[jax.Device], case: Case, number: int) -> tuple[bytes, list[str]]:
    """The first device's bits, and a line for each device that is wrong."""
    inputs = case.inputs()
    expected = canonical_bits(case.expected(*inputs))
    # Seven shares no factor with the lengths of the lists of operations and dtypes.
    found = {each: _check_on(case, inputs, expected, each, number % 7 == 0) for each in devices}
    problems = [
        f"MISMATCH on {each}: {case.name}: {why}" for each, (_, why) in found.items() if why
    ]
    return found[devices[0]][0] if devices else expected, problems


def _outcomes(
    devices: list[jax.Device], cases: list[Case], passed: set[str]
) -> Iterator[tuple[bytes, list[str]]]:
    def outcome(pair: tuple[int, Case]) -> tuple[bytes, list[str]]:
        return _check([] if pair[1].name in passed else devices, pair[1], pair[0])

    # Most of the time goes on compiling, which threads can share.
    with ThreadPoolExecutor(cores()) as threads:
        kinds = itertools.groupby(enumerate(cases), lambda pair: pair[1].is_rerouted)
        for is_rerouted, numbered in kinds:
            with enabled() if is_rerouted else contextlib.nullcontext():
                yield from threads.map(outcome, numbered)


def run(arguments: argparse.Namespace) -> int:
    if arguments.every < 1:
        sys.exit(f"--every must be at least 1, but got {arguments.every}")
    jax.config.update("jax_enable_x64", True)
    digested, others = every_case()
    cases = [*digested, *others][:: arguments.every]
    devices = _devices()
    for device in devices:
        print(f"{device}: {backends.backend(device)}")
    digest, failures = hashlib.sha256(), 0
    record = arguments.resume or Path(os.devnull)
    passed = set(record.read_text().splitlines()) if record.exists() else set()
    outcomes = zip(cases, _outcomes(devices, cases, passed), strict=True)
    for number, (case, (bits, problems)) in enumerate(outcomes, 1):
        digest.update(bits if case in digested else b"")
        failures += bool(problems)
        if not problems and case.name not in passed:
            with record.open("a") as file:
                file.write(f"{case.name}\n")
        if problems or number % 25 == 0:
            print("\n".join(problems) or f"[{number}/{len(cases)}] {case.name}", flush=True)
    found = digest.hexdigest()[:16]
    print(f"digest: {found}")
    if arguments.every == 1 and found != DIGEST:
        print(f"MISMATCH: the digest is {DIGEST} on other machines")
        failures = max(failures, 1)
    print(f"{len(cases) - failures} passed, {failures} failed")
    return int(failures > 0)
