"""How much memory a job may count on."""

import comfy.model_management as management
import psutil
import torch

from ...wiw_core.sampling.plan import Memory

USABLE_RAM = 0.85  # of what is installed; the system and the host take the rest


def installed_memory(device: torch.device) -> Memory:
    """What the machine has, so that choices made from it do not change from run to run."""
    on_device = (
        None if device.type == "cpu" else management.get_total_memory(device) - management.minimum_inference_memory()
    )
    return Memory(on_device and int(on_device), int(psutil.virtual_memory().total * USABLE_RAM))


def free_memory(device: torch.device) -> Memory:
    """What is free now, counting the models that the host would move off the device."""
    ram = psutil.virtual_memory().available
    if device.type == "cpu":
        return Memory(None, ram)
    movable = sum(model.loaded_size() for model in management.loaded_models() if model and model.load_device == device)
    free = min(management.get_free_memory(device) + movable, management.get_total_memory(device))
    return Memory(int(free - management.extra_reserved_memory()), ram, management.MAX_PINNED_MEMORY > 0)


def release_memory() -> None:
    management.soft_empty_cache()
