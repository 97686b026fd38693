"""What the sampler reads: evidence (paper eq. 1) and correspondences (eq. 4)."""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ..camera.steps import CameraSteps
from ..checks import require_shape
from ..grid import LATENT_CHANNELS, STEPS, TOKEN_PIXELS, latent_shape
from ..scene.fingerprint import Fingerprint

NO_LINK = -1
OWN = -1  # the run being made; other takes count from 0
DEFAULT_STEPS = frozenset({0, 1, 2})
MIN_WARP_TOKENS = 16


class Latent(NamedTuple):
    """A generated latent that is read again."""

    run: int
    number: int


@dataclass(frozen=True, eq=False)
class Evidence:
    latents: Tensor  # [16, G, h, w], normalised
    support: Tensor  # ω [G, h / 2, w / 2], on the CPU
    camera: CameraSteps  # from which it was seen
    times: Tensor | None = None  # [G] RoPE positions; by default each latent's own
    steps: frozenset[int] = DEFAULT_STEPS  # at which it is attached
    strength: float = 1.0  # multiplies the EWA strength. At 0 the model still reads the block, without that push
    min_tokens: int = MIN_WARP_TOKENS  # a latent with fewer supported tokens gives no evidence
    enables_routing: bool = True  # CGAR acts only in chunks where such a block is present
    made_for: Fingerprint | None = None  # of its shot

    def __post_init__(self) -> None:
        count, (width, height) = len(self.camera), self.camera.size
        require_shape("Evidence latents", self.latents.shape, latent_shape(count, self.camera.size))
        require_shape("Evidence support", self.support.shape, (count, height // TOKEN_PIXELS, width // TOKEN_PIXELS))
        if self.times is not None:
            require_shape("Evidence times", self.times.shape, (count,))
        if not self.steps <= set(range(STEPS)):
            raise ValueError(f"Evidence can be active at steps 0 to {STEPS - 1}, not at {sorted(self.steps)}.")

    def __getitem__(self, latents: slice) -> "Evidence":
        """The part for those latents, such as one chunk's."""
        times = None if self.times is None else self.times[latents]
        return dataclasses.replace(
            self,
            latents=self.latents[:, latents],
            support=self.support[latents],
            camera=self.camera[latents],
            times=times,
        )

    @property
    def usable_support(self) -> Tensor:
        return usable(self.support, self.min_tokens) * bool(self.steps)


def usable(support: Tensor, min_tokens: int) -> Tensor:
    """ω [G, rows, columns], with latents that have too few supported tokens cleared."""
    return support * ((support > 0).sum((1, 2), keepdim=True) >= min_tokens)


@dataclass(frozen=True, eq=False)
class Correspondences:
    latents: Tensor  # [16, G, h, w]: the unwarped source
    links: Tensor  # [G, h / 2, w / 2]: a source token in the same chunk, counted over the whole clip, or NO_LINK
    weights: Tensor  # [G, h / 2, w / 2]: each link's confidence, above 0 and up to 1
    made_for: Fingerprint | None = None  # of its shot

    def __post_init__(self) -> None:
        require_shape("Links", self.links.shape, ("G", "rows", "columns"))
        count, rows, columns = self.links.shape
        require_shape("Source latents", self.latents.shape, (LATENT_CHANNELS, count, 2 * rows, 2 * columns))
        require_shape("Link weights", self.weights.shape, self.links.shape)

    def __getitem__(self, latents: slice) -> "Correspondences":
        """The part for those latents, with source tokens counted from its start. Links that leave it are dropped."""
        links = self.links[latents] - latents.start * self.links[0].numel()
        links = links.where((links >= 0) & (links < links.numel()) & (self.weights[latents] > 0), NO_LINK)
        return Correspondences(self.latents[:, latents], links, self.weights[latents], self.made_for)


def over_clip(links: Tensor) -> Tensor:
    """Links [G, rows, columns] that each count tokens within their own latent, counted over the whole clip."""
    return torch.where(links < 0, NO_LINK, links + torch.arange(len(links))[:, None, None] * links[0].numel())
