"""Run a page's Python examples on a tiny model."""

import pkgutil
import re

import safetensors.torch
import torch

from support.jobs import CONFIG, SIZE, tiny_model
from support.scenes import court, offset
from wiw_core.scene.shot import set_up_shot


def run_examples(page, folder, monkeypatch, **given):
    """Give them what the page says the reader has, and return their variables. Only the device's name is changed."""
    monkeypatch.chdir(folder)
    monkeypatch.setenv("WIW_CACHE", str(folder))
    monkeypatch.setattr(set_up_shot, "__defaults__", (SIZE[0] * SIZE[1], *set_up_shot.__defaults__[1:]))
    (model := folder / "lingbot-world-v2-1.3b-causal-fast").mkdir()
    safetensors.torch.save_file(tiny_model().state_dict(), model / "model.safetensors")
    (model / "config.json").write_text(f'{{"num_heads": {CONFIG.heads}}}')
    (folder / "shot.chan").write_text("1 0 0 0 0 0 0 40\n2 0.1 0 0 0 5 0 40\n")
    names = {"text": torch.randn(9, CONFIG.text_width), **given}
    for block in re.findall(r"^```python\n(.*?)^```", page, re.M | re.S):
        exec(block.replace('"cuda"', '"cpu"'), names)
    return names


def footage():
    """The reader's clip, its depth, and a new camera for it."""
    scene, _ = court(tuple(range(5)))
    return {"frames": scene.frames, "depth": scene.depth, "camera": offset(scene.camera, (0.02, 0, 0))}


def table_names(page):
    """All that the table of calls names by its path in wiw_core, by its last name."""
    paths = re.findall(r"`(\w+(?:\.\w+)+)[`(]", page[page.index("| For | Call") :])
    return {path.rpartition(".")[2]: pkgutil.resolve_name(f"wiw_core.{path}") for path in paths}
