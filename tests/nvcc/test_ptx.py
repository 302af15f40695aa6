"""nvcc's PTX, run through the real launcher by the PTX runner. Bazel provides that."""

import ctypes

import numpy as np
from support import ROOT, assert_bits, assert_the_digest, run_script

import jaxext
from jaxext._native import backends


def test_check_gives_the_digest_and_launches_every_kernel(monkeypatch, capsys):
    unlaunched = backends.emulator.JaxextPtxUnlaunched
    unlaunched.restype = ctypes.c_char_p
    assert "PTX runner" in jaxext.backend() and len(unlaunched().split()) > 100
    assert_the_digest(monkeypatch, capsys)
    assert unlaunched().split() == []


def test_the_gradient_of_the_main_example_has_the_bits_of_the_cpu(tmp_path):
    script = """
        import sys, jax, numpy as np, jaxext
        sys.path.insert(0, sys.argv[1])
        import complex_take
        gradient = jax.jit(lambda *arguments: complex_take.gradient(jaxext.take, *arguments))
        np.save(sys.argv[2], gradient(*complex_take.lattice_layer()))
        print(jaxext.backend())
    """
    on_ptx, on_cpu = tmp_path / "ptx.npy", tmp_path / "cpu.npy"
    assert "PTX runner" in run_script(script, ROOT / "examples", on_ptx).stdout
    done = run_script(script, ROOT / "examples", on_cpu, JAXEXT_HOST_LAUNCHER="")
    assert "CPU kernels" in done.stdout and np.load(on_cpu).dtype == np.complex128
    assert_bits(np.load(on_ptx), np.load(on_cpu))
