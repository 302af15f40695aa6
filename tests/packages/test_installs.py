import re
import zipfile

from conftest import OLDEST, README_INSTALL, Environment, run


def assert_checks(environment, every):
    printed = environment.run("-m", "jaxext", "check", "--every", every, JAX_PLATFORMS="cpu")
    assert " passed, 0 failed" in printed


def test_the_stable_abi_wheel_with_the_newest_jax(newest):
    assert "-cp312-abi3-" in newest.wheel.name
    assert_checks(newest, every=11)


def test_that_wheel_on_another_python_with_the_oldest_jax(with_jax):
    assert_checks(with_jax(OLDEST), every=41)


def test_the_readmes_install_without_nvcc_is_for_cpu_and_says_so(snapshot, build_settings):
    settings = {**build_settings, "JAXEXT_CUDA": "0", "PIP_VERBOSE": "1"}
    printed = run("bash", "-euc", README_INSTALL, cwd=snapshot, **settings)
    assert "building for CPU only" in printed and "-cp311-cp311-" in printed
    assert "back end: " in printed and "800 symmetries" in printed
    installed = Environment(snapshot / ".venv")
    assert "CPU-only build" in installed.run("-m", "jaxext", "doctor")
    assert_checks(installed, every=41)


def test_what_the_wheel_holds(newest, tmp_path):
    assert newest.wheel.stat().st_size < 5e6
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
    assert "JaxextCudaScatter" in exported
    assert [name for name in exported if re.match(r"_*(cu|libcudart)", name)] == []

    headers = sorted((tmp_path / "jaxext/include/jaxext").iterdir())
    assert [header.name for header in headers] == ["cpu.h", "cuda.h", "types.h"]
    for header in headers:  # Each compiles with nothing else on the path.
        run("c++", "-std=c++17", "-fsyntax-only", "-xc++", "-Ijaxext/include", header, cwd=tmp_path)
