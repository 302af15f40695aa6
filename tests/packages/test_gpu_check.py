"""Rehearses tools/gpu-check under the host launcher, with the versions of the GPU machine."""

import json
import os
import re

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
    machine.run(*command, "--rehearse", "--seconds", "1800", **settings)
    report = machine.folder / "report"
    passed = re.findall(r"## (\w+): passed", (report / "report.md").read_text())
    assert passed[:4] == ["build", "launch", "check", "bench"] and len(passed) == 6
    assert "host launcher" in json.loads((report / "bench.json").read_text())["machine"]["back end"]

    # A stage runs alone, and its failure keeps the others' results.
    script = (
        "import subprocess, sys; print(subprocess.run([sys.executable, *sys.argv[1:]]).returncode)"
    )
    printed = machine.run(
        "-c", script, *command, "--rehearse", "--stages", "bench", "--seconds", "0"
    )
    assert printed.split()[-1] == "1"
    text = (report / "report.md").read_text()
    assert text.count(": passed") == 5 and "bench: FAILED" in text and "Out of time" in text
