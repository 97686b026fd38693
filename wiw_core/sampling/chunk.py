"""What a session is told about one chunk."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from ..camera.steps import CameraSteps
from ..checks import require_shape
from ..evidence.blocks import DEFAULT_STEPS, Correspondences, Evidence, Latent
from ..grid import CONDITION_CHANNELS, TOKEN_PIXELS, latent_shape
from ..memory.regions import Demand


@dataclass(frozen=True)
class Retrieved:
    """Archived latents that a chunk reads as one more block of evidence (paper 3.4)."""

    latents: Sequence[Latent] = ()
    strength: float = 1.0  # multiplies the EWA strength
    steps: frozenset[int] = DEFAULT_STEPS  # at which the block is attached


@dataclass(frozen=True, eq=False)
class Chunk:
    """Every field covers this chunk's latents only."""

    camera: CameraSteps
    prompt: Tensor  # [tokens, text width]
    condition: Tensor  # y [20, latents, h, w], from `image_condition`
    evidence: Sequence[Evidence] = ()
    correspondences: Correspondences | None = None
    retrieved: Retrieved = Retrieved()
    to_archive: Sequence[Latent] = ()  # those of its own latents that a later chunk may retrieve

    def __post_init__(self) -> None:
        require_shape("The image condition", self.condition.shape, (CONDITION_CHANNELS, *self.latent_shape[1:]))
        for each in (*self.evidence, self.correspondences):
            if each is not None:
                require_shape(f"{type(each).__name__} latents", each.latents.shape, self.latent_shape)

    @property
    def latent_shape(self) -> tuple[int, int, int, int]:
        return latent_shape(len(self.camera), self.camera.size)

    @property
    def tokens_per_latent(self) -> int:
        return self.camera.size[0] * self.camera.size[1] // TOKEN_PIXELS**2

    def require_within(self, demand: Demand, window_latents: int) -> None:
        """Raise unless a session made for `demand` has room for this chunk, with that many latents in its window."""
        tokens = self.tokens_per_latent
        if (len(self.camera) * tokens, tokens) != (demand.tokens, demand.latent_tokens):
            raise ValueError(
                f"The chunk has {len(self.camera)} latents of {tokens} tokens, and the session was made for "
                f"{demand.tokens // demand.latent_tokens} of {demand.latent_tokens}."
            )
        for what, needed, room in (
            ("blocks of evidence", len(self.evidence), demand.blocks),
            ("retrieved latents", len(self.retrieved.latents), demand.retrieved),
            ("sets of correspondences", self.correspondences is not None, demand.routed),
            ("latents in its window", window_latents, demand.window_tokens // tokens),
        ):
            if needed > room:
                raise ValueError(f"The chunk has {needed:d} {what}, and the session was made for {room:d}.")
