"""The stand-in GPU changes all of torch, so these tests reach it only through other processes."""

import pytest

from support.needs import require
from tools.environment import host_folder
from tools.stand_in_gpu.device import why_unavailable


@pytest.fixture(scope="module", autouse=True)
def _available():
    if reason := why_unavailable():
        pytest.skip(reason)
    require(host_folder().is_dir(), "the ComfyUI that tools/check.py sets up")
