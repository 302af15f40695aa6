"""Prints, as JSON, the paths and flags that both Bazel and CMake build with.

JAXEXT_CUDA=0 builds for CPU only, and JAXEXT_CUDA=1 makes a missing nvcc an error.
CUDA_HOME names a toolkit to use in place of the one from PyPI.
JAXEXT_CUDA_ARCHS=80,90, or =all, names the cards that get machine code.
"""

import importlib.metadata
import importlib.util
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

# Code for x0 also runs on later cards of that generation: 80 covers 86 and 89, and 100 covers 103.
# That rule leaves out the Jetson boards, which are all Arm: Orin is 87, and Thor is 110.
ARCHITECTURES = [
    "75",
    "80",
    "90",
    "100",
    "120",
    *(["87", "110"] if platform.machine() == "aarch64" else []),
]

# No fast-math and no contraction: they would change the bits.
CXX_FLAGS = ["-std=c++17", "-ffp-contract=off", "-fno-strict-aliasing", "-fvisibility=hidden"]
# A switch that misses an operation would give wrong kernels.
WARNING_FLAGS = ["-Wall", "-Wextra", "-Wno-psabi", "-Werror=switch"]
# -O1 is for the host code, which only launches. The kernels are fully optimised.
NVCC_FLAGS = ["-std=c++17", "-O1", "--fmad=false", "--ftz=false", "-Xfatbin=-compress-all"]
NVCC_HOST_FLAGS = ["-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing"]


def package_folder(name: str) -> str:
    spec = importlib.util.find_spec(name)
    if spec is None or not spec.submodule_search_locations:
        sys.exit(f"{sys.executable} has no {name}. Run: {sys.executable} -m pip install {name}")
    return spec.submodule_search_locations[0]


def find_nvcc() -> Path | None:
    homes = [os.environ.get("CUDA_HOME"), *(f"{folder}/nvidia/cu13" for folder in sys.path)]
    candidates = [f"{home}/bin/nvcc" for home in homes if home]
    for path in [*candidates, shutil.which("nvcc"), "/usr/local/cuda/bin/nvcc"]:
        if path and os.access(path, os.X_OK):
            # It may be a wrapper script, so it is asked where it lives.
            steps = run(path, "--dryrun", "-c", "probe.cu").stderr
            if folder := re.search(r"_HERE_=(.*)", steps):
                return Path(folder[1]).resolve() / "nvcc"
    return None


def why_unusable(nvcc: Path | None) -> str:
    if os.environ.get("JAXEXT_CUDA") == "0":
        return "JAXEXT_CUDA=0."
    if nvcc is None:
        return "nvcc was not found. Set CUDA_HOME to a CUDA toolkit."
    # nvcc refuses a C++ compiler that is newer than it knows.
    trial = run(nvcc, "-x", "cu", "-E", os.devnull, "-o", os.devnull)
    return f"{nvcc} does not work here: {trial.stderr.strip()}" if trial.returncode else ""


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, check=False)


def cards_in_sight() -> set[str]:
    if not shutil.which("nvidia-smi"):
        return set()
    listed = run("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader").stdout
    return set(listed.replace(".", "").split())


def architectures(nvcc: Path) -> list[str]:
    """The cards that get machine code. For any other, its driver compiles the PTX."""
    chosen = os.environ.get("JAXEXT_CUDA_ARCHS")
    if chosen and chosen != "all":
        return chosen.split(",")
    known = re.findall(r"sm_(\d+)", run(nvcc, "--list-gpu-code").stdout)
    # Every driver that runs a toolkit x.0 also compiles its PTX. That is not so of x.1 and later.
    any_driver_compiles = re.search(r"release \d+\.0\b", run(nvcc, "--version").stdout)
    seen = [] if chosen else sorted(cards_in_sight().intersection(known))
    if seen or (any_driver_compiles and not chosen):
        return seen
    return [arch for arch in ARCHITECTURES if arch in known]


def architecture_flags(nvcc: Path) -> list[str]:
    # The kernels use nothing newer than the oldest card has, so one PTX serves them all.
    archs = architectures(nvcc)
    ptx = f"compute_{min([*archs, ARCHITECTURES[0]], key=int)}"
    codes = ",".join([*(f"sm_{arch}" for arch in archs), ptx])
    return [f"--gpu-architecture={ptx}", f"--gpu-code={codes}"]


def static_runtime(nvcc: Path) -> str:
    home = nvcc.parent.parent
    for folder in ["lib64", "lib", "targets/*/lib", "lib/*-linux-gnu", "../*-linux-gnu"]:
        for archive in home.glob(f"{folder}/libcudart_static.a"):
            return str(archive)
    sys.exit(f"{home} has nvcc but no libcudart_static.a. Set JAXEXT_CUDA=0 to build for CPU only.")


def main() -> None:
    nvcc = find_nvcc()
    if why_no_cuda := why_unusable(nvcc):
        if os.environ.get("JAXEXT_CUDA") == "1":
            sys.exit(f"JAXEXT_CUDA=1, but {why_no_cuda}")
        nvcc = None
    host_flags = f"-Xcompiler={','.join(NVCC_HOST_FLAGS)}"
    config = {
        "python": sys.executable,
        "python_version": sys.version,
        "jaxlib_version": importlib.metadata.version("jaxlib"),
        "python_include": sysconfig.get_path("include"),
        "stable_abi": sys.version_info >= (3, 12),
        "jaxlib": package_folder("jaxlib"),
        "nanobind": package_folder("nanobind"),
        "cxx_flags": CXX_FLAGS + WARNING_FLAGS,
        "why_no_cuda": why_no_cuda,
        "nvcc": str(nvcc or ""),
        "nvcc_version": run(nvcc, "--version").stdout if nvcc else "",
        "nvcc_flags": [*NVCC_FLAGS, host_flags, *architecture_flags(nvcc)] if nvcc else [],
        "cudart": static_runtime(nvcc) if nvcc else "",
    }
    print(json.dumps(config))


if __name__ == "__main__":
    main()
