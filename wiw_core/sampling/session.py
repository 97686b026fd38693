"""Generate a video one chunk at a time."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..backbone.passes import CAMERA_TERMS, Pass
from ..backbone.transformer import Transformer
from ..checks import require_shape
from ..grid import STEPS
from ..memory.archive import Archive
from ..memory.regions import WINDOW_KV, Demand, regions
from ..memory.store import Layer, Placement, Region, Store
from ..memory.window import Window
from ..progress import SILENT, Progress
from .chunk import Chunk
from .job import DEFAULT_SHIFT, PLAIN, Guidance
from .passes import CommitPass, DenoisePass
from .prepared import PreparedChunk, Shared
from .schedule import Noise, schedule


class Session:
    """Owns the window, the archive and the device memory, and knows nothing of later chunks.

    Use it in a `with` block. After an error or a cancel it cannot go on: commit the finished chunks to a new one.
    """

    def __init__(
        self,
        model: Transformer,
        demand: Demand,
        noise: Noise,
        device: torch.device | str = "cpu",
        placement: Placement = Placement(),  # noqa: B008 (frozen)
        *,
        guidance: Guidance = PLAIN,
        shift: float = DEFAULT_SHIFT,
        window: Window = Window(),  # noqa: B008 (frozen)
        sage: bool = False,
        progress: Progress = SILENT,
    ) -> None:
        """`demand` is the most that any chunk will ask for, and `placement` says where that is kept."""
        self.model, self.demand, self.device, self.window = model, demand, torch.device(device), window
        self.noise, self.schedule, self.progress = noise, schedule(shift), progress
        config, dtype = model.config, model.compute_dtype
        self.store = Store(config, regions(demand, placement.packed), dtype, self.device, placement)
        latent_rows = Region(demand.latent_tokens, placement.packed).empty(config, dtype, "meta")
        self.archive = Archive(latent_rows, config.layers, placement.archive_ram, placement.spill_folder)
        self.position = 0  # the next chunk's first latent
        self._is_between_chunks = True  # false from the start of a chunk until it is whole, and once closed
        self._shared = Shared(model, self.device, window, self.archive, guidance, sage)
        self._previous: PreparedChunk | None = None
        self._pending: list[CommitPass] = []  # the last chunk's commit, which waits for the next chunk's first sweep

    @torch.inference_mode()
    def step(self, chunk: Chunk) -> Tensor:
        """Generate the next chunk: latents [16, 4, h, w], fp32 on the CPU."""
        number, prepared = self.position // self.window.chunk, self._prepare(chunk)
        noises = [self.noise(number, index, chunk.latent_shape).to(self.device) for index in range(STEPS)]

        x = noises[0]
        for index, step in enumerate(self.schedule):
            # The evidence becomes keys and values once, in the same sweep as the first step.
            evidence_passes = prepared.evidence_passes() if index == 0 else []
            flow = self._sweep(prepared, [*evidence_passes, prepared.denoise_pass(x, index, step.timestep)])
            clean = step.clean(x, flow)
            if index + 1 < STEPS:
                x = self.schedule[index + 1].noised(clean, noises[index + 1])
                self.progress.preview(clean[:, -1])
                self.progress.advance()

        _require_finite(clean, number)
        self._pending = [prepared.commit_pass(clean)]
        self._move_on()
        return clean if clean.is_meta else clean.to("cpu", copy=True)

    @torch.inference_mode()
    def commit(self, latents: Tensor, chunk: Chunk) -> None:
        """Go past a chunk that is already known. That takes one pass, where generating it takes five or more."""
        require_shape("A committed chunk", latents.shape, chunk.latent_shape)
        prepared = self._prepare(chunk)
        self._sweep(prepared, [prepared.commit_pass(latents)])
        self._move_on()

    @torch.inference_mode()
    def rewind(self) -> None:
        """Begin another video with an empty window. The archive stays, so that it can read this one (paper 4.4)."""
        if self._previous and self._previous.chunk.to_archive and self._pending:
            self._sweep(self._previous, [])
        self.position, self._previous, self._pending = 0, None, []

    def close(self) -> None:
        """Free everything now, even while a traceback still refers to the session."""
        self._previous, self._pending, self._is_between_chunks = None, [], False
        self._shared.times.clear()
        self.store.close()
        self.archive.close()

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _prepare(self, chunk: Chunk) -> PreparedChunk:
        if not self._is_between_chunks:
            raise RuntimeError("This session is closed, or stopped within a chunk. Commit its chunks to a new one.")
        chunk.require_within(self.demand, self.window.held(self.position))
        self._is_between_chunks = False
        self._previous = PreparedChunk(self._shared, chunk, self.position, self._previous)
        return self._previous

    def _move_on(self) -> None:
        self.position, self._is_between_chunks = self.position + self.window.chunk, True

    def _sweep(self, prepared: PreparedChunk, passes: Sequence[Pass[Layer]]) -> Tensor:
        """Take the pending commit and `passes` through all the layers together. Returns the flow of the final one."""
        passes, self._pending = [*self._pending, *passes], []
        # A streamed layer brings from RAM only the rows that earlier sweeps wrote and this one reads.
        cached_cameras = max((each.camera.distinct for each in passes if each.camera.tokens is None), default=0)
        reads = {WINDOW_KV: prepared.window_rows, CAMERA_TERMS: cached_cameras * self.demand.latent_tokens}
        if isinstance(passes[-1], DenoisePass):
            reads |= passes[-1].stored_rows
        flow = self.model(passes, self.store.sweep(reads, self.progress))
        prepared.use_cached_camera()
        return flow


def _require_finite(clean: Tensor, number: int) -> None:
    if not clean.is_meta and not clean.isfinite().all():
        raise FloatingPointError(
            f"The model produced NaN or infinity in chunk {number + 1}. Try, in this order: no LoRA, "
            "exact attention, bf16 weights, a lower push in the Attention Patcher, "
            "and a fresh download of the model and text encoder."
        )
