"""The tests that take a `device` or the host's adapter, run again in a pytest that has the stand-in GPU."""

import re
import subprocess
import sys

import pytest

from tools.environment import ROOT
from tools.stand_in_gpu.modes import MODES


def assert_passes(*arguments):
    command = [sys.executable, "-m", "pytest", "-p", "tools.stand_in_gpu.plugin", "-q", "--tb=short", *arguments]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, encoding="utf-8", errors="replace")
    assert result.returncode == 0 and re.search(r"\d+ passed", result.stdout), result.stdout[-6000:] + result.stderr


def test_the_stand_in_and_its_limits():
    assert_passes("tests/stand_in_gpu/on_device.py")


@pytest.mark.slow
def test_the_goldens_the_sampler_and_the_renderers():
    assert_passes("tests/parity", "tests/sampling", "tests/memory", "tests/render", "tests/body")


@pytest.mark.slow
@pytest.mark.parametrize("mode", [mode for mode in MODES if mode != "apple"])
def test_the_adapter(mode):
    assert_passes("tests/host/test_adapter.py", "--gpu-mode", mode)
