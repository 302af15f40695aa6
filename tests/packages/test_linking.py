"""The projects in examples/linking. docs/linking.md's own commands build two of them."""

import pytest
from conftest import ROOT, run


@pytest.mark.parametrize("flags", [[], ["--config=workspace"]], ids=["MODULE.bazel", "WORKSPACE"])
def test_a_bazel_workspace_uses_the_python_library_and_the_kernels(flags):
    quick = ["--repo_env=JAXEXT_CUDA=0", "--per_file_copt=.*@-O0"]
    bazel = [ROOT / "tools/run-bazel", "--batch"]
    printed = run(*bazel, "test", *flags, *quick, "//...", cwd=ROOT / "examples/linking/bazel")
    assert "2 tests pass" in printed
