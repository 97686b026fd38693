"""Our transformer as a MODEL that the host pages, quantises and patches."""

from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal, NoReturn

import comfy.model_management
import comfy.model_patcher
import comfy.ops
import comfy.utils
import torch
from torch import Tensor

from ...wiw_core.backbone.checkpoint import Checkpoint, load_weights, open_checkpoint
from ...wiw_core.backbone.precision import Precision, in_precision, stored_bytes
from ...wiw_core.backbone.transformer import Transformer
from ...wiw_core.sampling.plan import Weights, fits
from .files import fingerprint
from .memory import installed_memory
from .runtime import Progress


class _NotForStockSamplers:
    """Stands where a stock sampler looks first."""

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise ValueError("LingBot-World is generated chunk by chunk. Connect it to the World in World Sampler.")


class LingBot(torch.nn.Module):
    """What the host's patcher and LoRA loader expect around a diffusion model.

    It has only its tensors' names until `read_weights`, so that a job that cannot fit is refused before the wait.
    """

    latent_format = model_sampling = _NotForStockSamplers()

    def __init__(
        self, checkpoint: Checkpoint, precision: Precision, reason: str, dtype: torch.dtype, device: torch.device
    ) -> None:
        super().__init__()
        block_ops = None
        if checkpoint.quantised or precision != "bf16":
            quantised = SimpleNamespace(quant_config={"mixed_ops": True})
            block_ops = comfy.ops.pick_operations(dtype, dtype, device, model_config=quantised)
        transformer = Transformer(checkpoint.config, comfy.ops.manual_cast, dtype, block_ops)
        self.diffusion_model = load_weights(transformer, Transformer(checkpoint.config).state_dict().items())
        self.model_config = SimpleNamespace(unet_config={})
        self.manual_cast_dtype = dtype
        self._checkpoint, self._precision = checkpoint, precision
        self._is_read = False
        self.identity = checkpoint.identity()
        self.origin = precision, str(dtype), [fingerprint(file) for file in checkpoint.files]
        if checkpoint.quantised:
            self.weights = Weights(sum(tensor.nbytes for tensor in checkpoint.header.values()), "8-bit file")
        else:
            size = stored_bytes(checkpoint.header, precision)
            mapped = precision == "bf16" and all(
                tensor.dtype == torch.bfloat16 for tensor in checkpoint.header.values()
            )
            self.weights = Weights(size, precision + reason, 0 if mapped else size)

    def get_dtype(self) -> torch.dtype:
        return self.diffusion_model.compute_dtype

    def read_weights(self) -> None:
        """Tensors already in the right type stay mapped from their file; the rest are converted one at a time."""
        if self._is_read:
            return
        progress = Progress(len(self._checkpoint.header))

        def read() -> Iterator[tuple[str, Tensor]]:
            for item in self._checkpoint.tensors(comfy.utils.load_torch_file):
                progress.advance()
                yield item

        load_weights(
            self.diffusion_model, read() if self._checkpoint.quantised else in_precision(read(), self._precision)
        )
        self.weights, self._is_read = Weights(self.weights.size, self.weights.label), True


def load_lingbot(path: Path, precision: Precision | Literal["auto"] = "auto") -> Any:
    checkpoint, management = open_checkpoint(path), comfy.model_management
    device, reason = management.get_torch_device(), ""
    dtype = torch.bfloat16 if device.type != "cpu" and management.should_use_bf16(device) else torch.float32
    if precision == "auto":
        roomy = fits(checkpoint.config, dtype, stored_bytes(checkpoint.header, "bf16"), installed_memory(device))
        precision, reason = ("bf16", "") if roomy else ("int8", ", because bf16 does not fit this machine")
    model = LingBot(checkpoint, precision, reason, dtype, device)
    return comfy.model_patcher.CoreModelPatcher(model, device, management.unet_offload_device(), model.weights.size)


def load_onto_device(model: Any, reserved: int) -> int:
    """Load the weights, leaving `reserved` bytes free. Returns how many bytes of them are fixed on the device."""
    model.model.read_weights()
    comfy.model_management.load_models_gpu([model], memory_required=reserved)
    return 0 if model.is_dynamic() else model.loaded_size()  # dynamic weights give way when we allocate


def model_state(model: Any) -> tuple[Any, ...]:
    """All about a MODEL that decides its results: its files, its precision and its LoRAs."""
    return model.model.origin, model.model.identity, model.patches, model.weight_wrapper_patches, model.injections
