"""The job that generates a shot."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..evidence.blocks import Evidence
from ..grid import CHUNK, latent_of
from ..scene.shot import Shot
from .job import DEFAULT_SHIFT, PLAIN, Guidance, Job
from .schedule import seeded_noise


def shot_job(
    shot: Shot,
    texts: Sequence[Tensor],
    seed: int,
    evidence: Sequence[Evidence] = (),
    guidance: Guidance = PLAIN,
    shift: float = DEFAULT_SHIFT,
    timed: Sequence[tuple[Tensor, Tensor]] = (),
) -> Job:
    """The first of `texts` serves the opening, through the first delivered frame's chunk; the last, the rest.

    Each of `timed` is a text and the delivered frames [N] that it is for. It takes the chunks that are mostly those
    frames, or else the one with the most of them. Later ones win.
    """
    for each in (*evidence, guidance.correspondences):
        if each is not None and each.made_for is not None:
            shot.require_camera(each.made_for, f"The {type(each).__name__.lower()}")
    opening = latent_of(shot.lead_in) // CHUNK
    prompts = [texts[0 if chunk <= opening else -1] for chunk in range(len(shot.steps) // CHUNK)]
    chunk_of = torch.tensor([latent_of(frame) // CHUNK for frame in shot.delivered])
    for text, frames in timed:
        marked = chunk_of[frames].bincount(minlength=len(prompts))
        chosen = (2 * marked > chunk_of.bincount(minlength=len(prompts))).nonzero()[:, 0].tolist()
        for chunk in chosen or [int(marked.argmax())] * bool(frames.any()):
            prompts[chunk] = text
    return Job(shot.steps, prompts, seeded_noise(seed), evidence, guidance, shift)
