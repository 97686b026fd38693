"""Every layer's keys, values and camera terms: on the device where they fit, streamed from RAM where not."""

import itertools
import math
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from ..backbone.config import Config
from ..progress import SILENT, Progress
from .copier import AsyncCopier

STAGES = 2  # device buffers for streamed layers: one in use, one being filled
SCALE_BYTES = 4  # an 8-bit vector ends with its float32 scale


@dataclass(frozen=True)
class Region:
    """Rows of two vectors each: a key and its value, or a camera scale and shift."""

    rows: int
    packed: bool = False  # 8 bits a value, with one scale a head

    def empty(self, config: Config, dtype: torch.dtype, device: torch.device | str) -> Tensor:
        size = config.head_size + SCALE_BYTES * self.packed
        return torch.empty(self.rows, 2, config.heads, size, dtype=torch.int8 if self.packed else dtype, device=device)


@dataclass(frozen=True)
class Placement:
    """Where a run keeps its store. The default has all of it on the device."""

    streamed_layers: int = 0
    pinned_bytes: int = 0
    packed: bool = False  # keep keys and values in 8 bits, which is lossy
    archive_ram: float = math.inf  # bytes of retrieved history; the rest goes to disk
    spill_folder: Path | None = None  # by default the system's temporary folder


def pack(values: Tensor) -> Tensor:
    scale = values.abs().amax(-1, keepdim=True).float().clamp(min=1e-12) / 127
    return torch.cat(((values / scale).round_().to(torch.int8), scale.view(torch.int8)), dim=-1)


def unpack(packed: Tensor, dtype: torch.dtype) -> Tensor:
    scale = packed[..., -SCALE_BYTES:].contiguous().view(torch.float32)
    return packed[..., :-SCALE_BYTES].to(dtype).mul_(scale)


@dataclass
class Layer:
    """One layer's regions on the device, valid until the sweep moves on."""

    index: int
    tensors: dict[str, Tensor]
    dtype: torch.dtype
    written: list[tuple[str, slice]] = field(default_factory=list)

    def read(self, name: str, rows: int) -> Tensor:
        """[rows, 2, heads, head size]"""
        held = self.tensors[name][:rows]
        return unpack(held, self.dtype) if held.dtype == torch.int8 else held

    def write(self, name: str, start: int, first: Tensor, second: Tensor) -> None:
        rows = slice(start, start + len(first))
        for held, values in zip(self.tensors[name][rows].unbind(1), (first, second)):
            held.copy_(pack(values) if held.dtype == torch.int8 else values)
        self.written.append((name, rows))

    def capacity(self, name: str) -> int:
        return len(self.tensors[name])

    def stored_form(self, name: str, keys: Tensor, values: Tensor) -> Tensor:
        """Rows as that region holds them, for `restore`."""
        rows = torch.stack((keys, values), dim=1)
        return pack(rows) if self.tensors[name].dtype == torch.int8 else rows

    def restore(self, name: str, start: int, stored: Tensor) -> None:
        rows = slice(start, start + len(stored))
        self.tensors[name][rows].copy_(stored)
        self.written.append((name, rows))


class Store:
    """Allocates once. Streamed layers are spread evenly, so that each is copied while the others compute."""

    def __init__(
        self,
        config: Config,
        regions: Mapping[str, Region],
        dtype: torch.dtype,
        device: torch.device,
        placement: Placement,
    ) -> None:
        count = min(placement.streamed_layers, config.layers)
        self._streamed = [config.layers - 1 - turn * config.layers // count for turn in reversed(range(count))]
        self._dtype = dtype

        def allocate(where: torch.device | str) -> dict[str, Tensor]:
            return {name: region.empty(config, dtype, where) for name, region in regions.items()}

        ram = device if device.type == "meta" else "cpu"
        self._stages = [allocate(device) for _ in range(min(STAGES, count))]
        self.homes = [allocate(ram if index in self._streamed else device) for index in range(config.layers)]
        self._copier = AsyncCopier(device, placement.pinned_bytes)
        for index in self._streamed:
            for tensor in self.homes[index].values():
                # Writing makes the system count the RAM as used. ComfyUI fills what looks free with pinned weights.
                self._copier.pin(tensor.zero_())

    def sweep(self, reads: Mapping[str, int], progress: Progress = SILENT) -> Iterator[Layer]:
        """Each layer in turn, with the first `reads[name]` rows of each named region up to date."""
        waiting, arriving = deque(self._streamed), deque[tuple[dict[str, Tensor], Future[None]]]()
        departures: list[Future[None]] = []

        def fetch(stage: dict[str, Tensor]) -> None:
            if waiting:
                home = self.homes[waiting.popleft()]
                copies = [(stage[name][:rows], home[name][:rows]) for name, rows in reads.items()]
                arriving.append((stage, self._copier.send(copies)))

        for stage in self._stages:
            fetch(stage)
        for index, home in enumerate(self.homes):
            progress.check()
            if index not in self._streamed:
                yield Layer(index, home, self._dtype)
                continue
            stage, arrival = arriving.popleft()
            arrival.result()
            layer = Layer(index, stage, self._dtype)
            yield layer
            departures.append(self._copier.send([(home[name][at], stage[name][at]) for name, at in layer.written]))
            fetch(stage)
        for departure in departures:
            departure.result()

    def close(self) -> None:
        """Free everything now, even while a traceback still refers to the store."""
        self._copier.close()
        for tensors in itertools.chain(self._stages, self.homes):
            tensors.clear()
