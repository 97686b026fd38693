"""Generate a job's latents, one chunk at a time."""

import contextlib
from collections.abc import Callable, Generator, Iterator, Sequence

import torch
from torch import Tensor

from ..backbone.transformer import Transformer
from ..checks import require_shape
from ..grid import LATENT_CHANNELS
from ..memory.archive import Archive
from ..memory.regions import demand_of, regions
from ..memory.store import Placement, Region, Store
from .chunk import Chunk, Run, opening_sweep
from .job import Job
from .schedule import schedule
from .sweep import Sweeper


def _require_finite(clean: Tensor, number: int, chunks: int) -> None:
    if not clean.is_meta and not clean.isfinite().all():
        raise FloatingPointError(
            f"The model produced NaN or infinity in chunk {number + 1} of {chunks}. Try, in this order: no LoRA, "
            "exact attention, bf16 weights, a lower EWA strength, and a fresh download of the model and text encoder."
        )


def _replay(run: Run, chunks: Sequence[Tensor]) -> None:
    """Rebuild the keys and values of finished chunks: one pass each, where making them took five or more."""
    run, chunk = run._replace(job=Job(run.job.camera, run.job.prompts, run.job.noise, window=run.job.window)), None
    for number, clean in enumerate(chunks):
        chunk = Chunk(run, number, chunk)
        run.sweeper.run([chunk.commit_pass(clean, replayed=True)], chunk.reads())


def _replay_takes(run: Run, conditions: Sequence[Tensor]) -> None:
    """Archive what this run reads of other takes. Each is replayed only as far as that."""
    history, window = run.job.history, run.job.window
    if not history:
        return
    if len(conditions) != len(history.takes):
        raise ValueError(f"The history's {len(history.takes)} takes need an image condition each.")
    for name, (take, condition) in enumerate(zip(history.takes, conditions)):
        wanted = [
            each.number for each in history.last_reads if each.run == name and run.archive.wants(each, run.first_reader)
        ]
        chunks = take.latents.split(window.chunk, dim=1)[: max(wanted, default=-1) // window.chunk + 1]
        job = Job(take.camera, take.prompts, run.job.noise, window=window)
        _replay(run._replace(job=job, condition=condition, name=name), chunks)


def _generate(run: Run, on_step: Callable[[Tensor], None]) -> Iterator[Tensor]:
    job, sweeper = run.job, run.sweeper
    shape = (LATENT_CHANNELS, job.window.chunk, *job.latent_shape[2:])
    first_step, *later_steps = schedule(job.shift)
    finished: tuple[Chunk, Tensor] | None = None
    for number in range(run.first_reader, len(job.prompts)):
        chunk = Chunk(run, number, finished[0] if finished else None)
        x, *noises = (job.noise(number, step, shape).to(sweeper.device) for step in range(len(later_steps) + 1))
        others, reads = opening_sweep(chunk, finished)
        clean = first_step.clean(x, sweeper.run([*others, chunk.step_pass(x, 0, first_step.timestep)], reads))
        others, finished = (), None  # frees the last chunk's camera and text
        run.archive.release(number)
        on_step(clean)
        for index, (step, noise) in enumerate(zip(later_steps, noises), start=1):
            x = step.noised(clean, noise)
            clean = step.clean(x, sweeper.run([chunk.step_pass(x, index, step.timestep)], chunk.reads(index)))
            if index < len(later_steps):
                on_step(clean)
        _require_finite(clean, number, len(job.prompts))
        finished = chunk, clean
        yield clean if clean.is_meta else clean.to("cpu", copy=True)
        on_step(clean)  # only now, since it may cancel, and the caller should have the finished chunk first


@torch.inference_mode()
def rollout(
    model: Transformer,
    job: Job,
    condition: Tensor,
    device: torch.device | str = "cpu",
    placement: Placement = Placement(),  # noqa: B008 (frozen)
    *,
    take_conditions: Sequence[Tensor] = (),
    sage: bool = False,
    check: Callable[[], None] = lambda: None,
    on_step: Callable[[Tensor], None] = lambda clean: None,
) -> Generator[Tensor, None, None]:
    """Yield each chunk's latents [16, 4, h, w], fp32 on the CPU, beginning with the job's kept ones.

    `condition` is y, from `image_condition`, and `take_conditions` the same for each take in the job's history.
    `check` is called before every layer and may raise to cancel. `on_step` gets each step's clean estimate.
    """
    device, config, dtype = torch.device(device), model.config, model.compute_dtype
    require_shape("The image condition", condition.shape, (LATENT_CHANNELS + 4, *job.latent_shape[1:]))
    yield from job.kept
    if len(job.kept) >= len(job.prompts):
        return
    store = Store(config, regions(demand_of(job), placement.packed), dtype, device, placement)
    like = Region(job.tokens_per_latent, placement.packed).empty(config, dtype, "meta")
    last_reads = job.history.last_reads if job.history else {}
    archive = Archive(last_reads, like, config.layers, placement.archive_ram, placement.spill_folder)
    with contextlib.closing(store), contextlib.closing(archive):
        run = Run(Sweeper(model, store, device, check), archive, job, condition, sage, first_reader=len(job.kept))
        _replay_takes(run, take_conditions)
        _replay(run, job.kept)
        yield from _generate(run, on_step)
