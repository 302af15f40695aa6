"""The main job on the CUDA kernels: on a GPU, or under an emulator."""

import numpy as np
from support import ROOT, assert_bits, run_script


def test_the_gradient_of_the_main_example_has_the_bits_of_the_cpu(tmp_path):
    script = """
        import sys, jax, numpy as np, jaxext
        sys.path.insert(0, sys.argv[1])
        import complex_take
        gradient = jax.jit(lambda *arguments: complex_take.gradient(jaxext.take, *arguments))
        np.save(sys.argv[2], gradient(*complex_take.lattice_layer()))
        print(jaxext.backend())
    """
    on_cuda, on_cpu = tmp_path / "cuda.npy", tmp_path / "cpu.npy"
    assert "CUDA kernels" in run_script(script, ROOT / "examples", on_cuda).stdout
    done = run_script(
        script, ROOT / "examples", on_cpu, JAXEXT_HOST_LAUNCHER="", JAX_PLATFORMS="cpu"
    )
    assert "CPU kernels" in done.stdout and np.load(on_cpu).dtype == np.complex128
    assert_bits(np.load(on_cuda), np.load(on_cpu))
