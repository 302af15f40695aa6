"""Has XLA's CUDA plugin compile a program for H100s that are not there, and reads what it made."""

import functools
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental import topologies

# From NVIDIA's data sheet and the limits of compute capability 9.0, as XLA's GpuTargetConfigProto.
_CARD = {
    "cuda_compute_capability": "{major: 9}",
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "device_memory_size": 80 << 30,
    "memory_bandwidth": 3350 * 10**9,
    "l2_cache_size": 50 << 20,
    "shared_memory_per_block": 48 << 10,
    "shared_memory_per_block_optin": 227 << 10,
    "shared_memory_per_core": 228 << 10,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "block_dim_limit_x": 2**31 - 1,
    **{f"block_dim_limit_{axis}": 2**16 - 1 for axis in "yz"},
    **{f"registers_per_{unit}_limit": 2**16 for unit in ("block", "core")},
    **{f"{part}_version": '"13.0.0"' for part in ("driver", "runtime", "compile_time_toolkit")},
}


@functools.cache
def mesh(cards: int, kind: Any = jax.sharding.AxisType.Auto) -> jax.sharding.Mesh:
    card = " ".join(f"{field}: {value}" for field, value in _CARD.items())
    target = f"""platform_name: "CUDA" device_description_str: "NVIDIA H100"
        dnn_version_info {{major: 9 minor: 10}} gpu_device_info {{{card}}}"""
    topology = topologies.get_topology_desc(
        platform="cuda", target_config=target, topology=f"1x1x{cards}"
    )
    return jax.sharding.Mesh(np.array(topology.devices), ("d",), axis_types=(kind,))


class Buffer(NamedTuple):
    allocation: int
    offset: int
    size: int


class Compiled:
    """`function`, compiled for arrays with the shapes and dtypes of `arrays`."""

    def __init__(
        self,
        function: Callable[..., Any],
        *arrays: Any,
        on: Any = None,
        specs: Any = None,
        donate: Any = (),
        **xla_options: Any,
    ) -> None:
        on, specs = on or mesh(1), specs or [jax.P()] * len(arrays)
        shapes = [
            jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=jax.NamedSharding(on, spec))
            for x, spec in zip(arrays, specs, strict=True)
        ]
        with tempfile.TemporaryDirectory() as folder:
            options = {"xla_dump_to": folder, **xla_options}
            jitted = jax.jit(function, donate_argnums=donate, compiler_options=options)
            self.executable = jitted.lower(*shapes).compile()

            def dump(ending: str) -> str:
                # The thunks, which are what runs, are dumped again if a pass changes them.
                return max(Path(folder).glob(f"*{ending}.txt"), key=lambda f: f.name).read_text()

            self.text = self.executable.as_text()
            self.thunks = dump("thunk_sequence*")
            self.assignment = dump("buffer-assignment") + dump("buffer-assignment-values")
            self.ptx = [file.read_text() for file in Path(folder).glob("*.ptx")]

    def places(self) -> dict[str, Buffer]:
        """Where each value lies. Those of a tuple are named like `sort{0}`."""
        places = {}
        for number, values in re.findall(
            r"allocation (\d+):.*\n((?: value:.*\n)*)", self.assignment
        ):
            for name, size, offset in re.findall(r"<\d+ (\S+).*size=(\d+),offset=(\d+)", values):
                places[name] = Buffer(int(number), int(offset), int(size))
        return places

    def readers(self) -> dict[str, dict[int, str]]:
        """For each instruction, the value that each of its operands is."""
        readers: dict[str, dict[int, str]] = {}
        pattern = r"^<\d+ (\S+).*\n positions:\n(?:  .*\n)* uses:\n((?:  .*\n)*)"
        for name, uses in re.findall(pattern, self.assignment, re.MULTILINE):
            for reader, number in re.findall(r"(\S+), operand (\d+)", uses):
                readers.setdefault(reader, {})[int(number)] = name
        return readers
