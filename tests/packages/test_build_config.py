"""Which cards get machine code, with stand-ins for nvcc and nvidia-smi."""

import runpy

import pytest
from conftest import ROOT

architecture_flags = runpy.run_path(str(ROOT / "tools/build_config.py"))["architecture_flags"]
EVERY = "sm_75,sm_80,sm_90,"


@pytest.mark.parametrize(
    ("release", "cards", "chosen", "codes"),
    [
        ("13.0", None, "", ""),
        ("13.0", "No devices were found", "", ""),
        ("13.0", "9.0\n8.6\n9.0", "", "sm_86,sm_90,"),
        ("13.0", "99.0", "", ""),
        ("12.9", None, "", EVERY),
        ("12.9", "9.0", "", "sm_90,"),
        ("13.0", "9.0", "all", EVERY),
        ("13.0", "8.6", "90", "sm_90,"),
    ],
)
def test_every_build_has_the_oldest_cards_ptx(release, cards, chosen, codes, tmp_path, monkeypatch):
    printed = {"nvcc": f"release {release}, sm_75 sm_80 sm_86 sm_90", "nvidia-smi": cards}
    for name, text in printed.items():
        if text:
            (tmp_path / name).write_text(f"#!/bin/sh\necho '{text}'\n")
            (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("JAXEXT_CUDA_ARCHS", chosen)
    flags = architecture_flags(tmp_path / "nvcc")
    assert flags == ["--gpu-architecture=compute_75", f"--gpu-code={codes}compute_75"]
