"""Import the pack as ComfyUI does, without a server: for tests and benchmarks of the adapter."""

import importlib
import importlib.util
import sys
from pathlib import Path
from typing import Any

import torch

from ..environment import ROOT

NAME = "wiw_pack"


def import_pack(comfyui: Path, base: Path | None = None) -> Any:
    """The pack with its nodes. Its wiw_core is a second copy, whose classes differ from those imported directly."""
    sys.path.insert(0, str(comfyui))  # ahead of our own nodes/, which would hide the host's nodes.py
    options = importlib.import_module("comfy.cli_args").args
    options.cpu, options.base_directory = not torch.cuda.is_available(), base and str(base)
    spec = importlib.util.spec_from_file_location(NAME, ROOT / "__init__.py")
    assert spec and spec.loader
    sys.modules[NAME] = pack = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(pack)
    importlib.import_module(f"{NAME}.nodes")
    return pack
