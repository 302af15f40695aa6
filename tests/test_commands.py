"""Importing jaxext, and `python -m jaxext`."""

import argparse
import re

import jax
import numpy as np
import pytest
from support import ROOT, assert_the_digest, run_python, run_script

import jaxext
from jaxext._native import backends
from jaxext._tools import check, doctor


def test_import_is_silent_and_starts_no_back_end():
    script = """
        import jaxext
        from jax._src import xla_bridge
        assert not xla_bridge.backends_are_initialized()
        assert "libcuda.so" not in open("/proc/self/maps").read()
    """
    done = run_script(script)
    assert done.stdout + done.stderr == ""


def test_an_old_jax_is_told_which_versions_work():
    done = run_script("import jax; jax.__version__ = '0.9.2'; import jaxext", check=False)
    assert "works with JAX 0.10.2, 0.11.2, 0.12.2, but JAX 0.9.2" in done.stderr


def test_the_version_is_the_same_everywhere():
    assert f'version = "{jaxext.__version__}"' in (ROOT / "pyproject.toml").read_text()
    assert f'version = "{jaxext.__version__}"' in (ROOT / "MODULE.bazel").read_text()


@pytest.mark.skipif(backends.cuda_library is None, reason="this build has no CUDA library")
@pytest.mark.parametrize("plugin_first", [True, False])
def test_the_cuda_plugin_gets_the_handlers_whichever_loads_first(plugin_first):
    """The plugin registers in this way, under this name."""
    plugin = (
        "xla_client.register_custom_call_handler('CUDA', lambda n, h, *r: print(n, *r[:2], *h))"
    )
    steps = [plugin, "import jaxext"][:: 1 if plugin_first else -1]
    printed = run_script(
        "; ".join(["from jaxlib import xla_client", *steps]), JAX_PLATFORMS="cpu"
    ).stdout
    calls = """gather_v1 scatter_v1 reduce_v1 first_positions_v1 sparse_matmul_v1 sparse_matmul_v2
        sampled_dot_v1 bilinear_forms_v1 read_windows_v1 read_windows_v2 add_windows_v1
        add_windows_v2 weight_gradient_v1 weight_gradient_v2 spline_filter_v1"""
    assert re.findall("jaxext.*", printed) == [
        f"jaxext_cuda_{call} CUDA 1 initialize execute" for call in calls.split()
    ]


def test_doctor_reports_a_working_device():
    printed = run_python("-m", "jaxext", "doctor").stdout
    assert f"jax: {jax.__version__}" in printed and "cuda: " in printed and ": working" in printed


@pytest.mark.parametrize(
    ("report", "has_plugin", "sees_gpu", "failed", "cure"),
    [
        ((0, 0, 0, b"cudaErrorInsufficientDriver"), False, False, False, "no NVIDIA driver"),
        (
            (12040, 0, 0, b"cudaErrorInsufficientDriver"),
            True,
            True,
            True,
            "too old.*580.*CUDA_HOME",
        ),
        ((13000, 0, 0, b"cudaErrorNoDevice"), True, False, False, "CUDA_VISIBLE_DEVICES"),
        (
            (13000, 1, 70, b"cudaErrorNoKernelImageForDevice"),
            True,
            True,
            True,
            "sm_70.*sm_75 or later",
        ),
        (
            (13000, 1, 80, b"cudaErrorNoKernelImageForDevice"),
            True,
            True,
            True,
            "JAXEXT_CUDA_ARCHS=80",
        ),
        ((13000, 1, 90, b"cudaErrorUnknown"), True, True, True, "cudaErrorUnknown"),
        ((13000, 1, 90, None), False, False, True, r"pip install 'jax\[cuda13\]'"),
        ((14000, 1, 90, None), False, False, True, r"pip install 'jax\[cuda13\]'"),
        ((13000, 1, 90, None), True, False, True, "JAX_PLATFORMS"),
        ((13010, 2, 90, None), True, True, False, "ready"),
    ],
)
def test_doctor_names_the_cure(report, has_plugin, sees_gpu, failed, cure):
    found, message = doctor.diagnose_cuda(doctor.CudaReport(13000, *report), has_plugin, sees_gpu)
    assert found == failed and re.search(cure, message)


@pytest.mark.parametrize(
    ("driver", "cure"), [(11080, r"driver 525 or later\.$"), (12040, "cuda12"), (13000, "cuda13")]
)
def test_a_cuda_12_build_is_told_the_plugin_for_its_driver(driver, cure):
    report = doctor.CudaReport(12090, driver, 1, 90, None)
    assert re.search(cure, doctor.diagnose_cuda(report, False, False)[1])


def test_doctor_explains_a_cpu_only_build(tmp_path):
    script = """
        import sys, runpy, pathlib
        exists = pathlib.Path.exists
        pathlib.Path.exists = lambda path: path.name != "libjaxext_cuda.so" and exists(path)
        sys.argv = ["jaxext", "doctor"]
        runpy.run_module("jaxext", run_name="__main__")
    """
    assert re.search(
        "CPU-only build.*JAXEXT_CUDA=1", run_script(script, JAX_PLATFORMS="cpu").stdout
    )


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="tools/gpu-check has a stage for it")
def test_check_gives_the_digest_and_makes_every_call(monkeypatch, capsys):
    made, target = set(), backends.target
    monkeypatch.setattr(backends, "target", lambda *call: made.add(call) or target(*call))
    assert_the_digest(monkeypatch, capsys)
    backend = backends.backend_for("cpu")
    # On a CPU, only stored programs still look for first positions.
    calls = set(backends._CALLS_OF[backend]) - ({"first_positions"} if backend == "cpu" else set())
    assert made == {(backend, call) for call in calls}


def test_check_visits_every_device_and_fails_on_one_wrong_bit(monkeypatch, capsys):
    assert check.run(argparse.Namespace(every=200, resume=None)) == 0
    assert len(re.findall("kernels", capsys.readouterr().out)) >= 4
    case = check.every_case()[0][0]

    def spoilt(*inputs):
        result = np.ascontiguousarray(case.expected(*inputs))
        result.reshape(-1).view(np.uint8)[0] ^= 1
        return result

    monkeypatch.setattr(check, "every_case", lambda: ([case._replace(expected=spoilt)], []))
    assert check.run(argparse.Namespace(every=1000, resume=None)) == 1
    assert "MISMATCH" in capsys.readouterr().out


def test_check_resumes_with_the_cases_that_have_not_passed(monkeypatch, capsys, tmp_path):
    arguments = argparse.Namespace(every=250, resume=tmp_path / "passed")
    assert check.run(arguments) == 0
    first, *others = arguments.resume.read_text().splitlines()
    arguments.resume.write_text("\n".join([*others, ""]))
    printed, ran, results = capsys.readouterr().out, set(), check._results
    monkeypatch.setattr(
        check, "_results", lambda case, *rest: ran.add(case.name) or results(case, *rest)
    )
    assert check.run(arguments) == 0
    assert others and ran == {first} and capsys.readouterr().out == printed
