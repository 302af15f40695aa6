"""nvcc's PTX, run through the real launcher by the PTX runner. Bazel provides that."""

import ctypes

from support import assert_the_digest

import jaxext
from jaxext._native import backends


def test_check_gives_the_digest_and_launches_every_kernel(monkeypatch, capsys):
    unlaunched = backends.emulator.JaxextPtxUnlaunched
    unlaunched.restype = ctypes.c_char_p
    assert "PTX runner" in jaxext.backend() and len(unlaunched().split()) > 100
    assert_the_digest(monkeypatch, capsys)
    assert not unlaunched().split(), unlaunched().decode()
