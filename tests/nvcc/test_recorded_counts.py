"""No workload's counts may grow by a tenth. docs/gpu.md says how to record them anew."""

import json

import jax
import pytest
from gpu_model import calls
from support import ROOT

RECORDED = {
    row["name"]: row for row in json.loads((ROOT / "tools/gpu_model/recorded.json").read_text())
}


@pytest.mark.parametrize("case", calls.chosen([]), ids=str)
def test_counts_have_not_grown(case):
    with jax.enable_x64():
        launches, _ = calls.run(case, case.prepared(*case.arrays()))
    recorded = RECORDED[str(case)]
    found = calls.totals(launches)
    assert found["instructions"] > 0
    assert {k: (recorded[k], now) for k, now in found.items() if now > 1.1 * recorded[k]} == {}
