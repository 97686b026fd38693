"""Plain Python in place of comfy-aimdo, the native allocator under ComfyUI's dynamic VRAM.

The host's own patcher, lazy layers and pinned copies run unchanged on top of these classes.
"""

import ctypes
import functools
import itertools
import mmap
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

_signatures = itertools.count(1)


def _address(memory: mmap.mmap) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


class WeightSpace:
    """A model's address range on the device. A weight gets memory when it is used, unless the card is full."""

    def __init__(self, device: torch.device, is_full: bool, size: int, index: int) -> None:
        self._device, self._is_full, self._size, self._used = device, is_full, size, 0
        self._resident: dict[int, tuple[Tensor, Any]] = {}

    def alloc(self, size: int) -> tuple["WeightSpace", int, int]:
        offset, self._used = self._used, self._used + size
        if self._used > self._size:
            raise MemoryError("VBAR OOM")
        return self, offset, size

    def fault(self, offset: int, size: int) -> Any:
        """A signature that changes whenever the weight has lost its memory, or None if it cannot have any."""
        if self._is_full:
            return None
        if offset not in self._resident:
            memory = torch.empty(size, dtype=torch.uint8, device=self._device)
            self._resident[offset] = memory, (ctypes.c_uint32 * 1)(next(_signatures))
        return self._resident[offset][1]

    def tensor_at(self, offset: int) -> Tensor:
        return self._resident[offset][0]

    def loaded_size(self) -> int:
        return sum(memory.nbytes for memory, _ in self._resident.values())

    def free_memory(self, wanted: float) -> int:
        freed = 0
        while self._resident and freed < wanted:
            freed += self._resident.popitem()[1][0].nbytes
        return freed

    def prioritize(self) -> None:
        """Models never compete for room here."""

    def unpin(self, offset: int, size: int) -> None:
        """No weight is evicted while a layer runs, so none needs holding."""


class HostBuffer:
    """RAM that grows in place, and holds the host's pinned copy of a model."""

    def __init__(self, size: int, prewarm: int = 0, max_grow_size: int = 0) -> None:
        self.size, self._memory = size, mmap.mmap(-1, max(size, max_grow_size, 1))

    def get_raw_address(self) -> int:
        return _address(self._memory)

    def extend(self, size: int, register: bool = True) -> None:
        if self.size + size > len(self._memory):
            raise RuntimeError("HostBuffer.extend failed")
        self.size += size

    def truncate(self, size: int, do_unregister: bool = True) -> None:
        self.size = size


class MappedFile:
    def __init__(self, path: str) -> None:
        with Path(path).open("rb") as file:
            self._memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)

    def get(self) -> int:
        return _address(self._memory)

    def get_file_handle(self) -> None:
        """With no handle, the host copies from the mapping instead of reading the file natively."""

    def bounce(self) -> None:
        """The system drops mapped pages by itself."""


def install(device: torch.device, is_full: bool) -> None:
    from comfy_aimdo import host_buffer, model_mmap, model_vbar
    from comfy_aimdo import torch as bridge

    model_vbar.ModelVBAR = functools.partial(WeightSpace, device, is_full)
    model_vbar.vbars_reset_watermark_limits = host_buffer.cleanup_file_reader = lambda: None
    model_mmap.ModelMMAP, host_buffer.HostBuffer = MappedFile, HostBuffer
    bridge.aimdo_to_tensor = lambda allocation, _: allocation[0].tensor_at(allocation[1])
