"""The three kinds of forward pass: what each attends to, and which of its keys and values it keeps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from ..backbone.passes import Pass
from ..evidence.blocks import Latent
from ..memory.archive import Archive
from ..memory.regions import RETRIEVED_KV, SOURCE_KV, WINDOW_KV
from ..memory.store import Layer
from .attention import KeyBlock, Keys, Routes, Selection, attend


def _stored(cache: Layer, region: str, rows: int) -> tuple[Tensor, Tensor]:
    k, v = cache.read(region, rows).unbind(1)
    return k, v


def _native(cache: Layer, window_rows: int, k: Tensor, v: Tensor) -> list[Keys]:
    """What the model attends to without evidence, the paper's native block: the window and the chunk itself."""
    return [Keys(*_stored(cache, WINDOW_KV, window_rows)), Keys(k, v)] if window_rows else [Keys(k, v)]


@dataclass(frozen=True, eq=False)
class EvidencePass(Pass[Layer]):
    """Turns a block's clean latents into keys and values (paper eq. 1). It attends to itself alone."""

    sage: bool
    region: str
    tokens: Tensor  # those that will be read

    def attend(self, cache: Layer, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return attend(q, [Keys(k, v)], sage=self.sage)

    def keep(self, cache: Layer, k: Tensor, v: Tensor) -> None:
        cache.write(self.region, 0, k[self.tokens], v[self.tokens])


@dataclass(frozen=True, eq=False)
class CommitPass(Pass[Layer]):
    """Puts a finished chunk into the window and the archive.

    It reads no evidence, which is why committing the same latents again gives the same keys and values.
    """

    sage: bool
    window_rows: int
    slots: Sequence[tuple[int, int]]  # a latent within the chunk, and its slot in the window
    archive: Archive
    to_archive: Sequence[tuple[int, Latent]]  # a latent within the chunk, and its name in the archive

    def attend(self, cache: Layer, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return attend(q, _native(cache, self.window_rows, k, v), sage=self.sage)

    def keep(self, cache: Layer, k: Tensor, v: Tensor) -> None:
        keys, values = (each.unflatten(0, (self.x.shape[1], -1)) for each in (k, v))
        for latent, slot in self.slots:
            if (slot + 1) * keys.shape[1] <= cache.capacity(WINDOW_KV):  # a short run allocates only what it reads
                cache.write(WINDOW_KV, slot * keys.shape[1], keys[latent], values[latent])
        for latent, name in self.to_archive:
            self.archive.put(name, cache.index, cache.stored_form(WINDOW_KV, keys[latent], values[latent]))


class StoredBlock(NamedTuple):
    """An evidence block whose keys and values are in the store."""

    region: str
    selection: Selection
    ewa: float  # g of eq. 5


class Links(NamedTuple):
    """A chunk's correspondences, one entry for each linked token."""

    queries: Tensor
    source_tokens: Tensor
    log_weight: Tensor  # log β of eq. 4


@dataclass(frozen=True, eq=False)
class DenoisePass(Pass[Layer]):
    """One denoising step, which attends to the native block and to all the evidence (paper 3.5)."""

    sage: bool
    window_rows: int
    blocks: Sequence[StoredBlock]
    links: Links | None
    archive: Archive
    retrieved: Sequence[Latent]
    is_first: bool  # the evidence reaches the store during a chunk's first step, and stays for the others

    @property
    def stored_rows(self) -> dict[str, int]:
        """How many rows of each region it reads that earlier sweeps wrote, besides the window."""
        rows = {block.region: len(block.selection.tokens) for block in self.blocks}
        return {} if self.is_first else rows | ({SOURCE_KV: len(self.links.queries)} if self.links else {})

    def attend(self, cache: Layer, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        for slot, latent in enumerate(self.retrieved if self.is_first else ()):
            rows = self.archive.get(latent, cache.index)
            cache.restore(RETRIEVED_KV, slot * len(rows), rows)
        blocks = [
            KeyBlock(selection.split(*_stored(cache, region, len(selection.tokens))), ewa)
            for region, selection, ewa in self.blocks
        ]
        routes = None
        if links := self.links:
            routes = Routes(links.queries, Keys(*_stored(cache, SOURCE_KV, len(links.queries)), links.log_weight))
        return attend(q, _native(cache, self.window_rows, k, v), blocks, routes, self.sage)
