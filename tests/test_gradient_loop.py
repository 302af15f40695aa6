"""The gradient of an optics model's final loss with respect to its inner loop's learning rate."""

import runpy

import pytest
from support import ROOT


@pytest.mark.parametrize("loop", ["by_loop", "by_scan"])
def test_matches_finite_differences(loop):
    example = runpy.run_path(str(ROOT / "examples/traps/gradient_loop.py"))
    exact, estimate = example["slopes"](example[loop], 0.1)
    assert exact < -0.1 and exact == pytest.approx(estimate, rel=1e-6)
