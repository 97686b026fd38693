"""How the stand-in computes an operator on the CPU, where that is not just a call to it."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .limits import CUDA_ATTENTION, PRODUCTS, WARP

HALF = (torch.float16, torch.bfloat16)
ACCUMULATED_IN_FLOAT = PRODUCTS | {
    "convolution",
    "conv2d",
    "conv3d",
    "conv_transpose2d",
    "scaled_dot_product_attention",
}
TIMED_TOKENS = 4096  # the size at which wiw_core times attention kernels, without reading their results


def _attention(name: str, q: Tensor, k: Tensor, v: Tensor, *rest: Any) -> tuple[Any, ...]:
    """The results of one of CUDA's fused kernels, each of which lays out its log-sum-exp in its own way."""
    if q.shape[2] == k.shape[2] == TIMED_TOKENS:
        out, lse = torch.full_like(q, torch.nan), torch.full(q.shape[:3], torch.nan)
    else:
        bias = rest[0].float() if rest and isinstance(rest[0], Tensor) else None
        on_cpu = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
        out, lse = on_cpu(q.float(), k.float(), v.float(), attn_mask=bias)
    out, lse, unused = out.to(q.dtype), lse.contiguous(), torch.empty(0)
    if "efficient" in name:
        return out, F.pad(lse, (0, -lse.shape[-1] % WARP), value=torch.inf), unused, unused
    return out, lse[..., None] if "cudnn" in name else lse, unused, unused, 0, 0, unused, unused, unused


def _in_float(operator: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Tensor:
    """GPUs sum half-precision products in float32. On a CPU that is also many times faster."""
    if len(types := {each.dtype for each in arguments[:3] if isinstance(each, Tensor)}) > 1:
        raise RuntimeError(f"{operator} expected tensors of one dtype, but got {types}")
    widened = (each.float() if isinstance(each, Tensor) and each.dtype in HALF else each for each in arguments)
    return operator(*widened, **options).to(types.pop())


def compute(operator: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
    name = operator.overloadpacket.__name__
    if name in CUDA_ATTENTION:
        return _attention(name, *arguments)
    if name in ACCUMULATED_IN_FLOAT and arguments[0].dtype in HALF and "out" not in options:
        return _in_float(operator, arguments, options)
    result = operator(*arguments, **options)
    if "empty" in name and result.dtype in (*HALF, torch.float32):
        result.fill_(torch.nan)  # a GPU hands out used memory, where a CPU often hands out zeros
    return result
