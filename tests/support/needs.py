"""Programs that some tests need."""

import os

import pytest


def require(found, what):
    """Skip on a contributor's machine, but fail in CI, where a skipped test would pass unseen."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
