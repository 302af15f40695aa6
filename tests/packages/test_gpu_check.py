"""Rehearses tools/gpu-check under the host launcher, with the versions of the GPU machine."""

import json
import os
import re
import tarfile

from conftest import CUDA, MIDDLE


def test_rehearsal(environment, snapshot, build_settings):
    machine = environment("3.12", f"jax=={MIDDLE}", "nanobind", "pytest")
    # An nvcc that comes first on the path, and that the build does not choose, must not be used.
    decoy = machine.folder / "nvcc"
    decoy.write_text("#!/bin/sh\nexit 1\n")
    decoy.chmod(0o755)
    settings = {"CUDA_HOME": str(CUDA), "PATH": f"{machine.folder}:{os.environ['PATH']}"}
    settings |= build_settings
    # The sources lie where the wheel's do, seen from the build, so the two share most objects.
    command = [snapshot / "tools/gpu-check", "report", "--build", snapshot / "build"]
    report = machine.folder / "report"

    def check(*arguments):
        script = "import subprocess, sys; print(subprocess.call([sys.executable, *sys.argv[1:]]))"
        printed = machine.run("-c", script, *command, "--rehearse", *arguments, **settings)
        ran = dict(re.findall(r"^(\w+): (passed|FAILED)", printed, re.MULTILINE))
        assert printed.split()[-1] == str(int("FAILED" in ran.values()))
        return ran

    first = ["build", "main", "check", "headlines"]
    ran = check("--stages", *first[::-1], "--seconds", "3000")
    assert list(ran.items()) == [(stage, "passed") for stage in first], (
        report / "report.md"
    ).read_text()
    assert "host launcher" in json.loads((report / "bench.json").read_text())["machine"]["back end"]
    text = (report / "report.md").read_text()
    for family in ("main/symm/vjp", "products/spins/matmul", "windows/gridding/spread"):
        assert re.search(rf"\| {family}/complex128 \| [\d.]+ \| [\d.]+ \| jax [\d.]+", text)

    # Later runs go on with what has not passed, and a failure keeps the others' results.
    rest = ["launch", "bench", "suite", "sanitizer"]
    assert check("--seconds", "0") == dict.fromkeys(rest, "FAILED")
    text = (report / "report.md").read_text()
    assert text.count(": passed") == 4 and "Out of time" in text
    assert check("--seconds", "3000") == dict.fromkeys(rest, "passed")
    assert check() == {}
    assert {file.name for file in report.iterdir()} == {"report.md", "bench.json", "logs.tar.gz"}
    with tarfile.open(report / "logs.tar.gz") as logs:
        assert {f"./{stage}.log" for stage in first + rest} < set(logs.getnames())
        assert logs.extractfile("./checked.txt").read().count(b"\n") > 3
