"""What a job keeps in each layer of the store."""

from dataclasses import dataclass

from ..grid import CHUNK, TOKEN_PIXELS, WORKING_PIXELS
from ..sampling.attention import selection_rows
from ..sampling.job import Job
from .store import Region
from .window import Window

HISTORY, CAMERA, SOURCE, RECALLED = "history", "camera", "source", "recalled"


@dataclass(frozen=True)
class Demand:
    """The features of a job that decide its memory. The defaults are a long clip at the authors' settings."""

    tokens: int = CHUNK * WORKING_PIXELS // TOKEN_PIXELS**2  # a chunk
    history_tokens: int = (Window.size - CHUNK) * WORKING_PIXELS // TOKEN_PIXELS**2
    blocks: int = 1
    routed: bool = False
    prompts: int = 2  # held at once
    recalled: int = 0  # the most latents that a chunk retrieves
    archived: int = 0  # the most that wait to be retrieved
    latent_tokens: int = WORKING_PIXELS // TOKEN_PIXELS**2


def demand_of(job: Job) -> Demand:
    history, window = job.history, job.window
    replayed = [number // window.chunk * window.chunk for _, number in history.last_reads] if history else []
    return Demand(
        window.chunk * job.tokens_per_latent,
        window.held(max([len(job.camera) - window.chunk, *replayed])) * job.tokens_per_latent,
        len(job.evidence),
        job.guidance.correspondences is not None,
        min(2, len({id(prompt) for prompt in job.prompts})),
        max(map(len, history.reads)) if history else 0,
        history.most_held(window) if history else 0,
        job.tokens_per_latent,
    )


def evidence_region(number: int) -> str:
    return f"evidence {number}"


def regions(demand: Demand, packed: bool) -> dict[str, Region]:
    found = {HISTORY: Region(demand.history_tokens, packed), CAMERA: Region(demand.tokens)}
    found |= {evidence_region(n): Region(selection_rows(demand.tokens), packed) for n in range(demand.blocks)}
    if demand.recalled:
        found[RECALLED] = Region(demand.recalled * demand.latent_tokens, packed)
    return found | ({SOURCE: Region(demand.tokens, packed)} if demand.routed else {})
