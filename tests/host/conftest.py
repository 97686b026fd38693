"""One real ComfyUI for all these tests, with tiny random models under the real ones' names."""

import shutil
import subprocess
import sys

import pytest

from support.needs import require
from tools.environment import ROOT, host_folder
from tools.headless import stand_ins
from tools.headless.in_process import import_pack
from tools.headless.private import private_server

PACK_NAME = "World in World v1.0-main"


@pytest.fixture(scope="session")
def host():
    require(host_folder().is_dir(), "the ComfyUI that tools/check.py sets up")
    return host_folder()


@pytest.fixture(scope="session")
def server(host, tmp_path_factory):
    """The pack is a copy in a folder with an awkward name, without its tests and tools."""
    base = tmp_path_factory.mktemp("comfy ü")
    left_out = shutil.ignore_patterns(".*", "__pycache__", "tests", "tools", "benchmarks", "output")
    shutil.copytree(ROOT, base / "custom_nodes" / PACK_NAME, ignore=left_out)
    stand_ins.install(base)
    with private_server(base, pack=None) as running:
        yield running


@pytest.fixture(scope="session")
def schemas(server):
    return server.request("/object_info")


@pytest.fixture(scope="session")
def pack(host, server):
    return import_pack(host, server.base)


@pytest.fixture
def command(host):
    def run(*arguments):
        line = [sys.executable, ROOT / "tools/run.py", "--comfyui", host, *map(str, arguments)]
        return subprocess.run(line, capture_output=True, text=True, encoding="utf-8")

    return run
