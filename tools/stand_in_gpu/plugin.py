"""A pytest plugin that runs ordinary tests on the stand-in: `python -m pytest -p tools.stand_in_gpu.plugin`.

It keeps the tests that take the `device` fixture, or the `pack` fixture with ComfyUI in the same process.
"""

from collections.abc import Generator
from typing import Any

import pytest

from . import limits
from .device import register
from .modes import MODES, Card


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--gpu-mode", choices=MODES, default=Card.mode, help="what the stand-in GPU plays")


def pytest_collection_modifyitems(config: pytest.Config, items: list[Any]) -> None:
    device = register(limits.apple if Card(config.getoption("--gpu-mode")).is_apple else limits.cuda)
    kept = []
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if parameters.get("device") == "cpu":
            parameters["device"] = str(device)
            kept.append(item)
        elif "pack" in item.fixturenames:
            kept.append(item)
    items[:] = kept


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(fixturedef: Any, request: pytest.FixtureRequest) -> Generator[None, Any, Any]:
    value = yield
    if fixturedef.argname == "pack":
        from . import host

        host.install(Card(request.config.getoption("--gpu-mode")))
    return value
