"""A mock hub that holds tiny models under the real ones' names."""

import shutil

import torch
from safetensors.torch import save_file

from benchmarks.golden import OURS
from tools.rehearsal.weights import path_on_hub
from wiw_core.backbone.catalogue import DEPTH_MODEL, LINGBOT, TEXT_ENCODER, VAE


def fill(root):
    for size, source in LINGBOT.items():
        folder = shutil.copytree(OURS / f"tiny-{size}-layout", path_on_hub(root, source))
        (folder / "Wan2.1_VAE.pth").write_bytes(b"not wanted")
    for source in (VAE, TEXT_ENCODER, DEPTH_MODEL):
        (file := path_on_hub(root, source)).parent.mkdir(parents=True)
        save_file({"weight": torch.arange(2.0**19)}, file)
    return root
