"""Store weights in bf16 or 8 bits, in the form that ComfyUI's quantised layers read."""

import functools
import json
from collections.abc import Iterable, Iterator
from typing import Literal, get_args

import torch
from torch import Tensor

Precision = Literal["bf16", "int8", "fp8"]
PRECISIONS: tuple[Precision, ...] = get_args(Precision)

INT8_FORMAT = "int8_tensorwise"
# int8 only saves memory: its layers multiply in bf16. fp8 also rounds activations, on cards with fp8 units.
LAYER_SETTINGS = {
    "int8": {"format": INT8_FORMAT, "full_precision_matrix_mult": True},
    "fp8": {"format": "float8_e4m3fn"},
}


def _quantised(weight: Tensor, precision: Precision, scratch: Tensor) -> tuple[Tensor, Tensor]:
    """Values and their scale: one for each output row in int8, one for all in fp8."""
    work = scratch.resize_(weight.shape).copy_(weight).abs_()
    if precision == "int8":
        scale = work.amax(1, keepdim=True).clamp_(min=1e-12) / 127
        return work.copy_(weight).div_(scale).round_().to(torch.int8), scale
    largest = torch.finfo(torch.float8_e4m3fn).max
    scale = work.amax().clamp_(min=1e-12) / largest
    return work.copy_(weight).div_(scale).clamp_(-largest, largest).to(torch.float8_e4m3fn), scale


def in_precision(tensors: Iterable[tuple[str, Tensor]], precision: Precision) -> Iterator[tuple[str, Tensor]]:
    """One tensor at a time. Only the matrices inside the layers, 98% of the 14B model, ever go to 8 bits."""
    # One fp32 buffer serves every matrix. A new one for each fragments the heap, which doubled the RAM that int8 took.
    scratch = functools.cache(lambda device: torch.empty(0, dtype=torch.float32, device=device))
    for name, tensor in tensors:
        if precision == "bf16" or not name.startswith("blocks.") or tensor.ndim != 2:
            yield name, tensor.to(torch.bfloat16)
            continue
        layer, (values, scale) = name.removesuffix(".weight"), _quantised(tensor, precision, scratch(tensor.device))
        settings = json.dumps(LAYER_SETTINGS[precision]).encode()
        yield name, values
        yield f"{layer}.weight_scale", scale
        yield f"{layer}.comfy_quant", torch.tensor(list(settings), dtype=torch.uint8)


def stored_bytes(header: dict[str, Tensor], precision: Precision) -> int:
    """The size of the tensors in `header`, which may be on the meta device, at that precision."""
    return sum(tensor.nbytes for _, tensor in in_precision(header.items(), precision))
