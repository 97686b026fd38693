"""Decide, before anything is loaded, what stays on the device and what streams from RAM."""

import dataclasses
import sys
from dataclasses import dataclass
from typing import Literal

import torch

from ..backbone.config import CAMERA_FEATURES, TEXT_ROWS, Config
from .regions import Demand, regions
from .store import STAGES, Placement, Region

GIB = 2**30
DEVICE_SLACK = GIB // 2  # kernel workspaces and the allocator's waste
RAM_SLACK = 2 * GIB  # left for the host, the decoder's batches and the system
ARCHIVE_FRACTION = 0.5  # of the RAM that is left; the rest keeps weights that are mapped from disk in the page cache
PAGED_MATRICES = 3  # buffers through which the host pages weights: two in flight and one expanded
TOKEN_INPUTS = 150  # values in one token's input: 36 channels of 2x2 cells, rounded up
# Windows counts pinned RAM against its commit limit, and reports running out as a CUDA error.
PINNED_FRACTION = 1 / 8 if sys.platform == "win32" else 2 / 3

# How the host pins weights. With dynamic VRAM it makes a second copy of them all, for as long as RAM is free.
# Without, it locks those that stay off the device where they are, so mapped ones can no longer be paged out.
HostPinning = Literal["none", "copy", "in place"]


@dataclass(frozen=True)
class Weights:
    size: int
    label: str  # their precision, and why
    mapped: bool = True  # read from their file as needed, rather than converted into RAM
    is_read: bool = True  # once they are, the RAM that they take is no longer reported as free

    @property
    def in_ram(self) -> int:
        """How much RAM reading them will still take."""
        return 0 if self.mapped or self.is_read else self.size


@dataclass(frozen=True)
class Memory:
    """Bytes that the job may use."""

    device: int | None  # None when computing on the CPU
    ram: int
    may_pin: bool = True
    host_pinning: HostPinning = "none"


@dataclass(frozen=True)
class Plan:
    placement: Placement
    weights: Weights
    weights_on_device: int
    working: int  # activations, staging buffers and slack
    layers: int
    layer: int  # one layer of the store
    archive: int = 0  # retrieved history, at its fullest
    ram_needed: int = 0  # what must be free for the job to start
    pinned_copy: int = 0  # the host's copy of the weights, which takes only RAM that the job leaves free

    @property
    def spilled(self) -> int:
        """How much of the archive goes to disk."""
        return int(max(0, self.archive - self.placement.archive_ram))

    @property
    def streamed(self) -> int:
        return self.placement.streamed_layers * self.layer

    @property
    def reserved(self) -> int:
        """What the host must leave free on the device."""
        return self.working + self.layers * self.layer - self.streamed

    @property
    def device_peak(self) -> int:
        return self.reserved + self.weights_on_device

    @property
    def ram_peak(self) -> int:
        size = self.weights.size  # a pinned copy of mapped weights replaces their pages in the system's cache
        weights = size if self.weights.mapped else size + self.pinned_copy
        return self.streamed + weights + self.archive - self.spilled + RAM_SLACK

    def __str__(self) -> str:
        def split(on_device: int, total: int) -> str:
            return _gib(total) + (f", of which {_gib(total - on_device)} streams from RAM" if on_device < total else "")

        store, precision = self.layers * self.layer, "8-bit, lossy" if self.placement.packed else "exact"
        on_disk = f", of which {_gib(self.spilled)} on disk" * bool(self.spilled)
        history = f"History: {_gib(self.archive)}{on_disk}\n" * bool(self.archive)
        return (
            f"Weights ({self.weights.label}): {split(self.weights_on_device, self.weights.size)}\n"
            f"Frame memory ({precision}): {split(store - self.streamed, store)}\n"
            f"{history}Peak: {_gib(self.device_peak)} on the device, {_gib(self.ram_peak)} in RAM"
        )


def _gib(size: float) -> str:
    return f"{size / GIB:.1f} GiB"


def layer_bytes(config: Config, dtype: torch.dtype, demand: Demand, packed: bool) -> int:
    return sum(region.empty(config, dtype, "meta").nbytes for region in regions(demand, packed).values())


def activation_bytes(config: Config, dtype: torch.dtype, demand: Demand, packed: bool) -> int:
    """The most that a sweep holds at once, uncompiled. The tests hold this to measured allocations."""
    # The units: one pass's tokens in the compute type, and in fp32.
    single, full = demand.tokens * config.width * dtype.itemsize, demand.tokens * config.width * 4
    passes = 2 + demand.blocks + demand.routed  # a chunk's first sweep: a commit, a step, and the evidence passes
    blocks = demand.blocks + bool(demand.retrieved)

    # Held throughout the sweep.
    residual = passes * full
    cameras = (2 + blocks) * single  # camera tokens: the last chunk's, this chunk's, and each block's own
    # In fp32: the camera rays and two copies while they are embedded, then each pass's RoPE and input, and their stack.
    inputs = demand.tokens * 4 * (3 * CAMERA_FEATURES + 2 * passes * (config.head_size + TOKEN_INPUTS))
    texts = demand.prompts * TEXT_ROWS * config.width * dtype.itemsize * (2 * config.layers + 1)  # tokens, and K and V

    # A layer has three phases, and only the largest counts.
    projecting = passes * (full + 5 * single)  # the normed input, q, k, v, and the temporaries of RoPE
    answers = (2 + 2 * blocks + demand.routed) * single  # the native block and each other take two kernel calls
    combining = (4 + (blocks + demand.routed > 1)) * full  # the temporaries of `attention.combine`
    read = demand.window_tokens + demand.retrieved * demand.latent_tokens
    unpacked = 2 * single * (read / demand.tokens + demand.blocks + demand.routed) * packed  # 8-bit K and V, expanded
    attending = 3 * passes * single + answers + combining + unpacked  # with every pass's q, k and v
    feed_forward = passes * single * (1 + 2 * config.ffn_width / config.width)  # its input, and both sides of the GELU
    return int(residual + cameras + max(projecting, attending, feed_forward) + inputs + texts)


