"""Everything that fixes a run's result."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torch import Tensor

from ..camera.steps import CameraSteps
from ..checks import require_shape
from ..evidence.blocks import OWN, Correspondences, Evidence, Latent
from ..grid import STEPS, TOKEN_PIXELS, latent_shape
from ..memory.regions import Demand
from ..memory.window import Window
from .chunk import Chunk, Retrieved
from .history import History
from .schedule import Noise
from .take import Take

DEFAULT_SHIFT = 4.0
FIRST_ROUTED_CHUNK = 2  # the authors turn CGAR on from the third chunk


@dataclass(frozen=True)
class Guidance:
    """The push towards evidence (EWA, paper eq. 5) and attention along correspondences (CGAR, eq. 4).

    The defaults are the authors'. `PLAIN` has neither, so all evidence only joins the native keys in one softmax.
    """

    ewa: float = 0.5
    ewa_steps: frozenset[int] = frozenset({0, 1, 2})
    correspondences: Correspondences | None = None
    cgar: float = 2.0  # β of a link with full confidence

    def ewa_at(self, step: int) -> float:
        """g of eq. 5, before a block's own strength multiplies it. The last step is never guided."""
        return self.ewa if step in self.ewa_steps and step != STEPS - 1 else 0.0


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

    @property
    def is_finished(self) -> bool:
        return len(self.kept) >= len(self.prompts)

    @property
    def shared_takes(self) -> Sequence[Take]:
        return self.history.takes if self.history else ()

    @property
    def _last_reads(self) -> dict[Latent, int]:
        return self.history.last_reads if self.history else {}

    @property
    def demand(self) -> Demand:
        history, window = self.history, self.window
        # A shared take that is longer than this job fills more of the window while it is committed again.
        latents = max([len(self.camera), *(number + 1 for _, number in self._last_reads)])
        return dataclasses.replace(
            Demand.of_size(self.camera.size, window, latents),
            blocks=len(self.evidence),
            routed=self.guidance.correspondences is not None,
            prompts=min(2, len({id(prompt) for prompt in self.prompts})),
            retrieved=max(map(len, history.reads)) if history else 0,
            archived=history.most_held(window) if history else 0,
        )

    def _to_archive(self, run: int, chunk: int) -> list[Latent]:
        """The latents in that chunk of a run that a chunk still to be generated will retrieve."""
        span = self.span(chunk)
        latents = (Latent(run, number) for number in range(span.start, span.stop))
        return [latent for latent in latents if self._last_reads.get(latent, -1) >= len(self.kept)]

    def last_read_in(self, chunk: int) -> list[Latent]:
        """The archived latents that no chunk after this one retrieves."""
        return [latent for latent, last in self._last_reads.items() if last == chunk]

    def chunk(self, number: int, condition: Tensor) -> Chunk:
        span, history, links = self.span(number), self.history, self.guidance.correspondences
        return Chunk(
            self.camera[span],
            self.prompts[number],
            condition[:, span],
            [evidence[span] for evidence in self.evidence],
            links and links[span],
            Retrieved(history.reads[number], history.strength, history.steps) if history else Retrieved(),
            self._to_archive(OWN, number),
        )

    def shared_chunks(self, run: int, condition: Tensor) -> Iterator[tuple[Tensor, Chunk]]:
        """A shared take's latents and chunks, as far as the last that this job retrieves from."""
        take = self.shared_takes[run]
        wanted = [self._to_archive(run, number) for number in range(len(take.prompts))]
        for number, to_archive in enumerate(wanted):
            if any(wanted[number:]):
                span = self.span(number)
                chunk = Chunk(take.camera[span], take.prompts[number], condition[:, span], to_archive=to_archive)
                yield take.latents[:, span], chunk
