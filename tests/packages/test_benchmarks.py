"""Runs every script in benchmarks/ at a tiny size. Each checks its peers' results against ours."""

import re

from conftest import ROOT

FOLDER = ROOT / "benchmarks"


def test_every_benchmark_runs(environment, newest, tmp_path):
    peers = environment("3.13", newest.wheel, "--requirements", FOLDER / "requirements.txt")
    # Most of the time goes on compiling, which is faster without optimising.
    settings = {"JAX_PLATFORMS": "cpu", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    peers.run(FOLDER / "all_figures.py", "--tiny", tmp_path, **settings)
    assert {path.name for path in tmp_path.glob("*.png")} == {"jobs.png", "error.png"}
    printed = {path.stem: path.read_text() for path in tmp_path.glob("*.md")}
    assert all(re.search(r"\d\.\d", text) for text in printed.values())

    scripts = {path.stem: path.read_text() for path in FOLDER.glob("*.py")}
    imported = re.findall(r"^(?:from|import) (\w+)", "".join(scripts.values()), re.MULTILINE)
    assert scripts.keys() - printed.keys() - set(imported) == {"all_figures"}
