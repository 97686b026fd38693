"""The job that generates a shot, and the history that it reads."""

import dataclasses
from collections.abc import Sequence

import torch
from torch import Tensor

from ..evidence.blocks import DEFAULT_STEPS, Evidence
from ..evidence.retrieval import plan_retrieval
from ..grid import CHUNK, latent_of
from ..memory.window import Window
from ..progress import SILENT, Progress
from ..scene.shot import Shot
from .history import DEFAULT_LATENTS, History
from .job import DEFAULT_SHIFT, PLAIN, Guidance, Job
from .schedule import SeededNoise
from .take import Kept, Take


def plan_history(
    shot: Shot,
    takes: Sequence[Take] = (),
    latents: int = DEFAULT_LATENTS,
    strength: float = 1.0,
    steps: frozenset[int] = DEFAULT_STEPS,
    device: torch.device | None = None,
    progress: Progress = SILENT,
) -> History:
    """Decide what each chunk of `shot` reads, at most `latents` of them. Takes must share the shot's world frame."""
    for take in takes:
        take.require_world_of(shot)
    paths = [take.path for take in takes]
    reads = plan_retrieval(shot, Window().sees, paths, latents if steps else 0, device, progress)
    return History(reads, tuple(takes), strength, steps, shot.fingerprint)


def _continued(job: Job, shot: Shot, kept: Kept) -> Job:
    """Kept chunks bring their latents, prompts and camera steps. Evidence in the shot's camera gets those steps."""
    take, chunks = kept.take, kept.chunks(len(shot.camera))
    kept.require_start_of(shot)
    if not chunks:
        return job
    steps = job.camera.after(take.camera[: chunks * CHUNK])
    evidence = [
        dataclasses.replace(each, camera=steps) if each.camera.matches(job.camera) else each for each in job.evidence
    ]
    prompts = [*take.prompts[:chunks], *job.prompts[chunks:]]
    return dataclasses.replace(
        job, camera=steps, prompts=prompts, evidence=evidence, kept=take.latents.split(CHUNK, dim=1)[:chunks]
    )


def shot_job(
    shot: Shot,
    texts: Sequence[Tensor],
    seed: int,
    evidence: Sequence[Evidence] = (),
    guidance: Guidance = PLAIN,
    shift: float = DEFAULT_SHIFT,
    timed: Sequence[tuple[Tensor, Tensor]] = (),
    history: History | None = None,
    kept: Kept | None = None,
) -> Job:
    """The first of `texts` serves the opening, through the first delivered frame's chunk; the last, the rest.

    Each of `timed` is a text and the delivered frames [N] that it is for. It takes the chunks that are mostly those
    frames, or else the one with the most of them. Later ones win.
    """
    for each in (*evidence, guidance.correspondences, history):
        if each is not None and each.made_for is not None:
            shot.require_own(f"The {type(each).__name__.lower()}", each.made_for)
    opening = latent_of(shot.lead_in) // CHUNK
    prompts = [texts[0 if chunk <= opening else -1] for chunk in range(len(shot.steps) // CHUNK)]
    chunk_of = torch.tensor([latent_of(frame) // CHUNK for frame in shot.delivered])
    for text, frames in timed:
        marked = chunk_of[frames].bincount(minlength=len(prompts))
        chosen = (2 * marked > chunk_of.bincount(minlength=len(prompts))).nonzero()[:, 0].tolist()
        for chunk in chosen or [int(marked.argmax())] * bool(frames.any()):
            prompts[chunk] = text
    job = Job(shot.steps, prompts, SeededNoise(seed), evidence, guidance, shift, history=history)
    return _continued(job, shot, kept) if kept else job
