"""Fused attention that also returns its log-sum-exp, on the best kernel that the device really has."""

import functools
import logging
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ..fused import agrees
from ..memory.regions import KEY_ALIGNMENT

log = logging.getLogger(__name__)
aten = torch.ops.aten

PROBE_QUERIES, PROBE_KEYS = 45, 389  # no multiple of a tile size, so that a kernel which mishandles the last tile fails
PROBE_BIASED_KEYS = 25 * KEY_ALIGNMENT  # about as many, but aligned as a bias requires
ABSENT = -1e4  # the bias of a key that only pads. Finite, because kernels disagree about rows with every key masked


class Partial(NamedTuple):
    """The answer of one set of keys, and what is needed to merge it with others."""

    out: Tensor  # [queries, heads, head size]
    lse: Tensor  # [queries, heads], fp32: log of the summed attention mass


# q, k, v [1, heads, tokens, head size] and a bias [1, heads, queries, keys] or None → (out, lse, ...)
Kernel = Callable[[Tensor, Tensor, Tensor, Tensor | None], tuple[Tensor, ...]]


def cpu_kernel(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None) -> tuple[Tensor, ...]:
    return aten._scaled_dot_product_flash_attention_for_cpu(q, k, v, attn_mask=bias)


def flash_kernel(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None) -> tuple[Tensor, ...]:
    return aten._scaled_dot_product_flash_attention(q, k, v)


def cudnn_kernel(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None) -> tuple[Tensor, ...]:
    return aten._scaled_dot_product_cudnn_attention(q, k, v, bias, True)


def efficient_kernel(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None) -> tuple[Tensor, ...]:
    return aten._scaled_dot_product_efficient_attention(q, k, v, bias, True)


def sage_kernel(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None) -> tuple[Tensor, ...]:
    from sageattention import sageattn

    return sageattn(q, k, v, tensor_layout="HND", return_lse=True)


def run(kernel: Kernel, q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None = None) -> Partial:
    """Call a kernel on tensors [tokens, heads, head size], with an optional bias [keys] on every logit of a key."""
    queries, heads, _ = q.shape
    spread = None if bias is None else bias.expand(1, heads, queries, -1)
    out, lse = kernel(q.transpose(0, 1)[None], k.transpose(0, 1)[None], v.transpose(0, 1)[None], spread)[:2]
    # One kernel pads the log-sum-exp along the queries, another gives it a trailing axis.
    return Partial(out[0].transpose(0, 1), lse.reshape(heads, -1)[:, :queries].T)


def sample_arguments(queries: int, keys: int, heads: int, like: Tensor, biased: bool) -> tuple[Tensor, ...]:
    """Random arguments, strided as the K/V store strides them."""
    generator = torch.Generator().manual_seed(0)
    q = torch.randn(queries, heads, like.shape[-1], generator=generator).to(like)
    k, v = torch.randn(keys, 2, heads, like.shape[-1], generator=generator).to(like).unbind(1)
    bias = -2 * torch.rand(keys, generator=generator)
    bias[keys // 3 :] = ABSENT
    return (q, k, v, bias.to(like)) if biased else (q, k, v)


def _is_right(kernel: Kernel, like: Tensor, biased: bool, lossy: bool) -> bool:
    """Run a tiny call against a plain softmax. Operators can be declared and yet absent, so nothing else is trusted."""
    arguments = sample_arguments(PROBE_QUERIES, PROBE_BIASED_KEYS if biased else PROBE_KEYS, 2, like, biased)
    q, k, v, *bias = (tensor.cpu().double() for tensor in arguments)
    logits = torch.einsum("qhd,khd->qhk", q, k) / q.shape[-1] ** 0.5 + sum(bias)
    try:
        out, lse = (tensor.cpu() for tensor in run(kernel, *arguments))
    except torch.OutOfMemoryError:
        raise
    except (RuntimeError, ImportError, AttributeError, AssertionError, TypeError) as error:
        log.debug("Attention kernel %s is not available: %s", kernel.__name__, error)
        return False
    rounding = torch.float8_e4m3fn if lossy else like.dtype
    expected = torch.einsum("qhk,khd->qhd", logits.softmax(-1), v)
    return agrees(out, expected, rounding) and agrees(
        (lse - logits.logsumexp(-1)).exp(), torch.ones_like(lse), rounding
    )


def candidates(device: torch.device, biased: bool) -> list[Kernel]:
    """In order of preference. No timing decides, since kernels round differently and one seed must give one result."""
    if device.type == "cpu":
        return [cpu_kernel]
    return [cudnn_kernel, efficient_kernel] if biased else [cudnn_kernel, flash_kernel, efficient_kernel]


def has_kernel(device: torch.device, dtype: torch.dtype, head_size: int) -> bool:
    """Whether `best_kernel` would find an exact kernel. This leaves a busy CUDA card alone."""
    if device.type in ("cpu", "cuda"):
        return True
    like = torch.empty(head_size, device=device, dtype=dtype)
    return any(_is_right(kernel, like, biased=False, lossy=False) for kernel in candidates(device, biased=False))


@functools.cache
def best_kernel(device: torch.device, dtype: torch.dtype, head_size: int, biased: bool, sage: bool = False) -> Kernel:
    if device.type == "meta":
        return efficient_kernel
    like = torch.empty(head_size, device=device, dtype=dtype)
    if sage and not biased:
        if not _is_right(sage_kernel, like, biased, lossy=True):
            raise ValueError(
                "SageAttention 2 is not installed or does not work on this device. Choose exact attention."
            )
        return sage_kernel
    for kernel in candidates(device, biased):
        if _is_right(kernel, like, biased, lossy=False):
            return kernel
    raise ValueError(f"torch has no fused attention with log-sum-exp for {dtype} on {device}. Use CUDA or the CPU.")
