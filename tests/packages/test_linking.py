"""The Bazel project in examples/linking. docs/linking.md's own commands build the other two."""

from conftest import ROOT, run

QUICK_JAVA = "--host_jvm_args=-XX:TieredStopAtLevel=1"  # As in .bazelrc.


def bazel(command, *arguments):
    quick = ["--repo_env=JAXEXT_CUDA=0", "--per_file_copt=.*@-O0"]
    start = [ROOT / "tools/run-bazel", "--batch", QUICK_JAVA, command, *quick]
    return run(*start, *arguments, cwd=ROOT / "examples/linking/bazel")


def test_a_workspace_uses_the_python_library_and_the_kernels():
    # CI runs this at the lowest priority, so it may wait long for a core.
    assert "2 tests pass" in bazel("test", "--config=workspace", "--test_timeout=3600", "//...")


def test_a_module_finds_every_target_and_header():
    """The kernels would compile and link as they do for a WORKSPACE."""
    targets = ["//...", "@jaxext//csrc:module"]
    printed = bazel("build", "--output_groups=compilation_outputs", "--show_result=9", *targets)
    assert "histogram.pic.o" in printed and "cpu_handlers.pic.o" in printed
