"""How much memory a job may count on."""

from typing import Any

import comfy.memory_management
import comfy.model_management as management
import psutil
import torch

from ...wiw_core.memory.plan import HostPinning, Memory

USABLE_RAM = 0.85  # of what is installed; the system and the host take the rest


def installed_memory(device: torch.device) -> Memory:
    """What the machine has, so that choices made from it do not change from run to run."""
    on_device = (
        None if device.type == "cpu" else management.get_total_memory(device) - management.minimum_inference_memory()
    )
    return Memory(on_device and int(on_device), int(psutil.virtual_memory().total * USABLE_RAM))


def _with_pinned_copies() -> list[Any]:
    """Under dynamic VRAM the host keeps a pinned copy of each model that has run, such as the text encoder."""
    models = (model for model in management.loaded_models() if model and model.is_dynamic())
    return list({id(model.model): model for model in models}.values())  # clones share one copy


def free_memory(device: torch.device) -> Memory:
    """What is free now, counting the VRAM and the RAM that the host would give back."""
    ram = psutil.virtual_memory().available + sum(each.loaded_ram_size() for each in _with_pinned_copies())
    if device.type == "cpu":
        return Memory(None, ram)
    movable = sum(each.loaded_size() for each in management.loaded_models() if each and each.load_device == device)
    free = min(management.get_free_memory(device) + movable, management.get_total_memory(device))
    may_pin = management.MAX_PINNED_MEMORY > 0
    pinning: HostPinning = "none" if not may_pin else "copy" if comfy.memory_management.aimdo_enabled else "in place"
    return Memory(int(free - management.extra_reserved_memory()), ram, may_pin, pinning)


def reclaim_ram(needed: int, model: Any) -> None:
    """Drop pinned copies until `needed` bytes are free, that of `model` last.

    The host does this itself between nodes and to pin another model, but not when a running node allocates.
    """
    missing = needed - psutil.virtual_memory().available
    for each in sorted(_with_pinned_copies(), key=lambda each: each.model is model.model):
        if missing > 0:
            missing -= each.partially_unload_ram(missing)


def release_memory() -> None:
    management.soft_empty_cache()
