"""Runs pytest as a Bazel test."""

import os
import sys

import pytest

if __name__ == "__main__":
    report = os.environ.get("XML_OUTPUT_FILE", os.devnull)
    sys.exit(pytest.main(["-p", "no:cacheprovider", f"--junitxml={report}", *sys.argv[1:]]))
