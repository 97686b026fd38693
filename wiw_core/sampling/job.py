"""Everything that fixes a run's result, and the result."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from ..camera.steps import CameraSteps
from ..checks import require_shape
from ..evidence.evidence import Evidence
from ..evidence.links import Correspondences
from ..grid import LATENT_CHANNELS, LATENT_PIXELS, STEPS, TOKEN_PIXELS
from .schedule import Noise
from .window import Window

DEFAULT_SHIFT = 4.0
FIRST_ROUTED_CHUNK = 2


@dataclass(frozen=True)
class Guidance:
    """EWA and CGAR. The defaults are the authors'; `PLAIN` has neither, and all evidence joins one softmax."""

    ewa: float = 0.5
    ewa_steps: frozenset[int] = frozenset({0, 1, 2})
    correspondences: Correspondences | None = None
    cgar: float = 2.0  # β of a link with full confidence

    def strength(self, evidence: Evidence, step: int) -> float:
        """g of eq. 5. The last step is never guided."""
        return self.ewa * evidence.strength if step in self.ewa_steps and step != STEPS - 1 else 0.0


PLAIN = Guidance(ewa=0.0)


@dataclass(frozen=True, eq=False)
class Job:
    condition: Tensor  # y [20, latents, h, w]
    camera: CameraSteps
    prompts: Sequence[Tensor]  # [tokens, text width] for each chunk
    noise: Noise
    evidence: Sequence[Evidence] = ()
    guidance: Guidance = PLAIN
    shift: float = DEFAULT_SHIFT
    window: Window = Window()  # noqa: RUF009 (frozen)

    def __post_init__(self) -> None:
        width, height = self.camera.size
        shape = (len(self.camera), height // LATENT_PIXELS, width // LATENT_PIXELS)
        require_shape("The image condition", self.condition.shape, (LATENT_CHANNELS + 4, *shape))
        if len(self.prompts) * self.window.chunk != len(self.camera):
            raise ValueError(f"{len(self.camera)} latents need a prompt for each chunk, not {len(self.prompts)}.")
        for each in (*self.evidence, self.guidance.correspondences):
            if each is not None:
                require_shape(f"{type(each).__name__} latents", each.latents.shape, (LATENT_CHANNELS, *shape))

    @property
    def tokens_per_latent(self) -> int:
        return self.camera.size[0] * self.camera.size[1] // TOKEN_PIXELS**2

    def span(self, chunk: int) -> slice:
        return slice(chunk * self.window.chunk, (chunk + 1) * self.window.chunk)


@dataclass(frozen=True, eq=False)
class Take:
    """A run's latents and all that conditioned them."""

    latents: Tensor  # [16, latents, h, w], fp32, normalised
    image: Tensor  # [H, W, 3] in 0..1
    prompts: Sequence[Tensor]
    camera: CameraSteps

    def __post_init__(self) -> None:
        width, height = self.camera.size
        shape = (LATENT_CHANNELS, len(self.camera), height // LATENT_PIXELS, width // LATENT_PIXELS)
        require_shape("A take's latents", self.latents.shape, shape)
        require_shape("A take's first image", self.image.shape, (height, width, 3))
