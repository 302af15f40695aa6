"""An operation that a rule does not know raises. It is never taken for another."""

import enum

import jax
import numpy as np
import pytest

from jaxext._core.definition import Definition
from jaxext._core.index_rules import DROP
from jaxext._lookup import fallback
from jaxext._lookup.places import Indexing, Lookup
from jaxext._lookup.scatter import scatter
from jaxext._reduce.segments import _start_of
from jaxext._tools import reference

NEW = enum.IntEnum("Op", {"MEDIAN": 9}).MEDIAN
X, LOOKUP = np.ones(3), Lookup(np.arange(3), Indexing(0, DROP))


def apply(x):
    return scatter(NEW, x, x, LOOKUP)


@pytest.mark.parametrize(
    ("rule", "error"),
    [
        (lambda x: jax.jvp(apply, [x], [x]), AssertionError),
        (lambda x: jax.linear_transpose(apply, x)(x), TypeError),
        (lambda x: fallback.scatter(NEW, x, x, LOOKUP), KeyError),
        (lambda x: _start_of(NEW, x.dtype), KeyError),
    ],
)
def test_rules(rule, error):
    with pytest.raises(error, match=r"(?i)median"):
        jax.eval_shape(rule, X)


def test_the_reference_and_the_kernels():
    with pytest.raises(ValueError, match="median"):
        reference.scatter_rows("median", X, np.arange(3), X)
    with pytest.raises((RuntimeError, ValueError), match="op must be"):
        jax.jit(apply)(X).block_until_ready()


def test_a_primitive_needs_all_its_rules():
    with pytest.raises(TypeError, match=r"fallback.*jvp.*transpose"):
        type("Median", (Definition,), {"name": "median"})()
