"""What real devices refuse and a CPU accepts. Each rule raises the error that the real device raises."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

SHARED_MEMORY = 48 * 1024  # bytes for one block of CUDA threads
WARP = 32  # threads
PRODUCTS = {"mm", "bmm", "addmm", "baddbmm", "mv", "dot", "matmul", "linear"}
CUDA_ATTENTION = {f"_scaled_dot_product_{kind}_attention" for kind in ("flash", "cudnn", "efficient")}


class Call(NamedTuple):
    """An operator that ran on the device. Its tensors are the CPU tensors that hold the values."""

    operator: Any
    arguments: Sequence[Any]
    outputs: Sequence[Tensor]

    @property
    def name(self) -> str:
        return self.operator.overloadpacket.__name__


Limits = Callable[[Call], None]


@functools.cache
def _is_cpu_only(operator: Any) -> bool:
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, operator.name())
    portable = (
        "CUDA",
        "CompositeImplicitAutograd",
        "CompositeExplicitAutograd",
        "CompositeExplicitAutogradNonFunctional",
    )
    return torch.backends.cuda.is_built() and has_kernel("CPU") and not any(map(has_kernel, portable))


def _require_small_filter(call: Call) -> None:
    """CUDA keeps the weights of an antialiased resize in shared memory, and they grow with the shrink factor."""
    radius = 2 if "bicubic" in call.name else 1
    before, after = call.arguments[0], call.outputs[0]
    rows, columns = (2 * math.ceil(radius * max(1, before.shape[axis] / after.shape[axis])) + 1 for axis in (2, 3))
    needed = before.element_size() * (WARP * columns + (WARP + 1) * rows)
    if needed > SHARED_MEMORY:
        raise RuntimeError(f"Too much shared memory required: {needed} vs {SHARED_MEMORY}")


def _require_attention_layout(call: Call) -> None:
    q, k, v = call.arguments[:3]
    if "efficient" not in call.name and q.dtype not in (torch.float16, torch.bfloat16):
        raise RuntimeError(f"{call.name} only supports fp16 and bf16")
    if not q.dtype == k.dtype == v.dtype:
        raise RuntimeError("query, key and value must have the same dtype")
    if any(tensor.stride(-1) != 1 or tensor.storage_offset() * tensor.element_size() % 16 for tensor in (q, k, v)):
        raise RuntimeError("query, key and value must have a contiguous last dimension and be aligned to 16 bytes")
    bias = next((each for each in call.arguments[3:] if isinstance(each, Tensor)), None)
    if bias is not None and (bias.dtype != q.dtype or bias.stride(-1) != 1 or any(s % 8 for s in bias.stride()[:-1])):
        raise RuntimeError(f"attn_bias is not correctly aligned, or is not of the query's dtype: {bias.stride()}")


def cuda(call: Call) -> None:
    if call.name in CUDA_ATTENTION:
        _require_attention_layout(call)
    elif _is_cpu_only(call.operator):
        raise NotImplementedError(f"Could not run '{call.operator.name()}' with arguments from the 'CUDA' backend")
    elif call.name in PRODUCTS and not call.outputs[0].is_floating_point() and not call.outputs[0].is_complex():
        raise RuntimeError(f"\"{call.name}_cuda\" not implemented for '{call.outputs[0].dtype}'")
    elif "upsample_bi" in call.name and not call.outputs[0].is_floating_point():
        raise RuntimeError(f"\"{call.name}_out_frame\" not implemented for '{call.outputs[0].dtype}'")
    elif call.name.endswith("2d_aa"):
        _require_small_filter(call)


def apple(call: Call) -> None:
    if any(tensor.dtype in (torch.float64, torch.complex128) for tensor in call.outputs):
        raise TypeError("Cannot convert a MPS Tensor to float64 dtype as the MPS framework doesn't support float64")
    if call.name.startswith("scatter_reduce") and call.outputs[0].dtype == torch.int64:
        raise RuntimeError("not supported for torch.int64")
    if call.name in CUDA_ATTENTION or call.name.endswith("_for_cpu"):
        raise NotImplementedError(f"The operator '{call.operator.name()}' is not implemented for the MPS device")
