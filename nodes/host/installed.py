"""What this ComfyUI is, and which of our models it has."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import comfy.memory_management
import comfy.model_management as management
import comfyui_version
import folder_paths
import psutil
import torch

from ...wiw_core.backbone.catalogue import LINGBOT
from ...wiw_core.memory.plan import GIB
from .files import checkpoint_names, checkpoint_path
from .model import load_lingbot


class ModelKind(NamedTuple):
    title: str
    folder: str
    marks: Sequence[str]  # its file's name holds one of these; the earlier are preferred
    load: Callable[[str], Any]

    def installed(self) -> str | None:
        is_ours = self.folder == "diffusion_models"
        names = checkpoint_names() if is_ours else folder_paths.get_filename_list(self.folder)
        return next((name for mark in self.marks for name in names if mark in name.lower()), None)


def _host_node(node_type: str, *inputs: Any) -> Any:
    node = sys.modules["nodes"].NODE_CLASS_MAPPINGS[node_type]  # the host's nodes.py, not our package
    return getattr(node(), node.FUNCTION)(*inputs)[0]


# By the name of Check Setup's input.
MODEL_KINDS = {
    "model": ModelKind(
        "LingBot-World model",
        "diffusion_models",
        (LINGBOT["1.3b"].name, LINGBOT["14b"].name, "lingbot"),
        lambda name: load_lingbot(checkpoint_path(name)),
    ),
    "vae": ModelKind(
        "Wan 2.1 VAE", "vae", ("wan_2.1_vae", "wan2.1_vae", "wan2_1_vae"), lambda name: _host_node("VAELoader", name)
    ),
    "clip": ModelKind(
        "UMT5 text encoder",
        "text_encoders",
        ("umt5_xxl_fp8", "umt5_xxl"),
        lambda name: _host_node("CLIPLoader", name, "wan"),
    ),
    "da3_model": ModelKind(
        "Depth Anything 3 model",
        "geometry_estimation",
        ("depth_anything_3_base", "depth_anything_3_small", "depth_anything_3"),
        lambda name: _host_node("LoadDA3Model", name, "default"),
    ),
}


def encode_text(clip: Any, text: str) -> list[Any]:
    return _host_node("CLIPTextEncode", clip, text)


def describe_host() -> dict[str, str]:
    device, ram = management.get_torch_device(), psutil.virtual_memory()
    mode, dynamic = management.vram_state.name.lower(), "on" if comfy.memory_management.aimdo_enabled else "off"
    gpu = "none in use"
    if device.type != "cpu":
        free, total = management.get_free_memory(device), management.get_total_memory(device)
        gpu = f"{management.get_torch_device_name(device)}, {free / GIB:.1f} of {total / GIB:.1f} GiB free"
    return {
        "ComfyUI": f"{comfyui_version.__version__}, VRAM mode {mode}, dynamic VRAM {dynamic}",
        "GPU": gpu,
        "RAM": f"{ram.available / GIB:.1f} of {ram.total / GIB:.1f} GiB free; {torch.get_num_threads()} CPU threads",
    }
