"""Copies between RAM and the device that run beside the computation."""

import contextlib
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import torch
from torch import Tensor


class AsyncCopier:
    """Makes copies in order on its own thread and, on CUDA, its own stream.

    A copy from unpinned memory blocks the thread that asks for it, so this way those overlap with compute too.
    """

    def __init__(self, device: torch.device, pinnable: int) -> None:
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        self._pinnable = pinnable if self._stream else 0
        self._pinned: list[Tensor] = []
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="wiw-transfer")

    def pin(self, tensor: Tensor) -> None:
        """Page-lock `tensor` if the budget allows. torch's own pinned allocator would round up and never give back."""
        if not self._stream or not 0 < tensor.nbytes <= self._pinnable:
            return
        if int(torch.cuda.cudart().cudaHostRegister(tensor.data_ptr(), tensor.nbytes, 0)) == 0:
            self._pinned.append(tensor)
            self._pinnable -= tensor.nbytes
        else:
            self._pinnable = 0
            with contextlib.suppress(RuntimeError):  # CUDA reports the refusal again at the next launch
                torch.ones(1, device=self._stream.device).add_(1)

    def send(self, copies: Sequence[tuple[Tensor, Tensor]]) -> Future[None]:
        """Copy each (destination, source) once all the compute queued so far has finished."""
        ready = torch.cuda.current_stream(self._stream.device).record_event() if self._stream else None
        return self._worker.submit(self._copy, copies, ready)

    def _copy(self, copies: Sequence[tuple[Tensor, Tensor]], ready: torch.cuda.Event | None) -> None:
        with torch.inference_mode(), torch.cuda.stream(self._stream) if self._stream else contextlib.nullcontext():
            if self._stream and ready:
                self._stream.wait_event(ready)
            for destination, source in copies:
                destination.copy_(source, non_blocking=True)
            if self._stream:
                self._stream.synchronize()

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)
        while self._pinned:
            torch.cuda.cudart().cudaHostUnregister(self._pinned.pop().data_ptr())
