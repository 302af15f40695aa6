"""Builds the distributions and installs them in clean environments. Run by tools/test-packages."""

import collections
import functools
import itertools
import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"
OLDEST, MIDDLE, NEWEST = "0.10.2", "0.11.2", "0.12.2"
WITH_ADD_ONS = "0.12.1"  # The newest that NetKet imports on, and that has a CUDA plugin.
CUDA = next(TOOLS.glob("venv/lib/*/site-packages/nvidia/cu13"))
QUICK_BUILD = ROOT / "tests/packages/quick_build.cmake"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)


(README_INSTALL,) = [block for block in blocks(ROOT / "README.md", "sh") if "pip install" in block]


def run(*command, cwd, **settings):
    # Without bytecode, each of the many processes takes seconds to import JAX.
    unset = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE")
    environment = {key: value for key, value in os.environ.items() if key not in unset}
    environment["JAXEXT_SECONDS"] = "0"  # Nothing reads the times that the examples print.
    done = subprocess.run(
        [str(part) for part in command],
        cwd=cwd,
        env=environment | settings,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, (done.stdout + done.stderr)[-6000:]
    return done.stdout + done.stderr


def fuzzer_sources():
    """Of tests/cpp's test of the CPU kernels, with the flags to compile them."""
    flags = [
        "-std=c++17",
        "-O1",
        "-ffp-contract=off",
        "-pthread",
        f"-I{ROOT}",
        f"-I{ROOT}/csrc/include",
    ]
    sources = [ROOT / "tests/cpp/cpu_test.cc", ROOT / "tests/cpp/reference.cc"]
    return [*flags, *sources, *ROOT.glob("tests/cpp/*cases.cc")]


class Environment:
    """A virtual environment, whose commands run in it, far from the checkout."""

    def __init__(self, folder):
        self.folder, self.python = folder, folder / "bin/python"

    def install(self, *requirements):
        run("uv", "pip", "install", "--python", self.python, *requirements, cwd=self.folder)

    def run(self, *arguments, **settings):
        return run(self.python, *arguments, cwd=self.folder, **settings)

    def pytest(self, *arguments, **settings):
        command = ["-m", "pytest", "-p", "no:cacheprovider", *arguments]
        printed = self.run(*command, JAX_PLATFORMS="cpu", **settings)
        assert " passed" in printed and "skipped" not in printed, printed


@pytest.fixture(scope="session")
def build_settings(tmp_path_factory):
    """Builds share objects if their relative paths are the same."""
    return {
        "CCACHE_BASEDIR": str(tmp_path_factory.getbasetemp()),
        "CCACHE_COMPILERCHECK": "content",  # Each build has its own copy of nvcc.
        "CCACHE_DIR": str(tmp_path_factory.getbasetemp().parent / "ccache"),
        "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
        "CMAKE_TOOLCHAIN_FILE": str(QUICK_BUILD),
        "CXX": "c++",  # The cache goes by its name, and pip would call it g++.
        # The CUDA kernels of these builds never run. Bazel compiles them for older cards.
        "JAXEXT_CUDA_ARCHS": "120",
        "NVCC_APPEND_FLAGS": "--Ofast-compile=max -Xptxas=-O0 -O0",
        "PIP_COMPILE": "0",
        "SKBUILD_BUILD_DIR": "build/wheel",
        "TMPDIR": str(tmp_path_factory.mktemp("builds")),
    }


@pytest.fixture(scope="session")
def environment(tmp_path_factory):
    def make(python, *requirements):
        made = Environment(tmp_path_factory.mktemp("environment"))
        run("uv", "venv", "--python", TOOLS / f"python{python}/bin/python", ".", cwd=made.folder)
        made.install(*requirements)
        return made

    return make


@pytest.fixture(scope="session")
def snapshot(tmp_path_factory):
    """A git repository of the working tree as it stands."""
    folder = tmp_path_factory.mktemp("snapshot")
    run("git", "init", "--quiet", cwd=folder)
    git = ["git", f"--git-dir={folder}/.git", f"--work-tree={ROOT}"]
    run(*git, "add", "--all", cwd=ROOT)
    run(
        *git,
        "-c",
        "user.name=test",
        "-c",
        "user.email=test",
        "commit",
        "--quiet",
        "-m",
        "Test",
        cwd=ROOT,
    )
    run("git", "checkout", ".", cwd=folder)
    return folder


@pytest.fixture(scope="session")
def sdist(snapshot, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    run(
        "python",
        "-m",
        "build",
        "--sdist",
        "--installer",
        "uv",
        "--outdir",
        folder,
        snapshot,
        cwd=folder,
    )
    return next(folder.glob("*.tar.gz"))


@pytest.fixture(scope="session")
def newest(environment, sdist, build_settings):
    """The stable-ABI wheel, built by pip from the source distribution, with the newest JAX."""
    extras = [
        "pip",
        "pytest",
        "flatbuffers",
        "matplotlib",
        "pybind11",
        "sphinx==9.0.4",
        "sphinx-markdown-builder==0.6.11",
    ]
    made = environment("3.13", f"jax=={NEWEST}", *extras)
    command = ["-m", "pip", "wheel", "--verbose", "--no-cache-dir", "--no-deps", sdist]
    # The compiler comes from PyPI, even if this machine has one.
    settings = {"JAXEXT_CUDA": "1", "CUDA_HOME": ""}
    assert "nvidia/cu13/bin/nvcc" in made.run(*command, **settings, **build_settings)
    (made.wheel,) = made.folder.glob("jaxext-*.whl")
    made.install(made.wheel)
    return made


@pytest.fixture(scope="session")
def with_jax(environment, newest):
    """That wheel with a given JAX, and enough of its CUDA plugin to compile."""

    @functools.cache
    def make(version):
        compiler = re.findall(r"nvidia-\S+", (ROOT / "tools/requirements.txt").read_text())
        jax = [f"jax=={version}", f"jax-cuda13-plugin=={version}", "pytest", "flatbuffers"]
        python = "3.12" if version in (OLDEST, MIDDLE) else "3.13"
        return environment(python, newest.wheel, *jax, *compiler)

    return make


@pytest.fixture(scope="session")
def with_libraries(environment, newest):
    """That wheel with NetKet, Flax, Lineax and Diffrax."""
    libraries = ["netket==3.23.0", "lineax==0.1.1", "diffrax==0.7.2", "matplotlib", "pytest"]
    return environment("3.13", newest.wheel, f"jax=={WITH_ADD_ONS}", *libraries)


def pytest_terminal_summary(terminalreporter):
    seconds = collections.Counter()
    for report in itertools.chain(*terminalreporter.stats.values()):
        if hasattr(report, "duration"):
            seconds[report.nodeid.split("::")[0]] += report.duration
    for file, total in seconds.items():
        terminalreporter.write_line(f"{total:6.0f} s  {file}")
