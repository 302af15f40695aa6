"""Helpers that the tests share."""

import argparse
import contextlib
import functools
import itertools
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxext
from jaxext._core.registry import DEFINITIONS
from jaxext._lowering.values import decided_runner
from jaxext._native import backends
from jaxext._tools import check
from jaxext._tools.cases.case import DTYPES
from jaxext._tools.reference import canonical_bits

__all__ = ["DTYPES"]

ROOT = Path(__file__).parent.parent
INDEX_DTYPES = [name for name in DTYPES if "int" in name]
EMULATED = bool(os.environ.get("JAXEXT_HOST_LAUNCHER"))
ON_CPU_KERNELS = jaxext.backend().startswith("CPU")
MERGING_CALL = "merge" if ON_CPU_KERNELS else "first_positions"


def values(random, shape, dtype="float64"):
    """Small whole numbers, whose sums are exact in any order."""
    dtype = jnp.dtype(dtype)
    real, imaginary = random.integers(-3, 4, (2, *shape))
    if dtype.kind == "c":
        return np.asarray(real + 1j * imaginary, dtype)
    return np.asarray(real > 1 if dtype.kind == "b" else real).astype(dtype)


def normal(random, shape, dtype="float64"):
    real, imaginary = random.normal(size=(2, *shape))
    return np.asarray(real + 1j * imaginary if "complex" in dtype else real).astype(
        jnp.dtype(dtype)
    )


def random_shape(random, least_rank=0, most_rank=3, sizes=(1, 2, 3, 5)):
    rank = random.integers(least_rank, most_rank + 1)
    return tuple(int(size) for size in random.choice(sizes, rank))


def pick(random, choices):
    return choices[random.integers(len(choices))]


def hostile_indices(random, shape, n, dtype="int32"):
    """Near and beyond both ends of the axis, and at the ends of the dtype."""
    limits = np.iinfo(dtype)
    near = random.integers(max(-n - 2, limits.min), n + 3, shape).astype(dtype)
    ends = random.choice(np.array([limits.min, limits.max], dtype), shape)
    return np.where(random.random(shape) < 0.15, ends, near)


def tame(indices, n):
    """Indices that mean the same, and that JAX neither truncates nor overflows."""
    exact = np.asarray(indices).astype(object).reshape(-1)
    far = np.sign(exact) * 2 * max(n, 1) + exact % max(n, 1)
    return np.where(abs(exact) > 4 * n + 4, far, exact).astype(np.int32).reshape(np.shape(indices))


def assert_same(actual, expected):
    """Equal shapes, dtypes, weak types and values, in pytrees."""
    for got, wanted in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        if isinstance(wanted, jax.Array):
            assert got.weak_type == wanted.weak_type
        is_half = got.dtype.itemsize < 4 and jnp.issubdtype(got.dtype, jnp.floating)
        np.testing.assert_array_equal(
            *(np.asarray(x, np.float32 if is_half else None) for x in (got, wanted))
        )


def assert_close(actual, expected, tolerance=1e-11):
    for got, wanted in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)


def assert_bits(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert canonical_bits(actual) == canonical_bits(expected)


def assert_the_digest(monkeypatch, capsys):
    """Runs every case of `python -m jaxext check`."""
    # Two runs on one device launch the same kernels, in a tenth of the time.
    results = check._results
    monkeypatch.setattr(check, "_devices", lambda: jax.devices()[:1])
    monkeypatch.setattr(check, "_results", lambda *given: itertools.islice(results(*given), 2))
    assert check.run(argparse.Namespace(every=1, resume=None)) == 0
    assert f"digest: {check.DIGEST}" in capsys.readouterr().out


def with_pullback(function):
    """The function's value, and for real or complex arguments a fixed cotangent's pullback."""

    def both(*args):
        if not jnp.issubdtype(args[0].dtype, jnp.inexact):
            return function(*args)
        out, pullback = jax.vjp(function, *args)
        cotangent = (jnp.arange(out.size) % 5 - 2).reshape(out.shape).astype(out.dtype)
        return out, pullback(cotangent)

    return jax.jit(both)


def lowered(function, *args, platform="cuda", **options):
    if platform == "cuda" and backends.cuda_problem:
        pytest.skip("this build has no CUDA library")
    return jax.jit(function, **options).trace(*args).lower(lowering_platforms=(platform,)).as_text()


@contextlib.contextmanager
def only_kernels():
    """What is lowered here is given to the kernels, however small it is."""
    token = decided_runner.set("jaxext")
    try:
        yield
    finally:
        decided_runner.reset(token)


def on_fallbacks(monkeypatch, function, *args):
    """Runs it as a platform without kernels would."""

    def with_jax(definition, backend, ctx, call):
        def compute(*arrays):
            return definition.fallback(definition.unpack(arrays, definition.params_of(call)))

        arrays = [typed.value for _, typed in definition.arguments(call)]
        return jax.interpreters.mlir.lower_fun(compute, False)(ctx, *arrays)[0]

    for definition in DEFINITIONS.values():
        monkeypatch.setattr(definition, "custom_call", functools.partial(with_jax, definition))
    program = jax.jit(lambda *args: function(*args)).lower(*args)
    assert not calls_in(program.as_text())
    return program.compile()(*args)


def compiled(function, *args, **options):
    return jax.jit(function, **options).lower(*args).compile().as_text()


def calls_in(module):
    """Our custom calls in a module's text, as "gather" or "scatter"."""
    return re.findall(r'(?:@|custom_call_target=")jaxext_(?:cpu|cuda)_(\w+)_v\d', module)


def collectives_in(module):
    kinds = "all-reduce|all-gather|all-to-all|collective-permute|reduce-scatter"
    return re.findall(rf" ({kinds})(?:-start)?\(", module)


def uses_xla_indexing(module):
    return bool(re.search(r"stablehlo\.(dynamic_)?(gather|scatter|sort)", module))


def python_environment(**settings):
    # Bazel's sandbox finds jaxext through sys.path alone.
    if EMULATED:
        settings.setdefault(
            "JAXEXT_HOST_LAUNCHER", os.path.abspath(os.environ["JAXEXT_HOST_LAUNCHER"])
        )
    return {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path)), **settings}


def run_python(*arguments, check=True, cwd=None, **settings):
    command = [sys.executable, "-P", *map(str, arguments)]
    done = subprocess.run(
        command,
        capture_output=True,
        text=True,
        env=python_environment(**settings),
        cwd=cwd,
        timeout=900,
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def run_script(script, *arguments, **settings):
    return run_python("-c", textwrap.dedent(script), *arguments, **settings)
