"""fp8 layers in plain torch, resident or streamed, which stand in for the host's where only torch is installed."""

from typing import Any

import torch
from torch import Tensor, nn

from wiw_core.backbone.precision import in_precision

FP8 = torch.float8_e4m3fn


class Fp8Linear(nn.Module):
    last_used: Any = None  # a CUDA event

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        (_, self.weight), (_, self.scale), _ = in_precision([("blocks.0.layer.weight", linear.weight.data)], "fp8")
        self.bias, self.one = linear.bias.data, torch.ones_like(self.scale)
        self.stream: torch.cuda.Stream | None = None

    def _on_device(self, device: torch.device) -> Tensor:
        if self.stream is None:
            return self.weight
        # Run one matrix ahead of the compute and no more, as the host's offload streams do.
        compute, ready = torch.cuda.current_stream(device), Fp8Linear.last_used
        Fp8Linear.last_used = compute.record_event()
        if ready:
            ready.synchronize()
        with torch.cuda.stream(self.stream):
            weight = self.weight.to(device, non_blocking=True)
        compute.wait_stream(self.stream)
        weight.record_stream(compute)
        return weight

    def forward(self, x: Tensor) -> Tensor:
        rounded = x.flatten(0, -2).clamp(-448, 448).to(FP8)
        out = torch._scaled_mm(rounded, self._on_device(x.device).T, self.one, self.scale, self.bias, out_dtype=x.dtype)
        return out.unflatten(0, x.shape[:-1])


def to_fp8(model: Any) -> None:
    for parent in list(model.blocks.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.Linear):
                setattr(parent, name, Fp8Linear(child))


def stream_weights(model: Any, device: torch.device) -> None:
    """Move the fp8 matrices to pinned RAM, from where each use fetches them."""
    stream = torch.cuda.Stream(device)
    for layer in model.modules():
        if isinstance(layer, Fp8Linear):
            layer.weight, layer.stream = layer.weight.cpu().pin_memory(), stream
