"""Our calls among slices, updates, transposes, loops and conditionals, compiled for an H100."""

import os
import re

import programs
import pytest
from program import Program

import jaxext

# Passes that are off by default, and that copy or reorder the calls in a program.
OPTIONS = [
    {},
    {"xla_gpu_enable_dynamic_slice_fusion": True},
    {"xla_gpu_enable_while_loop_double_buffering": True},
    {"xla_gpu_enable_latency_hiding_scheduler": True},
    {"xla_gpu_copy_insertion_use_region_analysis": True},
]


@pytest.fixture(scope="module", autouse=True)
def everything_enabled():
    with jaxext.enabled(gathers="all"):
        yield


@pytest.mark.parametrize("seed", range(int(os.environ.get("JAXEXT_FUZZ_CASES", 46))))
def test_seeded_programs(seed):
    description, function, arguments = programs.draw(seed)
    program = Program(function, *arguments, donate=0, **OPTIONS[seed % len(OPTIONS)])
    assert program.calls and program.hazards() == [], description
    element = {"complex128": "c128", "complex64": "c64", "float32": "f32", "bfloat16": "bf16"}
    for line in program.calls.values():
        # Neither layout assignment nor the widening of half types has touched it. Softmax widens.
        expected = element.get(arguments[0].dtype.name, ("s32", "f32"))
        assert line.split(" = ")[1].lstrip("(").startswith(expected) or "softmax" in description
        for layout in re.findall(r"\]\{([\d,]+)\}", line):
            assert layout.split(",") == sorted(layout.split(","), reverse=True), description
