"""Our transformer as a MODEL that the host pages and patches."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn

import comfy.model_management
import comfy.model_patcher
import comfy.ops
import comfy.utils
import torch

from ...wiw_core.backbone.checkpoint import load_weights, open_checkpoint
from ...wiw_core.backbone.transformer import Transformer
from .runtime import Progress


class _NotForStockSamplers:
    """Stands where a stock sampler looks first."""

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise ValueError("LingBot-World is generated chunk by chunk. Connect it to the World in World Sampler.")


class LingBot(torch.nn.Module):
    """The attributes that the host's patcher and LoRA loader expect around a diffusion model."""

    latent_format = model_sampling = _NotForStockSamplers()

    def __init__(self, transformer: Transformer) -> None:
        super().__init__()
        self.diffusion_model = transformer
        self.model_config = SimpleNamespace(unet_config={})
        self.manual_cast_dtype = transformer.compute_dtype

    def get_dtype(self) -> torch.dtype:
        return self.diffusion_model.compute_dtype


def load_lingbot(path: Path) -> Any:
    checkpoint = open_checkpoint(path)
    management = comfy.model_management
    device = management.get_torch_device()
    dtype = torch.bfloat16 if device.type != "cpu" and management.should_use_bf16(device) else torch.float32
    progress = Progress(len(checkpoint.header))

    def tensors() -> Any:
        for name, tensor in checkpoint.tensors(comfy.utils.load_torch_file):
            progress.advance()
            yield name, tensor.to(torch.bfloat16)

    transformer = load_weights(Transformer(checkpoint.config, comfy.ops.manual_cast, dtype), tensors())
    return comfy.model_patcher.CoreModelPatcher(LingBot(transformer), device, management.unet_offload_device())


def load_onto_device(model: Any, memory: int) -> None:
    comfy.model_management.load_models_gpu([model], memory_required=memory)
