"""Compare every operation, dtype and kernel path with NumPy, bit for bit, on every device."""

import argparse
import hashlib
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax import lax

from jaxext import _backends
from jaxext._tools.check_cases import all_cases
from jaxext._tools.check_functions import function_cases
from jaxext._tools.reference import canonical_bits

# Of all results of a full run, on any machine.
DIGEST = "6ba7a9d7ddd15a9d"
_THREADS = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--every",
        type=int,
        default=1,
        metavar="K",
        help="run only every K-th case, for a quick look",
    )


def _devices() -> list[Any]:
    return list(dict.fromkeys([*jax.local_devices(), *jax.local_devices(backend="cpu")]))


def _results(case: Any, inputs: Any, device: Any, scan: bool) -> Iterator[tuple[str, Any]]:
    arrays = jax.device_put(inputs, device)
    compiled = jax.jit(case.compute)
    yield "first run", compiled(*arrays)
    yield "second run", compiled(*arrays)
    with ThreadPoolExecutor(_THREADS) as threads:
        for result in threads.map(lambda _: np.asarray(compiled(*arrays)), range(_THREADS)):
            yield "from several threads", result
    if scan:
        stacked = jax.device_put([np.stack([array] * 3) for array in inputs], device)
        scanned = jax.jit(lambda xs: lax.scan(lambda _, x: (None, case.compute(*x)), None, xs)[1])
        for result in np.asarray(scanned(stacked)):
            yield "inside scan", result


def _check_on(
    case: Any, inputs: Any, expected: bytes, device: Any, scan: bool
) -> tuple[bytes, str]:
    """The bits that the device gave, and what was wrong with them, if anything."""
    try:
        for how, result in _results(case, inputs, device, scan):
            if (bits := canonical_bits(result)) != expected:
                return bits, f"the bits differ ({how})"
    except RuntimeError as error:
        return b"", str(error)
    return bits, ""


def run(arguments: argparse.Namespace) -> int:
    if arguments.every < 1:
        sys.exit(f"--every must be at least 1, but got {arguments.every}")
    jax.config.update("jax_enable_x64", True)
    cases: list[Any] = [*dict.fromkeys(all_cases()), *function_cases()][:: arguments.every]
    devices = _devices()
    for device in devices:
        print(f"{device}: {_backends.backend(device)}")
    digest, failures = hashlib.sha256(), 0
    for number, case in enumerate(cases, 1):
        inputs = case.inputs()
        expected = canonical_bits(case.expected(*inputs))
        problems = []
        for device in devices:
            # Seven shares no factor with the lengths of the lists of operations and dtypes.
            bits, problem = _check_on(case, inputs, expected, device, scan=number % 7 == 1)
            if device is devices[0]:
                digest.update(bits)
            if problem:
                problems.append(f"MISMATCH on {device}: {case}: {problem}")
        failures += bool(problems)
        if problems or number % 25 == 0:
            print("\n".join(problems) or f"[{number}/{len(cases)}] {case}", flush=True)
    found = digest.hexdigest()[:16]
    print(f"digest: {found}")
    if arguments.every == 1 and found != DIGEST:
        print(f"MISMATCH: the digest is {DIGEST} on other machines")
        failures = max(failures, 1)
    print(f"{len(cases) - failures} passed, {failures} failed")
    return int(failures > 0)
