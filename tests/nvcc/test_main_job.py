"""The main job on the CUDA kernels: on a GPU, or under an emulator."""

import os

import numpy as np
from support import ROOT, assert_bits, run_script


def test_the_gradient_of_the_main_example_has_the_bits_of_the_cpu(tmp_path):
    script = """
        import sys, jax, numpy as np, jaxext
        sys.path.insert(0, sys.argv[1])
        import complex_take
        layer = complex_take.lattice_layer()
        whole = jax.jit(lambda *xs: complex_take.gradient(jaxext.take, *xs))(*layer)
        alone = jax.jit(lambda *xs: complex_take.take_alone(jaxext.take, *xs))(*layer[:2])
        np.save(sys.argv[2], [whole, alone])
        print(jaxext.backend())
    """
    on_cuda, on_cpu = tmp_path / "cuda.npy", tmp_path / "cpu.npy"
    assert "CUDA kernels" in run_script(script, ROOT / "examples", on_cuda).stdout
    done = run_script(
        script, ROOT / "examples", on_cpu, JAXEXT_HOST_LAUNCHER="", JAX_PLATFORMS="cpu"
    )
    assert "CPU kernels" in done.stdout and np.load(on_cpu).dtype == np.complex128
    (whole, alone), (cpu_whole, cpu_alone) = np.load(on_cuda), np.load(on_cpu)
    assert_bits(alone, cpu_alone)
    # The layer has two dense products as well, which cuBLAS rounds in its own way.
    np.testing.assert_allclose(whole, cpu_whole, 0, 1e-12 * abs(cpu_whole).max())
    if os.environ.get("JAXEXT_HOST_LAUNCHER"):  # The CPU does those products.
        assert_bits(whole, cpu_whole)
