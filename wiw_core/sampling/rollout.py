"""Generate a whole job's latents: a loop round a Session."""

from collections.abc import Generator, Sequence

import torch
from torch import Tensor

from ..backbone.transformer import Transformer
from ..checks import require_shape
from ..grid import CONDITION_CHANNELS, STEPS
from ..memory.store import Placement
from ..progress import SILENT, Progress
from .job import Job
from .session import Session


def rollout(
    model: Transformer,
    job: Job,
    condition: Tensor,
    device: torch.device | str = "cpu",
    placement: Placement = Placement(),  # noqa: B008 (frozen)
    *,
    take_conditions: Sequence[Tensor] = (),
    sage: bool = False,
    progress: Progress = SILENT,
) -> Generator[Tensor, None, None]:
    """Yield each chunk's latents [16, 4, h, w], fp32 on the CPU, beginning with the job's kept ones.

    `condition` is y, from `image_condition`, and `take_conditions` the same for each take in the job's history.
    """
    require_shape("The image condition", condition.shape, (CONDITION_CHANNELS, *job.latent_shape[1:]))
    if len(take_conditions) != len(job.shared_takes):
        raise ValueError(f"The history's {len(job.shared_takes)} takes need an image condition each.")
    yield from job.kept
    if job.is_finished:
        return
    progress.start((len(job.prompts) - len(job.kept)) * STEPS)
    with Session(
        model,
        job.demand,
        job.noise,
        device,
        placement,
        guidance=job.guidance,
        shift=job.shift,
        window=job.window,
        sage=sage,
        progress=progress,
    ) as session:
        for run, take_condition in enumerate(take_conditions):
            for latents, chunk in job.shared_chunks(run, take_condition):
                session.commit(latents, chunk)
            session.rewind()
        for number, latents in enumerate(job.kept):
            session.commit(latents, job.chunk(number, condition))
        for number in range(len(job.kept), len(job.prompts)):
            latents = session.step(job.chunk(number, condition))
            session.archive.discard(job.last_read_in(number))
            yield latents
            progress.preview(latents[:, -1])
            progress.advance()  # only now, since it may cancel, and the caller should have the finished chunk first
