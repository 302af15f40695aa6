"""Runs XLA's own kernels for an H100 on the PTX runner, in XLA's order and on its buffers."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from gpu_model import runner
from gpu_model.cost import Launch
from gpu_model.h100 import Compiled

_KERNEL = re.compile(r"(\S+) grid: \[(\d+), 1, 1\] threads: \[(\d+), 1, 1\]")


def replay(
    function: Callable[..., jax.Array], arguments: Sequence[Any], donate: Any
) -> tuple[list[Launch], np.ndarray]:
    """The launches and the result. jaxext's calls are passed over, and leave theirs unwritten."""
    leaves, structure = jax.tree.flatten(tuple(arguments))
    program = Compiled(
        lambda *leaves: function(*structure.unflatten(leaves)),
        *leaves,
        donate=donate,
        xla_dump_emitter_re=".*",
        xla_gpu_enable_command_buffer="",
    )
    places, readers, memory = program.places(), program.readers(), {}
    for number, size, remarks in re.findall(
        r"allocation (\d+): size (\d+)(.*)", program.assignment
    ):
        memory[int(number)] = runner.allocate(int(size))
        if "maybe-live-out" in remarks and "output shape" in remarks:
            output = memory[int(number)]

    def view(value: str) -> np.ndarray:
        allocation, offset, size = places[value]
        return memory[allocation][offset : offset + size]

    entry = program.text[program.text.index("\nENTRY") :]
    for name, number in re.findall(r'%(\S+) = \S+ parameter.*op_name="leaves\[(\d+)\]', entry):
        view(name)[:] = np.ravel(leaves[int(number)]).view(np.uint8)

    steps = re.findall(r"%(\S+) = .*? (?:fusion|copy|custom-call)\(", entry)
    thunks = re.findall(r"^\d+: (\w+)(.*)", program.thunks, re.MULTILINE)
    texts = {name: ptx for ptx in program.ptx for name in re.findall(r"\.entry (\w+)", ptx)}
    registers = {name: runner.registers_of(ptx)[name] for name, ptx in texts.items()}
    copies = []
    with runner.recording(registers) as launches:
        for step, (kind, details) in zip(steps, thunks, strict=True):
            inputs = [view(value) for _, value in sorted(readers.get(step, {}).items())]
            outputs = [view(v) for v in sorted(places) if re.fullmatch(rf"{step}(\{{\d+\}})?", v)]
            if kernel := _KERNEL.search(details):
                name, blocks, threads = kernel.groups()
                runner.launch(texts[name], name, int(blocks), int(threads), inputs + outputs)
            elif kind == "kCopy":
                outputs[0][:] = inputs[0]
                copies.append(Launch("copy", distinct_bytes=2 * inputs[0].size))
            elif not re.search(rf'%{step} = .*custom_call_target="jaxext_', entry):
                raise RuntimeError(f"cannot replay {kind}{details}")
    result = program.executable.out_info
    return copies + launches, output.view(result.dtype).reshape(result.shape)
