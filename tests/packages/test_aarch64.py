"""Cross-compiles the CPU build for 64-bit Arm, and fuzzes its kernels under QEMU."""

import sys

from conftest import QUICK_BUILD, ROOT, TOOLS, fuzzer_sources, run

COMPILER = TOOLS / "aarch64/bin/aarch64-conda-linux-gnu-g++"


def test_the_kernels_give_the_same_bits_on_arm(tmp_path):
    options = [f"-DCMAKE_CXX_COMPILER={COMPILER}", f"-DPython_EXECUTABLE={sys.executable}"]
    run(
        "cmake",
        "-GNinja",
        ROOT,
        *options,
        f"--toolchain={QUICK_BUILD}",
        "-DCMAKE_CXX_FLAGS=-Werror",
        cwd=tmp_path,
        JAXEXT_CUDA="0",
    )
    run("cmake", "--build", ".", cwd=tmp_path)
    # Only an optimised build would show the lack of it.
    assert "-ffp-contract=off" in (tmp_path / "build.ninja").read_text()
    (module,) = tmp_path.glob("_cpu*.so")
    assert "AArch64" in run("readelf", "--file-header", module, cwd=tmp_path)

    # This libstdc++ names these weakly, so a static link would leave them out.
    static = ["-static", *(f"-Wl,-u,pthread_cond_{f}" for f in ("broadcast", "wait", "destroy"))]
    run(COMPILER, *static, *fuzzer_sources(), "libjaxext_cpu.a", "-o", "fuzz", cwd=tmp_path)
    brief = {f"JAXEXT_{part}": "0" for part in ("EVERY_POOL", "LARGE", "MANY_THREADS")}
    brief["JAXEXT_FUZZ_CASES"] = "72"
    assert " 0 failed" in run(
        TOOLS / "aarch64/bin/qemu-execve-aarch64", "fuzz", cwd=tmp_path, **brief
    )
