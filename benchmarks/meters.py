"""Measure time, arithmetic and tensor memory. The last two also work on the meta device, at any model size."""

import functools
import platform
import time
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode


class Allocations(TorchDispatchMode):
    """The bytes in tensors that operators have made inside this block and that are still alive, and their peak."""

    def __init__(self) -> None:
        super().__init__()
        self.live = self.peak = 0

    def _free(self, size: int) -> None:
        self.live -= size

    def __torch_dispatch__(self, operator: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        result = operator(*args, **(kwargs or {}))
        given = {id(each.untyped_storage()) for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)}
        for tensor in tree_leaves(result):
            if isinstance(tensor, torch.Tensor) and id(storage := tensor.untyped_storage()) not in given:
                given.add(id(storage))
                self.live += storage.nbytes()
                weakref.finalize(storage, self._free, storage.nbytes())
        self.peak = max(self.peak, self.live)
        return result


def peak_bytes(chunks: Iterable[object]) -> int:
    """The peak while a rollout runs and its chunks are thrown away."""
    with Allocations() as meter:
        for _ in chunks:
            pass
    return meter.peak


def last_chunk_flops(chunks: Iterable[object]) -> int:
    """Multiplies and adds in matrix products, convolutions and attention, from the last chunk but one to the last."""
    with FlopCounterMode(display=False) as counter:
        totals = [counter.get_total_flops() for _ in chunks]
    return totals[-1] - totals[-2]


def seconds(call: Callable[[], object], device: torch.device, repeats: int = 3) -> float:
    """The best time of a few calls, with the device's queue drained around each."""
    drain = functools.partial(torch.cuda.synchronize, device) if device.type == "cuda" else lambda: None
    times = []
    for _ in range(repeats):
        drain()
        start = time.perf_counter()
        call()
        drain()
        times.append(time.perf_counter() - start)
    return min(times)


def chunk_seconds(chunks: Iterable[object]) -> list[float]:
    """Chunks arrive on the CPU, so the device has finished each by then."""
    stamps = [time.perf_counter(), *(time.perf_counter() for _ in chunks)]
    return torch.tensor(stamps, dtype=torch.float64).diff().tolist()


def machine() -> str:
    return f"{platform.machine()}, {torch.get_num_threads()} threads, torch {torch.__version__}"
