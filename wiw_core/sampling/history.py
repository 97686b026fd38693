"""Generated latents that are read again (paper 3.4), from this run or from other takes (paper 4.4)."""

import functools
import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ..evidence.blocks import DEFAULT_STEPS, OWN, Latent
from ..grid import CHUNK
from ..memory.window import Window
from ..scene.fingerprint import Fingerprint
from .take import Take

DEFAULT_LATENTS = CHUNK  # K: one more block the size of the warp's


@dataclass(frozen=True, eq=False)
class History:
    reads: Sequence[Sequence[Latent]]  # for each chunk
    takes: Sequence[Take] = ()  # the runs that `reads` counts from 0
    strength: float = 1.0  # multiplies the EWA strength
    steps: frozenset[int] = DEFAULT_STEPS  # at which the block is attached
    made_for: Fingerprint | None = None  # of its shot

    def require_fit(self, window: Window, chunks: int) -> None:
        if len(self.reads) != chunks:
            raise ValueError(f"The history was planned for {len(self.reads)} chunks, and the shot has {chunks}.")
        for chunk, latents in enumerate(self.reads):
            for run, number in latents:
                if not 0 <= number < (chunk * window.chunk if run == OWN else len(self.takes[run].camera)):
                    raise ValueError(f"Chunk {chunk} cannot read latent {number}, which has not been made.")

    @functools.cached_property
    def last_reads(self) -> dict[Latent, int]:
        """The chunk after which each latent is no longer needed."""
        return {latent: chunk for chunk, latents in enumerate(self.reads) for latent in latents}

    def most_held(self, window: Window) -> int:
        """The most latents archived at once. Other takes' are there from the start."""
        change = Counter[int]()
        for (run, number), last in self.last_reads.items():
            change[number // window.chunk + 1 if run == OWN else 0] += 1
            change[last + 1] -= 1
        return max(itertools.accumulate(change[chunk] for chunk in sorted(change)), default=0)
