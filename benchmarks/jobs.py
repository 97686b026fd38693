"""Random jobs of any size, with the default evidence and guidance."""

import torch
from torch import Tensor

from wiw_core import Camera
from wiw_core.backbone.config import Config
from wiw_core.camera.camera import centred_intrinsics
from wiw_core.camera.poses import from_rotvec, pose
from wiw_core.camera.steps import camera_steps
from wiw_core.evidence.blocks import Correspondences, Evidence, over_clip
from wiw_core.grid import CHUNK, Size, frame_count, latent_shape
from wiw_core.sampling.job import Guidance, Job
from wiw_core.sampling.schedule import SeededNoise

FULL_SIZE = (832, 464)
PROMPT_TOKENS = 100


def random_job(
    config: Config, size: Size, chunks: int, blocks: int = 1, cgar: bool = False, holes: bool = True, seed: int = 0
) -> tuple[Job, Tensor]:
    """A job and its image condition. The camera makes a different step at every latent, so none share their terms.

    With `holes`, a fifth of the tokens have no support and a fifth have some; without, all have it in full.
    """
    generator = torch.Generator().manual_seed(seed)
    shape = latent_shape(chunks * CHUNK, size)
    tokens = (shape[1], shape[2] // 2, shape[3] // 2)

    def noise(*sizes: int) -> Tensor:
        return torch.randn(sizes, generator=generator)

    def support() -> Tensor:
        return (torch.rand(tokens, generator=generator) * 40 - 8).round().clamp(0 if holes else 8, 8) / 8

    frames = frame_count(shape[1])
    walk = 0.01 * noise(2, frames, 3).cumsum(1).double()
    steps = camera_steps(
        Camera(pose(from_rotvec(walk[0]), walk[1]), centred_intrinsics(size).expand(frames, 4), size), shape[1]
    )
    evidence = [Evidence(noise(*shape), support(), steps) for _ in range(blocks)]
    links = None
    if cgar:
        count = tokens[1] * tokens[2]
        chosen = torch.randint(-count // 2, count, tokens, generator=generator)
        links = Correspondences(noise(*shape), over_clip(chosen), torch.ones(tokens))
    prompts = [noise(PROMPT_TOKENS, config.text_width)] * chunks
    return Job(steps, prompts, SeededNoise(seed), evidence, Guidance(correspondences=links)), noise(20, *shape[1:])
