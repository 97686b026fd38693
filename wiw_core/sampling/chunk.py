"""The passes of one chunk: its evidence passes, its four steps and its commit."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..backbone.conditioning import camera_rays
from ..camera.steps import CameraSteps
from ..evidence.blocks import OWN, Evidence, Latent
from ..memory.archive import Archive
from ..memory.regions import CAMERA, HISTORY, RECALLED, SOURCE, evidence_region
from ..memory.store import Layer
from .attention import KeyBlock, Keys, Routes, Selection, attend, select
from .job import FIRST_ROUTED_CHUNK, Job
from .sweep import CameraTerms, Pass, Sweeper, Text


class Attached(NamedTuple):
    evidence: Evidence
    region: str
    selection: Selection


class Linked(NamedTuple):
    latents: Tensor
    queries: Tensor
    tokens: Tensor
    log_weight: Tensor


class Run(NamedTuple):
    """What all the chunks of one job share."""

    sweeper: Sweeper
    archive: Archive
    job: Job
    condition: Tensor
    sage: bool
    name: int = OWN  # in the archive
    first_reader: int = 0  # the first chunk that will be generated, and so read the archive


def _keep_tokens(region: str, tokens: Tensor, layer: Layer, own: Keys) -> None:
    layer.write(region, 0, own.k[tokens], own.v[tokens])


class Chunk:
    def __init__(self, run: Run, number: int, previous: "Chunk | None") -> None:
        sweeper, job, condition = run.sweeper, run.job, run.condition
        model, device = sweeper.model, sweeper.device
        self.run, self.sweeper, self.job, self.sage, self.number = run, sweeper, job, run.sage, number
        self.span = job.span(number)
        self.condition = condition[:, self.span].to(device)
        self.times = torch.arange(self.span.start, self.span.stop)
        self.history_rows = job.window.held(self.span.start) * job.tokens_per_latent

        self.prompt = job.prompts[number]
        same_prompt = previous is not None and previous.prompt is self.prompt
        self.text: Text = previous.text if previous and same_prompt else Text(model, self.prompt, device)

        self.steps = job.camera[self.span]
        same_camera = previous is not None and previous.steps.matches(self.steps)
        self.new_camera: CameraTerms = previous.camera if previous and same_camera else self._camera_terms(self.steps)
        self.camera: CameraTerms = dataclasses.replace(self.new_camera, tokens=None)

        self.attached = [
            Attached(evidence, evidence_region(n), select(support, device, model.compute_dtype))
            for n, evidence in enumerate(job.evidence)
            if (support := evidence.usable_support(self.span).flatten()).any()
        ]
        self.linked = self._links() if number >= FIRST_ROUTED_CHUNK else None
        self.recalled = job.history.reads[number] if job.history else ()

    def _camera_terms(self, steps: CameraSteps, stored: bool = True) -> CameraTerms:
        distinct, order = steps.distinct()
        device = self.sweeper.device
        rays = camera_rays(distinct.steps.float().to(device), distinct.intrinsics.float().to(device), steps.size)
        return CameraTerms(order, self.sweeper.model.embed_camera(rays), stored)

    def _links(self) -> Linked | None:
        guidance = self.job.guidance
        links = guidance.correspondences
        if links is None or guidance.cgar <= 0 or not any(each.evidence.enables_routing for each in self.attached):
            return None
        queries, tokens, weights = links.within(self.span)
        if not len(queries):
            return None
        on_device = (tensor.to(self.sweeper.device) for tensor in (queries, tokens, (guidance.cgar * weights).log()))
        return Linked(links.latents, *on_device)

    def _input(self, latents: Tensor) -> Tensor:
        return torch.cat((latents.to(self.condition), self.condition))

    def _native(self, layer: Layer, own: Keys) -> list[Keys]:
        return [Keys(*layer.read(HISTORY, self.history_rows).unbind(1)), own] if self.history_rows else [own]

    def _active(self, step: int) -> list[Attached]:
        return [each for each in self.attached if step in each.evidence.steps]

    def _recalled_rows(self, step: int) -> int:
        attached = self.job.history is not None and step in self.job.history.steps
        return attached * len(self.recalled) * self.job.tokens_per_latent

    def _history_block(self, layer: Layer, step: int) -> list[KeyBlock]:
        """Retrieved latents keep the time positions that they were made with."""
        for slot, latent in enumerate(() if step else self.recalled):
            layer.restore(RECALLED, slot * self.job.tokens_per_latent, self.run.archive.get(latent, layer.index))
        if not self.job.history or not (rows := self._recalled_rows(step)):
            return []
        keys = Keys(*layer.read(RECALLED, rows).unbind(1))
        return [KeyBlock([keys], self.job.guidance.strength(self.job.history, step))]

    def evidence_passes(self) -> list[Pass]:
        """A clean pass for each block, which attends to itself alone and keeps the keys that will be read."""

        def clean(latents: Tensor, times: Tensor, camera: CameraTerms, region: str, tokens: Tensor) -> Pass:
            return Pass(
                self._input(latents[:, self.span]),
                0,
                times,
                self.text,
                camera,
                lambda _, q, own: attend(q, [own], sage=self.sage),
                functools.partial(_keep_tokens, region, tokens),
            )

        passes = []
        for evidence, region, selection in self.attached:
            steps = evidence.camera[self.span]
            camera = self.new_camera if steps.matches(self.steps) else self._camera_terms(steps, stored=False)
            times = self.times if evidence.times is None else evidence.times[self.span]
            passes.append(clean(evidence.latents, times, camera, region, selection.tokens))
        if self.linked:
            passes.append(clean(self.linked.latents, self.times, self.new_camera, SOURCE, self.linked.tokens))
        return passes

    def step_pass(self, x: Tensor, step: int, timestep: int) -> Pass:
        def with_evidence(layer: Layer, q: Tensor, own: Keys) -> Tensor:
            blocks = [
                KeyBlock(
                    selection.split(*layer.read(region, len(selection.tokens)).unbind(1)),
                    self.job.guidance.strength(evidence, step),
                )
                for evidence, region, selection in self._active(step)
            ]
            blocks += self._history_block(layer, step)
            routes = None
            if self.linked:
                k, v = layer.read(SOURCE, len(self.linked.queries)).unbind(1)
                routes = Routes(self.linked.queries, Keys(k, v, self.linked.log_weight))
            return attend(q, self._native(layer, own), blocks, routes, self.sage)

        camera = self.camera if step else self.new_camera
        return Pass(self._input(x), timestep, self.times, self.text, camera, with_evidence)

    def commit_pass(self, clean: Tensor, replayed: bool = False) -> Pass:
        """The pass that puts the finished chunk into the history, and into the archive what will be retrieved.

        It reads no evidence, which is why replaying it gives the same keys and values again.
        """
        tokens, run = self.job.tokens_per_latent, self.run

        def keep(layer: Layer, own: Keys) -> None:
            keys, values = own.k.split(tokens), own.v.split(tokens)
            for latent, slot in self.job.window.slots(self.span.start):
                if (slot + 1) * tokens <= len(layer.tensors[HISTORY]):  # a take's last chunk has no later one to serve
                    layer.write(HISTORY, slot * tokens, keys[latent], values[latent])
            for number, k, v in zip(self.times.tolist(), keys, values):
                if run.archive.wants(name := Latent(run.name, number), run.first_reader):
                    run.archive.put(name, layer.index, layer.stored_form(HISTORY, k, v))

        def natively(layer: Layer, q: Tensor, own: Keys) -> Tensor:
            return attend(q, self._native(layer, own), sage=self.sage)

        camera = self.new_camera if replayed else self.camera
        return Pass(self._input(clean), 0, self.times, self.text, camera, natively, keep)

    def reads(self, step: int | None = None) -> dict[str, int]:
        """The stored rows that a step after the first reads, or with no step, the commit."""
        rows = {HISTORY: self.history_rows, CAMERA: (max(self.camera.order) + 1) * self.job.tokens_per_latent}
        if step is not None:
            rows |= {each.region: len(each.selection.tokens) for each in self._active(step)}
            if self.linked:
                rows[SOURCE] = len(self.linked.queries)
            if recalled := self._recalled_rows(step):
                rows[RECALLED] = recalled
        return rows


def opening_sweep(chunk: Chunk, finished: tuple[Chunk, Tensor] | None) -> tuple[Sequence[Pass], dict[str, int]]:
    """What shares a sweep with a chunk's first step: the last chunk's commit, and this one's evidence passes."""
    if finished is None:
        return chunk.evidence_passes(), chunk.reads() if chunk.number else {}
    previous, clean = finished
    return [previous.commit_pass(clean), *chunk.evidence_passes()], previous.reads()
