"""A JAX that has changed under us gives an error that says so, and breaks as little as it can."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import calls_in, lowered, run_script

import jaxext
from jaxext import _compat
from jaxext._translate import retrace

NAMES_VERSIONS = rf"installed JAX {re.escape(jax.__version__)}.*tested with JAX 0\.10\.2, .*0\.12"

# Hides names from jaxext's imports alone: JAX itself still needs them.
HIDE = """
    import builtins, sys
    original = builtins.__import__
    def hiding(name, globals=None, locals=None, fromlist=(), level=0):
        ours = (globals or {}).get("__name__", "").startswith("jaxext")
        for hidden in set(fromlist or ()) & set(HIDDEN) if ours else ():
            raise ImportError(f"cannot import name {hidden!r} from {name!r}", name=name)
        return original(name, globals, locals, fromlist, level)
    builtins.__import__ = hiding
"""
DOCTOR = """
    import runpy
    sys.argv = ["jaxext", "doctor"]
    runpy.run_module("jaxext", run_name="__main__")
"""


def test_import_and_doctor_name_the_versions_when_a_private_name_is_gone():
    script = "\n    import sys, jax._src.core as core; del core.auto_insert_reshard" + DOCTOR
    done = run_script(script, check=False)
    assert re.search(NAMES_VERSIONS, done.stderr) and "auto_insert_reshard" in done.stderr


def test_take_outlives_what_enable_sharding_and_explain_need():
    script = """
    import jax, numpy as np, jaxext
    assert jax.grad(lambda x: jaxext.take(x, [1, 1]).sum())(np.ones(2)).tolist() == [0, 2]
    mesh = jax.make_mesh((2,), ("d",), (jax.sharding.AxisType.Auto,))
    x = jax.device_put(np.ones((2, 2)), jax.NamedSharding(mesh, jax.P("d")))
    explain = lambda: jaxext.explain(lambda x: x[np.arange(1)], x)
    for use in [jaxext.enable, jaxext.enable, lambda: jaxext.take(x, [1], 1), explain]:
        try:
            use()
        except ImportError as error:
            print(error)
    """
    hidden = '\n    HIDDEN = ["_uncacheable_primitives", "_sharding_callbacks", "is_user_filename"]'
    settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    done = run_script(hidden + HIDE + script + DOCTOR, check=False, **settings)
    problems = [line for line in done.stdout.splitlines() if re.search(NAMES_VERSIONS, line)]
    users = ["jaxext.enable", "jaxext.enable", "jaxext on several devices", "jaxext.explain"]
    assert [line.partition(" does not work")[0] for line in problems[:4]] == users
    assert [line.startswith("problem: ") for line in problems[4:]] == [True] * 3
    assert done.returncode == 1


def test_an_enable_that_fails_halfway_leaves_it_off(monkeypatch):
    def program(x):
        return x.at[np.arange(999) % 3].add(1.0), x.at[np.arange(999) % 3].set(x[0])

    before, set_lowering = lowered(program, np.ones(3)), _compat.rewriting.set_lowering

    def failing(primitive, *rest):
        if primitive is jax.lax.scatter_min_p:
            raise AttributeError("a table has moved")
        set_lowering(primitive, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(_compat.rewriting, "set_lowering", failing)
        for _ in range(2):
            with pytest.raises(ImportError, match=NAMES_VERSIONS):
                jaxext.enable()
    jax.clear_caches()
    assert lowered(program, np.ones(3)) == before
    with jaxext.enabled():
        assert calls_in(lowered(program, np.ones(3)))


def test_indexing_inside_an_unknown_kind_of_call_is_an_error(monkeypatch):
    monkeypatch.setattr(retrace, "jit_p", None)
    with pytest.raises(RuntimeError, match=NAMES_VERSIONS):
        jaxext.take_along_axis(jnp.ones((7, 11, 13)), np.zeros((7, 11, 2), int))
