"""What a session keeps in each layer of the store."""

import sys
from dataclasses import dataclass

from ..backbone.passes import CAMERA_TERMS
from ..grid import CHUNK, TOKEN_PIXELS, WORKING_PIXELS, Size
from .store import Region
from .window import Window

WINDOW_KV = "window"  # the sink and the most recent latents
RETRIEVED_KV = "retrieved"  # what the chunk reads from the archive
SOURCE_KV = "source"  # the source tokens that correspondences lead to
KEY_ALIGNMENT = 16  # an attention call with a bias needs a multiple of this many keys
KEY_COUNTS = 24  # a block's key counts take about this many values, since cuDNN builds a kernel for each new count


@dataclass(frozen=True)
class Demand:
    """The features of a run that decide its memory. The defaults are a long clip at the authors' settings."""

    tokens: int = CHUNK * WORKING_PIXELS // TOKEN_PIXELS**2  # in a chunk
    window_tokens: int = (Window.size - CHUNK) * WORKING_PIXELS // TOKEN_PIXELS**2  # that a chunk sees before it
    blocks: int = 1  # of evidence
    routed: bool = False  # whether there are correspondences
    prompts: int = 2  # held at once
    retrieved: int = 0  # the most latents that a chunk retrieves
    archived: int = 0  # the most latents that wait to be retrieved
    latent_tokens: int = WORKING_PIXELS // TOKEN_PIXELS**2

    @classmethod
    def of_size(cls, size: Size, window: Window = Window(), latents: int = sys.maxsize) -> "Demand":  # noqa: B008 (frozen)
        """For a run at that working size. One of only a few `latents` never fills its window."""
        tokens, last_start = size[0] * size[1] // TOKEN_PIXELS**2, (latents - 1) // window.chunk * window.chunk
        return cls(window.chunk * tokens, window.held(last_start) * tokens, latent_tokens=tokens)


def evidence_region(number: int) -> str:
    return f"evidence {number}"


def key_granule(tokens: int) -> int:
    """The keys kept from an evidence block of this many tokens are padded to a multiple of this."""
    return KEY_ALIGNMENT * (tokens // (KEY_COUNTS * KEY_ALIGNMENT) + 1)


def regions(demand: Demand, packed: bool) -> dict[str, Region]:
    granule = key_granule(demand.tokens)
    found = {WINDOW_KV: Region(demand.window_tokens, packed), CAMERA_TERMS: Region(demand.tokens)}
    for number in range(demand.blocks):
        found[evidence_region(number)] = Region(-(-demand.tokens // granule) * granule, packed)
    if demand.retrieved:
        found[RETRIEVED_KV] = Region(demand.retrieved * demand.latent_tokens, packed)
    if demand.routed:
        found[SOURCE_KV] = Region(demand.tokens, packed)
    return found
