"""A chunk on the device, and the forward passes that it needs."""

import dataclasses
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from ..backbone.conditioning import camera_rays
from ..backbone.passes import CameraTokens, Text, Time
from ..backbone.rope import rope_table
from ..backbone.transformer import Transformer
from ..camera.steps import CameraSteps
from ..evidence.blocks import NO_LINK, Evidence
from ..memory.archive import Archive
from ..memory.regions import RETRIEVED_KV, SOURCE_KV, evidence_region
from ..memory.window import Window
from .attention import Selection, select
from .chunk import Chunk
from .job import FIRST_ROUTED_CHUNK, Guidance
from .passes import CommitPass, DenoisePass, EvidencePass, Links, StoredBlock


@dataclass(frozen=True, eq=False)
class Shared:
    """What all the chunks of a session have in common."""

    model: Transformer
    device: torch.device
    window: Window
    archive: Archive
    guidance: Guidance
    sage: bool
    times: dict[int, Time] = field(default_factory=dict)  # each timestep, embedded once


class Attached(NamedTuple):
    """A block of evidence that has something to show in this chunk."""

    evidence: Evidence
    region: str
    selection: Selection


class PreparedChunk:
    def __init__(self, shared: Shared, chunk: Chunk, start: int, previous: "PreparedChunk | None") -> None:
        """`start` is its first latent. A prompt or camera that `previous` had too is not embedded again."""
        self.shared, self.chunk, self.start = shared, chunk, start
        self.window_rows = shared.window.held(start) * chunk.tokens_per_latent
        self.condition = chunk.condition.to(shared.device)
        self.rope = self._rope(torch.arange(start, start + len(chunk.camera)))
        self.text: Text
        if previous and previous.chunk.prompt is chunk.prompt:
            self.text = previous.text
        else:
            self.text = shared.model.embed_text(chunk.prompt, shared.device)
        self.camera: CameraTokens
        if previous and previous.chunk.camera.matches(chunk.camera):
            self.camera = previous.camera
        else:
            self.camera = self._camera(chunk.camera)
        self.attached = [
            Attached(evidence, evidence_region(number), self._select(support))
            for number, evidence in enumerate(chunk.evidence)
            if (support := evidence.usable_support.flatten()).any()
        ]
        self.retrieved_tokens = self._select(torch.ones(len(chunk.retrieved.latents) * chunk.tokens_per_latent))
        self.links = self._links()

    def use_cached_camera(self) -> None:
        """After the chunk's first sweep, the store holds every layer's camera scale and shift."""
        self.camera = dataclasses.replace(self.camera, tokens=None)

    def evidence_passes(self) -> list[EvidencePass]:
        passes = []
        for evidence, region, selection in self.attached:
            each = EvidencePass(*self._inputs(evidence.latents), region, selection.tokens)
            if not evidence.camera.matches(self.chunk.camera):
                each = dataclasses.replace(each, camera=self._camera(evidence.camera, cached=False))
            if evidence.times is not None:
                each = dataclasses.replace(each, rope=self._rope(evidence.times))
            passes.append(each)
        if self.links and (source := self.chunk.correspondences):
            passes.append(EvidencePass(*self._inputs(source.latents), SOURCE_KV, self.links.source_tokens))
        return passes

    def denoise_pass(self, x: Tensor, step: int, timestep: int) -> DenoisePass:
        ewa, retrieved = self.shared.guidance.ewa_at(step), self.chunk.retrieved
        blocks = [
            StoredBlock(region, selection, ewa * evidence.strength)
            for evidence, region, selection in self.attached
            if step in evidence.steps
        ]
        if retrieved.latents and step in retrieved.steps:
            blocks.append(StoredBlock(RETRIEVED_KV, self.retrieved_tokens, ewa * retrieved.strength))
        inputs, archive = self._inputs(x, timestep), self.shared.archive
        return DenoisePass(*inputs, self.window_rows, blocks, self.links, archive, retrieved.latents, step == 0)

    def commit_pass(self, latents: Tensor) -> CommitPass:
        slots = self.shared.window.slots(self.start)
        to_archive = [(latent.number - self.start, latent) for latent in self.chunk.to_archive]
        return CommitPass(*self._inputs(latents), self.window_rows, slots, self.shared.archive, to_archive)

    def _inputs(self, latents: Tensor, timestep: int = 0) -> tuple[Tensor, Time, Tensor, Text, CameraTokens, bool]:
        """The fields that every kind of pass begins with. Clean latents have timestep 0."""
        shared = self.shared
        if timestep not in shared.times:
            shared.times[timestep] = shared.model.embed_time(timestep, shared.device)
        x = torch.cat((latents.to(self.condition), self.condition))
        return x, shared.times[timestep], self.rope, self.text, self.camera, shared.sage

    def _rope(self, positions: Tensor) -> Tensor:
        rows, columns = (size // 2 for size in self.chunk.latent_shape[2:])
        return rope_table(positions, rows, columns, self.shared.model.config.head_size).to(self.shared.device)

    def _camera(self, steps: CameraSteps, cached: bool = True) -> CameraTokens:
        distinct, order = steps.distinct()
        poses, intrinsics = (each.float().to(self.shared.device) for each in (distinct.steps, distinct.intrinsics))
        return CameraTokens(order, self.shared.model.embed_camera(camera_rays(poses, intrinsics, steps.size)), cached)

    def _select(self, support: Tensor) -> Selection:
        return select(support, self.shared.device, self.shared.model.compute_dtype)

    def _links(self) -> Links | None:
        found, weight = self.chunk.correspondences, self.shared.guidance.cgar
        has_warp = any(each.evidence.enables_routing for each in self.attached)
        if found is None or weight <= 0 or not has_warp or self.start < FIRST_ROUTED_CHUNK * self.shared.window.chunk:
            return None
        tokens, weights = found.links.flatten(), weight * found.weights.flatten()
        if not len(queries := (tokens != NO_LINK).nonzero()[:, 0]):
            return None
        return Links(*(each.to(self.shared.device) for each in (queries, tokens[queries], weights[queries].log())))
