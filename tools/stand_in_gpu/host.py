"""Make a ComfyUI that was started with --cpu take the stand-in for its GPU."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import comfy.memory_management
import comfy.model_management as management
import comfy.model_patcher
import psutil
import torch

from . import allocator, limits
from .device import register
from .modes import Card


def _answering_for_the_card(ask_the_host: Callable[..., Any], size: int) -> Callable[..., Any]:
    """The host's get_free_memory or get_total_memory. The card always reports that all its memory is free."""

    def memory(dev: torch.device | None = None, with_torch: bool = False, **named: bool) -> Any:
        with_torch = with_torch or any(named.values())
        if dev is not None and dev.type == "cpu":
            return ask_the_host(dev, with_torch)
        return (size, 0) if with_torch else size

    return memory


def _allow_pinning() -> None:
    management.MAX_PINNED_MEMORY = psutil.virtual_memory().total * 0.9
    runtime = SimpleNamespace(cudaHostRegister=lambda *_: 0, cudaHostUnregister=lambda *_: 0)
    torch.cuda.cudart = lambda: runtime
    torch.Tensor.is_pinned = lambda self, device=None: False  # type: ignore[method-assign]


def install(card: Card) -> torch.device:
    device, size = register(limits.apple if card.is_apple else limits.cuda), int(card.gib * 2**30)
    management.get_torch_device = lambda: device
    management.get_torch_device_name = lambda _: f"stand-in GPU ({card.mode})"
    management.get_free_memory = _answering_for_the_card(management.get_free_memory, size)
    management.get_total_memory = _answering_for_the_card(management.get_total_memory, size)
    management.should_use_bf16 = lambda device=None, *_, **__: device is None or device.type != "cpu"
    management.should_use_fp16 = management.should_use_bf16
    management.supports_fp8_compute = lambda device=None: not card.is_apple
    management.supports_nvfp4_compute = management.supports_mxfp8_compute = lambda device=None: False
    management.vram_state = management.VRAMState.NORMAL_VRAM
    if card.is_apple:
        management.vram_state = management.VRAMState.SHARED
        return device
    _allow_pinning()
    if card.is_dynamic:
        allocator.install(device, card.is_full)
        comfy.model_patcher.CoreModelPatcher = comfy.model_patcher.ModelPatcherDynamic
        comfy.memory_management.aimdo_enabled = True
    elif card.is_full:
        management.vram_state = management.VRAMState.NO_VRAM
    return device
