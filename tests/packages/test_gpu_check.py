"""Rehearses tools/gpu-check under the host launcher, with the versions of the GPU machine."""

import json
import os

from conftest import ROOT, TOOLS


def test_rehearsal(environment):
    machine = environment("3.12", "jax==0.11.2", "nanobind", "pytest")
    cuda = next(TOOLS.glob("venv/lib/*/site-packages/nvidia/cu13"))
    settings = {
        "CUDA_HOME": str(cuda),
        "PATH": f"{cuda}/bin:{os.environ['PATH']}",
        "LIBRARY_PATH": f"{cuda}/lib",
    }
    settings |= machine.compiler_cache()
    command = [ROOT / "tools/gpu-check", "report", "--build", "build"]
    machine.run(*command, "--rehearse", "--seconds", "1800", **settings)
    report = machine.folder / "report"
    assert (report / "report.md").read_text().count(": passed") == 5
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
    assert text.count(": passed") == 4 and "bench: FAILED" in text and "Out of time" in text
