"""The first step of the recipe for a new reduction makes the compiler name the rest."""

import json
import re
import shutil
import subprocess

from conftest import ROOT, run


def test_each_switch_that_lacks_the_operation_fails_to_compile(tmp_path):
    for folder in ("csrc", "tests/cpp"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    types = tmp_path / "csrc/include/jaxext/types.h"
    types.write_text(types.read_text().replace("kAdd = 0,", "kMedian = 9, kAdd = 0,"))
    config = json.loads(run("python", ROOT / "tools/build_config.py", cwd=ROOT, JAXEXT_CUDA="0"))
    sources = ["csrc/cpu/entry_points.cc", "csrc/cpu/order/row_loops.cc", "tests/cpp/reference.cc"]
    command = ["c++", *config["cxx_flags"], "-fsyntax-only", "-I.", "-Icsrc/include", *sources]
    errors = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    named = set(re.findall(r"([\w.]+):\d+:\d+: error: .*kMedian", errors))
    assert named == {"combine.h", "validate.h", "row_loops.cc", "reference.cc"}
    recipe = (ROOT / "docs/architecture.md").read_text()
    assert all(file in recipe for file in named)
