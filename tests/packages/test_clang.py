"""Builds for the CPU with Clang, as a Mac does. Zig supplies it, with the headers of macOS."""

import shutil
import sys

import pytest
from conftest import QUICK_BUILD, ROOT, fuzzer_sources, run


@pytest.fixture(scope="module")
def zig(environment):
    return next(
        environment("3.13", "ziglang==0.17.1").folder.glob("lib/*/site-packages/ziglang/zig")
    )


def configure(zig, folder, flags, *options):
    """Returns the compiler, which is a script that calls Zig."""
    tools = {"c++": f"c++ -g0 -fno-sanitize=all {flags}", "ar": "ar", "ranlib": "ranlib"}
    for name, command in tools.items():
        (folder / name).write_text(f'#!/bin/sh\nexec {zig} {command} "$@"\n')
        (folder / name).chmod(0o755)
    chosen = {"CXX_COMPILER": "c++", "AR": "ar", "RANLIB": "ranlib"}
    options = *options, *(f"-DCMAKE_{key}={folder / name}" for key, name in chosen.items())
    strict = "-DCMAKE_CXX_FLAGS=-Werror", f"-DPython_EXECUTABLE={sys.executable}"
    run("cmake", "-GNinja", ROOT, *options, *strict, cwd=folder, JAXEXT_CUDA="0")
    return folder / "c++"


def test_every_cpu_source_compiles_for_apple_silicon(zig, tmp_path):
    """Linking would take Apple's own tools."""
    options = (
        f"--toolchain={QUICK_BUILD}",
        "-DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY",
        "-DCMAKE_SKIP_RPATH=ON",
    )
    configure(zig, tmp_path, "-target aarch64-macos", *options)
    targets = run("ninja", "-t", "targets", "all", cwd=tmp_path).splitlines()
    objects = [line.partition(":")[0] for line in targets if ".o: CXX_COMPILER" in line]
    assert {"jaxext_cpu.dir", "decode.dir", "_cpu.dir"} <= {path.split("/")[1] for path in objects}
    run("ninja", *objects, cwd=tmp_path)
    mach_o_for_arm64 = bytes.fromhex("cffaedfe0c000001")
    assert all((tmp_path / path).read_bytes().startswith(mach_o_for_arm64) for path in objects)


def test_clang_gives_the_same_bits(zig, tmp_path):
    """Optimised, and for a processor with FMA, into which Clang would contract by default."""
    compiler = configure(zig, tmp_path, "-mcpu=x86_64_v3")
    run("cmake", "--build", ".", cwd=tmp_path)
    run(compiler, *fuzzer_sources(), "libjaxext_cpu.a", "-o", "fuzz", cwd=tmp_path)
    assert " 0 failed" in run("./fuzz", cwd=tmp_path, JAXEXT_FUZZ_CASES="300")

    shutil.copytree(ROOT / "jaxext", tmp_path / "jaxext", ignore=shutil.ignore_patterns("*.so"))
    shutil.copy(next(tmp_path.glob("_cpu*.so")), tmp_path / "jaxext")
    printed = run(sys.executable, "-m", "jaxext", "check", cwd=tmp_path, JAX_PLATFORMS="cpu")
    assert "digest: " in printed and " 0 failed" in printed
