"""The whole jobs that nodes and scripts call."""

import contextlib
import dataclasses
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor

from .backbone.conditioning import image_condition
from .backbone.transformer import Transformer
from .codec import Codec
from .evidence.blocks import Evidence
from .files import cache_folder, require_space
from .grid import CHUNK
from .memory.managed import ManagedModel, PlainModel
from .memory.plan import Plan, make_plan
from .progress import SILENT, Progress
from .sampling.history import History
from .sampling.job import DEFAULT_SHIFT, PLAIN, Guidance, Job
from .sampling.journal import Journal, digest
from .sampling.kernels import best_kernel
from .sampling.rollout import rollout
from .sampling.shot_job import shot_job
from .sampling.take import Kept, Take
from .scene.shot import Shot

# Each shot's or take's encoded first image, by VAE, so that a new seed or prompt does not encode it again.
_conditions = weakref.WeakKeyDictionary[Shot | Take, dict[str, Tensor]]()


@torch.inference_mode()
def generate(
    shot: Shot,
    model: Transformer | ManagedModel,
    codec: Codec,
    texts: Sequence[Tensor],
    seed: int = 42,
    evidence: Sequence[Evidence] = (),
    guidance: Guidance = PLAIN,
    *,
    shift: float = DEFAULT_SHIFT,
    timed: Sequence[tuple[Tensor, Tensor]] = (),
    history: History | None = None,
    kept: Kept | None = None,
    sage: bool = False,
    packed: bool = False,
    cache: Path | None = None,
    progress: Progress = SILENT,
) -> Take:
    """Plan the memory, go on from whatever an earlier try at this very job finished, and generate the rest.

    `shot_job` explains the arguments up to `kept`. `packed` keeps keys and values in 8 bits. `cache` is the folder
    for finished chunks, and for history that does not fit in RAM.
    """
    model = model if isinstance(model, ManagedModel) else PlainModel(model)
    cache = cache or cache_folder() / "jobs"
    job = shot_job(shot, texts, seed, evidence, guidance, shift, timed, history, kept)
    for take in (*job.shared_takes, *([kept.take] if kept and job.kept else ())):
        take.require_model(model.identity, codec.mark)

    journal = Journal(cache, digest(job, shot.image, codec.mark, model.state, model.device.type, sage, packed))
    if finished := journal.finished(len(job.kept)):
        job = dataclasses.replace(job, kept=[*job.kept, *finished])
        progress.say(f"Resumed after chunk {len(job.kept)} of {len(job.prompts)}")
    chunks = job.kept if job.is_finished else _sample(job, shot, model, codec, journal, sage, packed, progress)

    latents, content = torch.cat(list(chunks), dim=1), shot.scene.content._replace(depth=None)
    return Take(
        latents, shot.image, job.prompts, job.camera, shot.working, shot.delivered, model.identity, codec.mark, content
    )


@torch.inference_mode()
def decode(take: Take, codec: Codec, progress: Progress = SILENT) -> Iterator[Tensor]:
    """The take's delivered frames, in batches [n, H, W, 3] as they are decoded. It stops before the padding."""
    decoder, wanted, done = codec.decoder(), take.delivered, 0
    batches = (batch for chunk in take.latents.split(CHUNK, dim=1) for batch in decoder(chunk))
    for batch in progress.track_frames(batches, wanted.stop):
        if len(delivered := batch[max(0, wanted.start - done) : wanted.stop - done]):
            yield delivered
        if (done := done + len(batch)) >= wanted.stop:
            return


def _condition(owner: Shot | Take, latents: int, codec: Codec) -> Tensor:
    known, vae = _conditions.setdefault(owner, {}), digest(codec.mark)
    if vae not in known:
        known[vae] = image_condition(owner.image, latents, codec.encode)
    return known[vae]


def _announced(plan: Plan, cache: Path, progress: Progress) -> Plan:
    if plan.spilled:
        require_space(cache, plan.spilled, "The history")
    progress.say(str(plan))
    return plan


def _sample(
    job: Job,
    shot: Shot,
    model: ManagedModel,
    codec: Codec,
    journal: Journal,
    sage: bool,
    packed: bool,
    progress: Progress,
) -> list[Tensor]:
    """All the job's chunks. A job that cannot run is refused before any weight is read."""
    config, dtype = model.transformer.config, model.transformer.compute_dtype
    best_kernel(model.device, dtype, config.head_size, False, sage)
    sizes = config, dtype, job.demand, model.weights, model.free_memory(), packed
    plan = _announced(make_plan(*sizes), journal.root, progress)

    condition = _condition(shot, len(shot.steps), codec)
    take_conditions = [_condition(take, len(take.camera), codec) for take in job.shared_takes]
    with model.loaded(plan, progress) as held:
        if held > plan.weights_on_device:  # some host settings keep more weights on the device than they were asked to
            progress.say("ComfyUI kept more of the model on the GPU than was planned. The new plan:")
            plan = _announced(make_plan(*sizes, held=held), journal.root, progress)
        placement = dataclasses.replace(plan.placement, spill_folder=journal.root)
        chunks = rollout(
            model.transformer,
            job,
            condition,
            model.device,
            placement,
            take_conditions=take_conditions,
            sage=sage,
            progress=progress,
        )
        with contextlib.closing(chunks):
            return list(journal.recording(chunks, len(job.kept)))
