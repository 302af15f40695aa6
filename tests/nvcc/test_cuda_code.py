"""What nvcc made of the kernels. Bazel provides its PTX and the logs of ptxas."""

import os
import platform
import re

import pytest
from support import ROOT

REPORTS = ROOT / "csrc" / "cuda_objects"
JETSONS = ["87", "110"] if platform.machine() == "aarch64" else []
ARCHITECTURES = ["75", "80", "90", "100", "120", *JETSONS]


def read(suffix):
    return "".join(path.read_text() for path in sorted(REPORTS.glob(f"*{suffix}")))


@pytest.fixture(scope="module")
def kernels():
    """The PTX of each kernel, by mangled name."""
    found = dict(entry.split("(", 1) for entry in read(".ptx").split(".entry ")[1:])
    assert len(found) > 50
    return found


def test_every_card_from_sm_75_to_sm_120_has_machine_code(kernels):
    chosen = os.environ["JAXEXT_CUDA_ARCHS"]
    wanted = ARCHITECTURES if chosen == "all" else chosen.split(",")
    compiled = set(re.findall(r"Compiling entry function '(\w+)' for 'sm_(\d+)'", read(".log")))
    assert compiled == {(name, arch) for name in kernels for arch in wanted}


def test_the_library_is_small():
    assert (ROOT / "jaxext/lib/libjaxext_cuda.so").stat().st_size < 15e6


def test_no_kernel_spills_or_uses_local_memory(kernels):
    pattern = (
        r"for (\w+)\n\s+(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill loads"
    )
    reports = re.findall(pattern, read(".log"))
    assert {name for name, *_ in reports} == set(kernels)
    assert [report for report in reports if report[1:] != ("0", "0", "0")] == []


def test_atomics_are_on_integers_only(kernels):
    atomics = re.findall(r"\b(?:atom|red)\.[\w.:]+", "".join(kernels.values()))
    assert atomics and all(
        re.search(r"\.(add|min|max|or|cas|exch)\.[bsu](32|64)$", each) for each in atomics
    )
    # A compare-and-swap could hide a sum of floats.
    assert all(
        ".f32" not in code and ".f64" not in code for code in kernels.values() if ".cas." in code
    )


def test_arithmetic_is_rounded_at_each_step(kernels):
    code = "".join(kernels.values())
    assert set(re.findall(r"\b(?:add|sub|mul|fma|mad|min|max)\.[\w.]*f(?:16|32|64)", code)) == {
        f"{name}.rn.f{bits}" for name in ("add", "sub", "mul") for bits in (32, 64)
    }


WIDE_LOAD = r"ld\.global[\w.]*\.(v4\.[bufs]32|v2\.[bufs]64)"
WIDE_STORE = WIDE_LOAD.replace("ld", "st")


@pytest.mark.parametrize(
    ("name", "accesses"),
    [
        (r"GatherDirect.*VectorIjLi4E", [WIDE_LOAD, WIDE_STORE]),
        (r"GatherStaged.*(VectorIjLi4E|ImLi2E|IjLi4E)", [WIDE_STORE]),
        (r"StagedFirstLevel", [WIDE_LOAD]),
        (
            r"(FirstLevel|LongBins|WriteClaimed).*(SumIfEELi4E|SumIdEELi2E|loat16EEELi8E)",
            [WIDE_LOAD, WIDE_STORE],
        ),
        (r"SumIdEELi2E.*SumBoxes", [WIDE_LOAD, WIDE_STORE]),
    ],
)
def test_sixteen_byte_accesses(kernels, name, accesses):
    chosen = {key: code for key, code in kernels.items() if re.search(name, key)}
    assert chosen
    assert [
        key for key, code in chosen.items() if not all(re.search(each, code) for each in accesses)
    ] == []
