"""Our transformer as a MODEL that the host pages, quantises and patches."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal, NoReturn

import comfy.model_management
import comfy.model_patcher
import comfy.ops
import comfy.quant_ops
import comfy.utils
import torch
from torch import Tensor

from ...wiw_core.backbone.checkpoint import Checkpoint, load_weights, open_checkpoint
from ...wiw_core.backbone.precision import INT8_FORMAT, Precision, in_precision, stored_bytes
from ...wiw_core.backbone.transformer import Transformer
from ...wiw_core.memory.managed import ManagedModel
from ...wiw_core.memory.plan import Memory, Plan, Weights, fits
from ...wiw_core.progress import Progress
from ...wiw_core.sampling.journal import digest
from .files import fingerprint
from .memory import free_memory, installed_memory, reclaim_ram, release_memory


class _NotForStockSamplers:
    """Stands where a stock sampler looks first."""

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise ValueError("LingBot-World is generated chunk by chunk. Connect it to the World in World Sampler.")


def _quantised_ops(dtype: torch.dtype, device: torch.device) -> SimpleNamespace:
    """The host's layers for 8-bit weights, with int8 weights always expanded before they multiply.

    Hosts up to 0.33 hand them to a kernel that rounds the activations to int8 too, whatever the file asks for.
    """
    settings = SimpleNamespace(quant_config={"mixed_ops": True})
    ops: Any = comfy.ops.pick_operations(dtype, dtype, device, model_config=settings)

    class Linear(ops.Linear):
        def _forward(self, x: Tensor, weight: Any, bias: Tensor | None) -> Tensor:
            if isinstance(weight, comfy.quant_ops.QuantizedTensor) and self.quant_format == INT8_FORMAT:
                weight = weight.dequantize()
            return super()._forward(x, weight, bias)

    return SimpleNamespace(Linear=Linear, LayerNorm=ops.LayerNorm, RMSNorm=ops.RMSNorm)


class LingBot(torch.nn.Module):
    """What the host's patcher and LoRA loader expect around a diffusion model.

    It has only its tensors' names until `read_weights`, so that a job that cannot fit is refused before the wait.
    """

    latent_format = model_sampling = _NotForStockSamplers()

    def __init__(
        self, checkpoint: Checkpoint, precision: Precision, reason: str, dtype: torch.dtype, device: torch.device
    ) -> None:
        super().__init__()
        block_ops = _quantised_ops(dtype, device) if checkpoint.quantised or precision != "bf16" else None
        transformer = Transformer(checkpoint.config, comfy.ops.manual_cast, dtype, block_ops)
        self.diffusion_model = load_weights(transformer, Transformer(checkpoint.config).state_dict().items())
        self.model_config = SimpleNamespace(unet_config={})
        self.manual_cast_dtype = dtype
        self._checkpoint, self._precision = checkpoint, precision
        self.identity = checkpoint.identity()
        self.origin = precision, str(dtype), [fingerprint(file) for file in checkpoint.files]
        if checkpoint.quantised:
            size, label, mapped = sum(tensor.nbytes for tensor in checkpoint.header.values()), "8-bit file", True
        else:
            size, label = stored_bytes(checkpoint.header, precision), precision + reason
            mapped = precision == "bf16" and all(
                tensor.dtype == torch.bfloat16 for tensor in checkpoint.header.values()
            )
        self.weights = Weights(size, label, mapped, is_read=False)

    def get_dtype(self) -> torch.dtype:
        return self.diffusion_model.compute_dtype

    def read_weights(self, progress: Progress) -> None:
        """Tensors already in the right type stay mapped from their file; the rest are converted one at a time."""
        if self.weights.is_read:
            return
        progress.start(len(self._checkpoint.header))

        def read() -> Iterator[tuple[str, Tensor]]:
            for item in self._checkpoint.tensors(comfy.utils.load_torch_file):
                progress.advance()
                yield item

        load_weights(
            self.diffusion_model, read() if self._checkpoint.quantised else in_precision(read(), self._precision)
        )
        self.weights = dataclasses.replace(self.weights, is_read=True)


def compute_dtype(device: torch.device) -> torch.dtype:
    return torch.bfloat16 if device.type != "cpu" and comfy.model_management.should_use_bf16(device) else torch.float32


def load_lingbot(path: Path, precision: Precision | Literal["auto"] = "auto") -> Any:
    checkpoint, management = open_checkpoint(path), comfy.model_management
    device, reason = management.get_torch_device(), ""
    dtype = compute_dtype(device)
    if precision == "auto":
        roomy = fits(checkpoint.config, dtype, stored_bytes(checkpoint.header, "bf16"), installed_memory(device))
        precision, reason = ("bf16", "") if roomy else ("int8", ", because bf16 does not fit this machine")
    model = LingBot(checkpoint, precision, reason, dtype, device)
    return comfy.model_patcher.CoreModelPatcher(model, device, management.unet_offload_device(), model.weights.size)


def _loras(model: Any) -> str:
    """A name for the patches' own numbers. It leaves out the host's classes, so that a newer host gives the same."""
    patches = [
        digest(key, float(strength), [each for each in getattr(patch, "weights", patch) if each is not None])
        for key, entries in model.patches.items()
        for strength, patch, *_ in entries
    ]
    names = sorted([*patches, *model.weight_wrapper_patches, *model.injections])
    return digest(names) if names else ""


class HostedModel(ManagedModel):
    """A MODEL from Load Model, with whatever has patched it since."""

    def __init__(self, model: Any) -> None:
        self._model, lingbot = model, model.model
        self.transformer, self.device, self.weights = lingbot.diffusion_model, model.load_device, lingbot.weights
        self.identity = dataclasses.replace(lingbot.identity, loras=_loras(model))
        self.state = lingbot.origin, lingbot.identity, model.patches, model.weight_wrapper_patches, model.injections

    def free_memory(self) -> Memory:
        return free_memory(self.device)

    @contextlib.contextmanager
    def loaded(self, plan: Plan, progress: Progress) -> Iterator[int]:
        model = self._model
        reclaim_ram(plan.ram_needed + plan.archive - plan.spilled, model)
        model.model.read_weights(progress)
        comfy.model_management.load_models_gpu([model], memory_required=plan.reserved)
        try:
            yield 0 if model.is_dynamic() else model.loaded_size()  # dynamic weights give way when we allocate
        finally:
            release_memory()
