"""`enable()` changes neither the result of a random program nor, by much, its temporaries."""

import re

import jax
import pytest
from support import EMULATED, ROOT, run_script


@pytest.mark.skipif(EMULATED or jax.default_backend() != "cpu", reason="the bounds are a CPU's")
@pytest.mark.parametrize("seed", [0, 1000])
def test_a_seeded_sample(seed):
    script = f"""
        import sys
        sys.path.insert(0, {str(ROOT / "benchmarks")!r})
        import random_programs
        random_programs.main()
    """
    printed = run_script(script, "--untimed", "--draws=150", f"--seed={seed}").stdout
    assert int(re.search(r"changes (\d+) of", printed)[1]) > 60
