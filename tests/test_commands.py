"""Importing jaxext, and `python -m jaxext`."""

import argparse
import json
import re
import sys

import jax
import numpy as np
import pytest
from support import ROOT, assert_the_digest, run_python, run_script

import jaxext
from jaxext.__main__ import main
from jaxext._native import backends
from jaxext._tools import check, check_cases, doctor, targets, trials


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
    assert "works with JAX 0.10.2, 0.11.2, 0.12.1, but JAX 0.9.2" in done.stderr


def test_the_version_is_the_same_everywhere():
    assert f'version = "{jaxext.__version__}"' in (ROOT / "pyproject.toml").read_text()
    assert f'version = "{jaxext.__version__}"' in (ROOT / "MODULE.bazel").read_text()


@pytest.mark.skipif(backends.cuda_library is None, reason="this build has no CUDA library")
@pytest.mark.parametrize("plugin_first", [True, False])
def test_the_cuda_plugin_gets_the_handlers_whichever_loads_first(plugin_first):
    """The plugin registers in this way, under this name."""
    plugin = "xla_client.register_custom_call_handler('CUDA', lambda n, _, *r: print(n, *r[:2]))"
    steps = [plugin, "import jaxext"][:: 1 if plugin_first else -1]
    printed = run_script(
        "; ".join(["from jaxlib import xla_client", *steps]), JAX_PLATFORMS="cpu"
    ).stdout
    calls = "gather", "scatter", "reduce", "first_positions", "sparse_matmul", "sampled_dot"
    calls += "read_windows", "add_windows", "weight_gradient"
    assert re.findall("jaxext.*", printed) == [f"jaxext_cuda_{call}_v1 CUDA 1" for call in calls]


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
        ((13000, 1, 90, None), True, False, True, "JAX_PLATFORMS"),
        ((13010, 2, 90, None), True, True, False, "ready"),
    ],
)
def test_doctor_names_the_cure(report, has_plugin, sees_gpu, failed, cure):
    found, message = doctor.diagnose_cuda(doctor.CudaReport(13000, *report), has_plugin, sees_gpu)
    assert found == failed and re.search(cure, message)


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
def test_check_gives_the_digest(monkeypatch, capsys):
    assert_the_digest(monkeypatch, capsys)


def test_check_visits_every_device_and_fails_on_one_wrong_bit(monkeypatch, capsys):
    assert check.run(argparse.Namespace(every=200)) == 0
    assert len(re.findall("kernels", capsys.readouterr().out)) >= 4
    expected = check_cases.Case.expected

    def spoilt(case, *inputs):
        result = np.ascontiguousarray(expected(case, *inputs))
        result.reshape(-1).view(np.uint8)[0] ^= 1
        return result

    monkeypatch.setattr(check_cases.Case, "expected", spoilt)
    assert check.run(argparse.Namespace(every=1000)) == 1
    assert "MISMATCH" in capsys.readouterr().out


def test_bench_times_a_users_shape_and_writes_json(tmp_path):
    arguments = [
        "--shape",
        "2,5,300,3",
        "--filter",
        "vjp/complex",
        "--seconds",
        "0.01",
        "--peers",
        "--json",
        tmp_path / "b",
    ]
    assert "[  2/2]" in run_python("-m", "jaxext", "bench", *arguments).stdout
    results = json.loads((tmp_path / "b").read_text())["results"]
    assert [(r["shape"], r["dtype"]) for r in results] == [
        ([2, 5, 300, 3], f"complex{bits}") for bits in (128, 64)
    ]
    assert set(results[0]["seconds"]) == {"jaxext", "jax", "copy"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--shape", "1,2"], "four positive sizes"),
        (["--filter", "nothing"], "No case matches"),
        (["--json", "/no/such/folder"], "Cannot write"),
    ],
)
def test_bench_refuses_bad_arguments(arguments, message, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["jaxext", "bench", *arguments])
    with pytest.raises(SystemExit) as refusal:
        main()
    assert refusal.value.code and message in f"{refusal.value.code} {capsys.readouterr().err}"


def test_a_slow_peer_is_found_out_by_short_trials():
    def attempt(cost):
        spent = []
        why = trials.why_too_slow(lambda m: spent.append(cost(m)) or cost(m), 2**21, limit=1.0)
        return bool(why), sum(spent)

    for cost in (lambda m: 1e-4 * m, lambda m: 1e-10 * m * m, lambda m: 1e-4 + 1e-12 * m * m):
        refused, spent = attempt(cost)
        assert refused and spent < 1.2
    assert not attempt(lambda m: 1e-4 + 2e-7 * m)[0]
    assert not attempt(lambda m: 0.05)[0]


def test_the_time_limit_holds_for_jax_too():
    arguments = ["--filter", "onebin/vjp/float32", "--limit", "0", "--seconds", "0.001"]
    assert "[jax: too slow" in run_python("-m", "jaxext", "bench", *arguments).stdout


def test_targets_are_met_missed_or_not_measured():
    def result(name, operation, **seconds):
        seconds = {key.replace("_", "-"): value for key, value in seconds.items()}
        case = {"table": "main", "name": name, "operation": operation, "dtype": "complex128"}
        return case | {"seconds": {"jaxext": 1, **seconds}, "skipped": {"jax": "too slow"}}

    results = [
        result("rows64", "gather", copy=0.9, jax_deterministic=0.5),
        result("symm", "scatter-add", jax=1.9, jax_deterministic=3),
        result("jac", "scatter-add", jax_deterministic=1),
    ]
    assert list(targets.verdicts(results)) == [
        "main/rows64/gather/complex128, 0.85x copy: met (0.90x)",
        "main/rows64/gather/complex128, 1.0x jax-deterministic: MISSED (0.50x)",
        "main/symm/scatter-add/complex128, 2.0x jax: MISSED (1.90x)",
        "main/jac/scatter-add/complex128, 2.0x jax: not measured (too slow)",
        "2 of 3 cases are no slower than jax-deterministic",
    ]
