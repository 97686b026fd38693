"""Everything that fixes a run's result."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from ..camera.steps import CameraSteps
from ..checks import require_shape
from ..evidence.blocks import Correspondences, Evidence
from ..grid import STEPS, TOKEN_PIXELS, latent_shape
from ..memory.window import Window
from .history import History
from .schedule import Noise

DEFAULT_SHIFT = 4.0
FIRST_ROUTED_CHUNK = 2


@dataclass(frozen=True)
class Guidance:
    """EWA and CGAR. The defaults are the authors'; `PLAIN` has neither, and all evidence joins one softmax."""

    ewa: float = 0.5
    ewa_steps: frozenset[int] = frozenset({0, 1, 2})
    correspondences: Correspondences | None = None
    cgar: float = 2.0  # β of a link with full confidence

    def strength(self, evidence: Evidence | History, step: int) -> float:
        """g of eq. 5. The last step is never guided."""
        return self.ewa * evidence.strength if step in self.ewa_steps and step != STEPS - 1 else 0.0


PLAIN = Guidance(ewa=0.0)


@dataclass(frozen=True, eq=False)
class Job:
    """All but the image condition, so that a job can be checked and planned before that is encoded."""

    camera: CameraSteps
    prompts: Sequence[Tensor]  # [tokens, text width] for each chunk
    noise: Noise
    evidence: Sequence[Evidence] = ()
    guidance: Guidance = PLAIN
    shift: float = DEFAULT_SHIFT
    window: Window = Window()  # noqa: RUF009 (frozen)
    history: History | None = None
    kept: Sequence[Tensor] = ()  # finished chunks [16, 4, h, w] that the run begins with

    def __post_init__(self) -> None:
        if len(self.prompts) * self.window.chunk != len(self.camera):
            raise ValueError(f"{len(self.camera)} latents need a prompt for each chunk, not {len(self.prompts)}.")
        for each in (*self.evidence, self.guidance.correspondences):
            if each is not None:
                require_shape(f"{type(each).__name__} latents", each.latents.shape, self.latent_shape)
        for chunk in self.kept:
            require_shape("A kept chunk", chunk.shape, latent_shape(self.window.chunk, self.camera.size))
        if self.history:
            self.history.require_fit(self.window, len(self.prompts))

    @property
    def latent_shape(self) -> tuple[int, int, int, int]:
        return latent_shape(len(self.camera), self.camera.size)

    @property
    def tokens_per_latent(self) -> int:
        return self.camera.size[0] * self.camera.size[1] // TOKEN_PIXELS**2

    def span(self, chunk: int) -> slice:
        return slice(chunk * self.window.chunk, (chunk + 1) * self.window.chunk)
