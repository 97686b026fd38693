"""Loaded only into the private server of `--model test`: a tiny random VAE, depth model and text encoder.

The VAE and the depth model are the host's real classes, read by its real loaders. UMT5 comes in one size only,
so its loader is replaced.
"""

import sys
import zlib
from pathlib import Path
from typing import Any

import comfy.ldm.wan.vae
import folder_paths
import safetensors.torch
import torch
from comfy.ldm.depth_anything_3.model import DepthAnything3Net

NODE_CLASS_MAPPINGS: dict[str, Any] = {}


def _randomised(network: torch.nn.Module) -> dict[str, torch.Tensor]:
    generator, weights = torch.Generator().manual_seed(0), {}
    for name, like in network.state_dict().items():
        noise = torch.randn(like.shape, generator=generator)
        is_gain = name.endswith("gamma") or (name.endswith("weight") and like.ndim == 1)
        weights[name] = 1 + 0.02 * noise if is_gain else noise * (like[0].numel() ** -0.5 if like.ndim > 1 else 0.02)
    return weights


def _depth_model() -> dict[str, torch.Tensor]:
    network = DepthAnything3Net(
        "vits",
        (5, 7, 9, 11),
        alt_start=4,
        qknorm_start=4,
        rope_start=4,
        cat_token=True,
        head_type="dualdpt",
        head_dim_in=768,
        head_output_dim=2,
        head_features=16,
        head_out_channels=(16, 16, 16, 16),
        has_cam_dec=True,
        operations=torch.nn,  # under dynamic VRAM the host's own layers have no weights until a file is loaded
    )
    weights = _randomised(network)
    # Keep the output within reason: depth about 1, and a camera with a 60° lens that hardly moves.
    for name, tensor in weights.items():
        if name.startswith(("cam_dec.fc_", "head.scratch.output_conv2.2")):
            tensor *= 0.01
    weights["cam_dec.fc_qvec.bias"][3] = 1
    weights["cam_dec.fc_fov.0.bias"][:] = torch.tensor([0.7, 1.05])
    return weights


class TextEncoder:
    """Gives each word a random row, padded with zeros to 512 rows and never cut, as the host's UMT5 does."""

    def tokenize(self, text: str) -> list[str]:
        return [*text.split(), "</s>"]

    def encode_from_tokens_scheduled(self, words: list[str]) -> list[Any]:
        rows = torch.zeros(1, max(512, len(words)), 4096)
        for row, word in zip(rows[0], words):
            row.normal_(generator=torch.Generator().manual_seed(zlib.crc32(word.encode())))
        return [[rows, {"pooled_output": None}]]


def _save(folder: str, name: str, weights: dict[str, torch.Tensor]) -> None:
    path = Path(folder_paths.models_dir) / folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:  # never over a real model
        file.write(safetensors.torch.save({name: tensor.half() for name, tensor in weights.items()}))


_vae = comfy.ldm.wan.vae.WanVAE(dim=4, z_dim=16, temperal_downsample=[False, True, True])
_save("vae", "wan_2.1_vae.safetensors", _randomised(_vae))
_save("geometry_estimation", "depth_anything_3_base.safetensors", _depth_model())
_save("text_encoders", "umt5_xxl_fp8_e4m3fn_scaled.safetensors", {})
sys.modules["nodes"].CLIPLoader.load_clip = lambda *_, **__: (TextEncoder(),)
