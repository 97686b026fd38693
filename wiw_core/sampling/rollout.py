"""Generate a job's latents, one chunk at a time."""

import contextlib
from collections.abc import Callable, Generator

import torch
from torch import Tensor

from ..backbone.transformer import Transformer
from ..checks import require_shape
from ..grid import LATENT_CHANNELS
from .chunk import Chunk, opening_sweep
from .job import Job
from .regions import demand_of, regions
from .schedule import schedule
from .store import Placement, Store
from .sweep import Sweeper


def _require_finite(clean: Tensor, number: int, chunks: int) -> None:
    if not clean.is_meta and not clean.isfinite().all():
        raise FloatingPointError(
            f"The model produced NaN or infinity in chunk {number + 1} of {chunks}. Try, in this order: no LoRA, "
            "exact attention, bf16 weights, a lower EWA strength, and a fresh download of the model and text encoder."
        )


@torch.inference_mode()
def rollout(
    model: Transformer,
    job: Job,
    condition: Tensor,
    device: torch.device | str = "cpu",
    placement: Placement = Placement(),  # noqa: B008 (frozen)
    *,
    sage: bool = False,
    check: Callable[[], None] = lambda: None,
    on_step: Callable[[Tensor], None] = lambda clean: None,
) -> Generator[Tensor, None, None]:
    """Yield each chunk's latents [16, 4, h, w], fp32 on the CPU. `condition` is y, from `image_condition`.

    `check` is called before every layer and may raise to cancel. `on_step` gets each step's clean estimate.
    """
    device = torch.device(device)
    shape = (LATENT_CHANNELS, job.window.chunk, *job.latent_shape[2:])
    require_shape("The image condition", condition.shape, (LATENT_CHANNELS + 4, *job.latent_shape[1:]))
    first_step, *later_steps = schedule(job.shift)
    store = Store(model.config, regions(demand_of(job), placement.packed), model.compute_dtype, device, placement)
    with contextlib.closing(store):
        sweeper = Sweeper(model, store, device, check)
        finished: tuple[Chunk, Tensor] | None = None
        for number in range(len(job.prompts)):
            chunk = Chunk(sweeper, job, condition, number, finished[0] if finished else None, sage)
            x, *noises = (job.noise(number, step, shape).to(device) for step in range(len(later_steps) + 1))
            others, reads = opening_sweep(chunk, finished)
            clean = first_step.clean(x, sweeper.run([*others, chunk.step_pass(x, 0, first_step.timestep)], reads))
            others, finished = (), None  # frees the last chunk's camera and text
            on_step(clean)
            for index, (step, noise) in enumerate(zip(later_steps, noises), start=1):
                x = step.noised(clean, noise)
                clean = step.clean(x, sweeper.run([chunk.step_pass(x, index, step.timestep)], chunk.reads(index)))
                on_step(clean)
            _require_finite(clean, number, len(job.prompts))
            finished = chunk, clean
            yield clean if clean.is_meta else clean.to("cpu", copy=True)
