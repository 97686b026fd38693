"""A transformer, and whoever keeps its weights on the device: ComfyUI, or a script."""

import contextlib
import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import torch

from ..backbone.identity import Identity, identity_of, weight_samples
from ..backbone.transformer import Transformer
from ..progress import Progress
from .plan import Memory, Plan, Weights


class ManagedModel(ABC):
    transformer: Transformer
    device: torch.device  # on which it computes
    weights: Weights
    identity: Identity  # the same for one model in any precision
    state: Any  # all that decides its results, precision included

    @abstractmethod
    def free_memory(self) -> Memory:
        """What a job may count on, including what the weights already take on the device."""

    @abstractmethod
    def loaded(self, plan: Plan, progress: Progress) -> AbstractContextManager[int]:
        """Make room for `plan` and load the weights. Gives how many bytes of them are fixed on the device."""


class PlainModel(ManagedModel):
    """A transformer that computes on the device where its weights already are."""

    def __init__(self, transformer: Transformer) -> None:
        self.transformer, self.device = transformer, next(transformer.parameters()).device
        dtype = str(transformer.compute_dtype).removeprefix("torch.")
        self.weights = Weights(sum(each.nbytes for each in transformer.parameters()), dtype)
        self.identity, self.state = identity_of(transformer), (dtype, weight_samples(transformer))

    def free_memory(self) -> Memory:
        import psutil  # here, so that the sampler imports with torch alone

        memory = Memory(None, psutil.virtual_memory().available)
        if self.device.type != "cuda":
            return memory
        unused = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return dataclasses.replace(memory, device=torch.cuda.mem_get_info(self.device)[0] + unused + self.weights.size)

    @contextlib.contextmanager
    def loaded(self, plan: Plan, progress: Progress) -> Iterator[int]:
        yield self.weights.size
