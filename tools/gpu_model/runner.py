"""Has the PTX runner count launches."""

import contextlib
import ctypes
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import nvidia

from gpu_model.cost import L2_BYTES, Launch
from jaxext._native.backends import emulator

_runner: Any = emulator
_runner.JaxextPtxEndRecording.restype = _runner.JaxextPtxRunXla.restype = ctypes.c_char_p
_PTXAS = Path(next(iter(nvidia.__path__)), "cu13/bin/ptxas")


def registers_in(report: str) -> dict[str, int]:
    """For each kernel on an H100, from what `ptxas --verbose` printed."""
    found = re.findall(r"function '(\S+)' for 'sm_90a?'.*?Used (\d+) registers", report, re.DOTALL)
    return {name: int(registers) for name, registers in found}


def registers_of(ptx: str) -> dict[str, int]:
    command = [str(_PTXAS), "--verbose", "--gpu-name=sm_90a", "--output-file=/dev/null", "-"]
    done = subprocess.run(command, input=ptx, capture_output=True, text=True, check=True)
    return registers_in(done.stderr)


@contextlib.contextmanager
def recording(registers: Mapping[str, int], cache_bytes: int = L2_BYTES) -> Iterator[list[Launch]]:
    """The list is filled at the end, with all that was launched meanwhile."""
    launches: list[Launch] = []
    _runner.JaxextPtxBeginRecording(ctypes.c_int64(cache_bytes))
    try:
        yield launches
    finally:
        lines = _runner.JaxextPtxEndRecording().decode().splitlines()
    for name, *counts in map(str.split, lines):
        launch = Launch(name, *map(int, counts))
        launches.append(launch._replace(registers=registers[name]) if launch.blocks else launch)


def allocate(size: int) -> np.ndarray:
    """Zeroed bytes, aligned as a GPU's are."""
    room = np.zeros(size + 256, np.uint8)
    return room[-room.ctypes.data % 256 :][:size]


def launch(ptx: str, name: str, blocks: int, threads: int, arrays: Sequence[np.ndarray]) -> None:
    """Runs a kernel that is not jaxext's. Its parameters must all be arrays."""
    # The runner has one thread, so every ordering and scope is the same to it.
    ptx = ptx.replace("::entry", "").replace(".relaxed.sys", "")
    pointers = (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))
    count = ctypes.c_size_t(len(arrays))
    fault = _runner.JaxextPtxRunXla(ptx.encode(), name.encode(), blocks, threads, pointers, count)
    if fault:
        raise RuntimeError(f"the PTX runner cannot run {name}: {fault.decode()}")
