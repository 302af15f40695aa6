import re
import zipfile

from conftest import MIDDLE, OLDEST, README_INSTALL, ROOT, Environment, run


def assert_checks(environment, every):
    printed = environment.run("-m", "jaxext", "check", "--every", every, JAX_PLATFORMS="cpu")
    assert " passed, 0 failed" in printed


def test_the_stable_abi_wheel_with_the_newest_jax(newest):
    assert "-cp312-abi3-" in newest.wheel.name
    assert_checks(newest, every=11)


def test_that_wheel_on_another_python_with_the_oldest_jax(with_jax):
    assert_checks(with_jax(OLDEST), every=41)


def test_the_readmes_install_without_nvcc_is_for_cpu_and_says_so(snapshot, build_settings):
    settings = {**build_settings, "JAXEXT_CUDA": "0"}
    printed = run("bash", "-euc", README_INSTALL, cwd=snapshot, **settings)
    assert "building for CPU only" in printed and "-cp311-cp311-" in printed
    assert "back end: " in printed and "800 symmetries" in printed
    installed = Environment(snapshot / ".venv")
    assert "CPU-only build" in installed.run("-m", "jaxext", "doctor")
    assert_checks(installed, every=41)


def test_a_git_url_installs_and_runs_the_main_example(environment, snapshot, build_settings):
    user = environment("3.13", "pip")
    user.run("-m", "pip", "install", f"git+{snapshot.as_uri()}", **build_settings, JAXEXT_CUDA="0")
    assert "800 symmetries" in user.run(ROOT / "examples/complex_take.py")


def test_a_wheel_built_with_cuda_12_serves_both_of_jaxs_plugins(environment, sdist, build_settings):
    builder = environment("3.13", "pip")
    command = [builder.python, "-m", "pip", "wheel", "--no-cache-dir", "--no-deps", sdist]
    run(ROOT / "tools/cuda12", *command, cwd=builder.folder, **build_settings)
    (wheel,) = builder.folder.glob("jaxext-*.whl")
    probe = """if 1:
        import ctypes
        from jaxext._native.backends import cuda_library
        from jaxext._tools.doctor import CudaReport
        cuda_library.JaxextCudaProbe(ctypes.byref(report := CudaReport()))
        print(report.runtime_version)"""
    for major, compiler in [
        (12, "nvidia-cuda-nvcc-cu12==12.9.*"),
        (13, "nvidia-cuda-nvcc==13.0.*"),
    ]:
        plugin = f"jax-cuda{major}-plugin=={MIDDLE}"
        user = environment(
            "3.12", wheel, f"jax=={MIDDLE}", plugin, compiler, "pytest", "flatbuffers"
        )
        assert "12090" in user.run("-c", probe, JAX_PLATFORMS="cpu").split()
        user.pytest(ROOT / "tests/gpu_compiler/test_one_card.py", "-k", "gradient")


def test_what_the_wheel_holds(newest, tmp_path):
    assert newest.wheel.stat().st_size < 8e6  # Most of it is the CPU kernels, not optimised.
    zipfile.ZipFile(newest.wheel).extractall(tmp_path)
    assert (tmp_path / "jaxext/py.typed").exists()
    assert "Apache License" in next(tmp_path.glob("*.dist-info/licenses/LICENSE")).read_text()
    assert re.search(
        r'platform\s+tag:\s+"manylinux_', run("auditwheel", "show", newest.wheel, cwd=tmp_path)
    )

    cuda = tmp_path / "jaxext/lib/libjaxext_cuda.so"
    assert not re.search(r"NEEDED.*cuda", run("readelf", "--dynamic", cuda, cwd=tmp_path))
    exported = run(
        "nm", "--dynamic", "--defined-only", "--format=just-symbols", cuda, cwd=tmp_path
    ).split()
    assert "jaxext_execute_scatter" in exported
    assert [name for name in exported if re.match(r"_*(cu|libcudart)", name)] == []

    headers = sorted((tmp_path / "jaxext/include/jaxext").iterdir())
    assert [header.name for header in headers] == ["cpu.h", "cuda.h", "types.h"]
    for header in headers:  # Each compiles with nothing else on the path.
        run("c++", "-std=c++17", "-fsyntax-only", "-xc++", "-Ijaxext/include", header, cwd=tmp_path)
