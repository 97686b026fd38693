"""What some tests need: a program, or a long time."""

import os

import pytest


def require(found, what):
    """Skip on a contributor's machine, but fail in CI, where a skipped test would pass unseen."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def slow(*values):
    """One case of a parametrised test, which runs only with --slow."""
    return pytest.param(*values, marks=pytest.mark.slow)
