"""Tiny random models under the real ones' names, so that the shipped workflows run unchanged with no download."""

import os
from pathlib import Path

import safetensors.torch

from wiw_core.backbone.catalogue import LINGBOT
from wiw_core.backbone.checkpoint import random_model
from wiw_core.backbone.config import Config

from ..environment import link_folder
from .graph import Graph, nodes_of

CONFIG = Config(width=128, ffn_width=256, layers=2, heads=1)
MEGAPIXELS = 0.016


def install(base: Path) -> None:
    """Prepare a private server's folder. The host's own model classes are made by the pack that is linked in."""
    folder = base / "models" / LINGBOT["1.3b"].folder / LINGBOT["1.3b"].name
    folder.mkdir(parents=True)
    weights = random_model(CONFIG).state_dict()
    safetensors.torch.save_file(weights, file := folder / "model-00001-of-00001.safetensors")
    os.utime(file, (0, 0))  # the same model each time, so that a stopped run resumes
    link_folder(base / "custom_nodes" / "stand-ins", Path(__file__).with_name("stand_in_pack"))


def shrink(graph: Graph) -> None:
    for node in nodes_of(graph, "WiWSetUpShot"):
        node["inputs"]["megapixels"] = MEGAPIXELS
    for node in nodes_of(graph, "WiWEstimateDepth"):
        node["inputs"]["resolution"] = 140
