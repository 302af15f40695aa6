"""Show versions, which back ends loaded, and how to cure any that did not."""

import argparse
import ctypes
import importlib.metadata
import platform
import re
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxext
from jaxext import _compat
from jaxext._native import backends
from jaxext._tools.timing import cores
from jaxext._version import TESTED_JAX, release

_LEAST_DRIVER = {12: 525, 13: 580}
_OR_CUDA_12 = ", or rebuild jaxext with CUDA_HOME set to a CUDA 12 toolkit"


class CudaReport(ctypes.Structure):
    """As in csrc/cuda/internal.h."""

    _fields_ = (
        ("runtime_version", ctypes.c_int),
        ("driver_version", ctypes.c_int),
        ("devices", ctypes.c_int),
        ("capability", ctypes.c_int),
        ("error", ctypes.c_char_p),
    )


def _installed(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{name[1] if name else platform.machine()}, {cores()} cores"


def machine() -> dict[str, Any]:
    packages = {name: _installed(name) for name in ("jax", "jaxlib", "numpy", "torch")}
    return {
        "jaxext": jaxext.__version__,
        "python": platform.python_version(),
        **{name: version for name, version in packages.items() if version},
        "processor": _processor(),
        "back end": backends.backend(),
    }


def diagnose_cuda(report: CudaReport, has_plugin: bool, jax_sees_gpu: bool) -> tuple[bool, str]:
    """Whether anything is wrong, and what to tell the user."""
    major = report.runtime_version // 1000
    error = (report.error or b"").decode()
    if report.driver_version == 0:
        return False, "loaded, but there is no NVIDIA driver. If there is a GPU, install one."
    if report.driver_version // 1000 < major or error == "cudaErrorInsufficientDriver":
        return True, (
            f"the driver is too old: it supports CUDA {report.driver_version // 1000}, and this "
            f"build needs CUDA {major}. Install driver {_LEAST_DRIVER.get(major, 'to match')}"
            f" or later{_OR_CUDA_12 if major > 12 else ''}."
        )
    if error == "cudaErrorNoDevice":
        return False, "loaded, but the driver shows no GPU. Check CUDA_VISIBLE_DEVICES."
    if error in (
        "cudaErrorNoKernelImageForDevice",
        "cudaErrorInvalidDeviceFunction",
        "cudaErrorUnsupportedPtxVersion",
    ):
        cure = (
            "jaxext needs sm_75 or later; use JAX_PLATFORMS=cpu."
            if report.capability < 75
            else f"Reinstall jaxext from source with JAXEXT_CUDA_ARCHS={report.capability}."
        )
        return True, f"this build does not support the card (sm_{report.capability}). {cure}"
    if error:
        return True, f"CUDA failed with {error}. Check that nvidia-smi works."
    if not has_plugin and not jax_sees_gpu:
        return (
            True,
            "there is a GPU, but JAX has no CUDA plugin. "
            f"Run: pip install 'jax[cuda{min(report.driver_version // 1000, max(_LEAST_DRIVER))}]'",
        )
    if not jax_sees_gpu:
        return True, (
            "there is a GPU, but JAX does not use it. Unset JAX_PLATFORMS, and see why its plugin "
            "fails with: JAX_PLATFORMS=cuda python -c 'import jax; jax.devices()'"
        )
    return False, f"ready: CUDA {major}, {report.devices} GPU(s), sm_{report.capability}."


def _cuda_status(jax_sees_gpu: bool) -> tuple[bool, str]:
    if backends.cuda_library is None:
        return jax_sees_gpu, f"not available: {backends.cuda_problem}."
    report = CudaReport()
    backends.cuda_library.JaxextCudaProbe(ctypes.byref(report))
    has_plugin = any(_installed(f"jax-cuda{major}-plugin") for major in _LEAST_DRIVER)
    return diagnose_cuda(report, has_plugin, jax_sees_gpu)


def _try_on(device: jax.Device) -> str | None:
    try:
        total = jaxext.scatter_add(
            jax.device_put(np.arange(2, dtype=np.float32), device), [1, 1], 2.0
        )
        return None if total.tolist() == [0, 5] else f"a trial scatter gave {total}, not [0, 5]"
    except (RuntimeError, ImportError) as error:
        return f"a trial scatter failed: {error}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exits with 1 if a device that is present cannot be used, or JAX has changed."


def run(arguments: argparse.Namespace) -> int:
    try:
        devices = jax.local_devices()
    except (RuntimeError, AssertionError) as error:
        print(f"jaxext: {jaxext.__version__}\njax: {jax.__version__}, which cannot start: {error}")
        print(f"cuda: {_cuda_status(jax_sees_gpu=False)[1]}")
        return 1
    for key, value in machine().items():
        print(f"{key}: {value}")
    if release(jax.__version__) > release(TESTED_JAX[-1]):
        print(f"note: this JAX is newer than those tested, {', '.join(TESTED_JAX)}")
    sees_gpu = devices[0].platform != "cpu" and backends.has_kernels(devices[0])
    failed, status = _cuda_status(sees_gpu)
    print(f"cuda: {status}")
    for part in _compat.USERS:
        try:
            getattr(_compat, part)
        except ImportError as error:
            failed = True
            print(f"problem: {error}")
    for device in devices:
        problem = _try_on(device)
        failed |= problem is not None
        print(f"{device}: {backends.backend(device)}: {problem or 'working'}")
    return int(failed)