def _arrange(
    config: Config, dtype: torch.dtype, demand: Demand, weights: Weights, memory: Memory, packed: bool, held: int
) -> Plan:
    """The plan in which `held` bytes of weights come first on the device, then the store, then more weights."""
    layer = layer_bytes(config, dtype, demand, packed)
    working = activation_bytes(config, dtype, demand, packed) + DEVICE_SLACK
    if memory.device is None:
        return Plan(Placement(packed=packed), weights, weights.size, working, config.layers, layer)
    working += PAGED_MATRICES * config.width * config.ffn_width * dtype.itemsize
    streamed = 0
    if working + held + config.layers * layer > memory.device:
        working += STAGES * layer
        streamed = config.layers - max(0, (memory.device - working - held) // layer)
    spare = memory.device - working - (config.layers - streamed) * layer
    placement = Placement(streamed, int(memory.ram * PINNED_FRACTION) * memory.may_pin, packed)
    return Plan(placement, weights, min(weights.size, max(held, spare)), working, config.layers, layer)


def _locked(plan: Plan, memory: Memory) -> int:
    """How much of the mapped weights the host will lock in RAM when it loads them."""
    weights = plan.weights
    will_lock = memory.host_pinning == "in place" and weights.mapped and not weights.is_read
    return weights.size - plan.weights_on_device if will_lock else 0


def _ram_needed(plan: Plan, memory: Memory) -> int:
    working = plan.reserved if memory.device is None else plan.streamed + RAM_SLACK
    return plan.weights.in_ram + _locked(plan, memory) + working


def _shortfall(plan: Plan, memory: Memory) -> str:
    ram = _ram_needed(plan, memory)
    if memory.device is not None and plan.device_peak > memory.device:
        return f"{_gib(plan.device_peak)} on the GPU, where {_gib(memory.device)} is free"
    return f"{_gib(ram)} of RAM, where {_gib(memory.ram)} is free" if ram > memory.ram else ""


def make_plan(
    config: Config,
    dtype: torch.dtype,
    demand: Demand,
    weights: Weights,
    memory: Memory,
    packed: bool = False,
    held: int | None = None,
) -> Plan:
    """Raises MemoryError, with figures and advice, if the job cannot fit.

    Weights that fit whole go on the device first, where they stay between runs. Otherwise the store does, which
    costs the same transfers and less RAM. `held` is how much of them the host has already put there.
    """
    for first in (weights.size, 0) if held is None else (held,):
        plan = _arrange(config, dtype, demand, weights, memory, packed, first)
        if not (short := _shortfall(plan, memory)):
            latent = config.layers * Region(demand.latent_tokens, packed).empty(config, dtype, "meta").nbytes
            needed = _ram_needed(plan, memory)
            copy = min(weights.size, memory.ram - needed) if memory.host_pinning == "copy" else 0
            in_ram = int((memory.ram - needed - copy) * ARCHIVE_FRACTION) // latent * latent
            placement = dataclasses.replace(plan.placement, archive_ram=in_ram)
            return dataclasses.replace(
                plan, placement=placement, archive=demand.archived * latent, ram_needed=needed, pinned_copy=copy
            )
    advice = ["lower megapixels in Set Up Shot"]
    if not packed and not _shortfall(_arrange(config, dtype, demand, weights, memory, True, 0), memory):
        advice.insert(0, "set the Sampler's frame_memory (kv_cache) to 8-bit, which fits")
    if weights.in_ram and "RAM" in short:
        advice.append("run Convert Model once, so that the weights are read from disk as needed")
    if _locked(plan, memory) and "RAM" in short:
        advice.append("start ComfyUI with --disable-pinned-memory, so that the weights are read from disk as needed")
    if demand.retrieved:
        advice.append("lower max_moments in History Bank")
    if demand.blocks + demand.routed > 1:
        advice.append("use less evidence or no correspondences")
    raise MemoryError(f"This shot needs {short}. To fit it: {'; '.join(advice)}; or use a smaller model.\n{plan}")


def fits(config: Config, dtype: torch.dtype, size: int, memory: Memory) -> bool:
    """Whether the usual job fits with all of `size` bytes of weights in RAM."""
    weights = Weights(size, "", mapped=False, is_read=False)
    return _ram_needed(_arrange(config, dtype, Demand(), weights, memory, False, 0), memory) <= memory.ram
