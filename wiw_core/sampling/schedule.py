"""The four denoising steps and their noise."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..grid import STEPS

# (chunk, step, shape) → unit Gaussian noise on the CPU. Step 0 starts the chunk; step s is mixed in before step s.
Noise = Callable[[int, int, tuple[int, ...]], Tensor]


@dataclass(frozen=True)
class Step:
    timestep: int
    sigma_clean: float
    sigma_noisy: float

    def clean(self, x: Tensor, flow: Tensor) -> Tensor:
        return x - self.sigma_clean * flow

    def noised(self, clean: Tensor, noise: Tensor) -> Tensor:
        """The input of this step, from the clean estimate of the one before."""
        return (1 - self.sigma_noisy) * clean + self.sigma_noisy * noise


def schedule(shift: float) -> list[Step]:
    """The model was distilled on integer timesteps, with σ looked up again from the integer in a 1000-row table.

    Where rows share an integer, the clean estimate takes the first and re-noising the second.
    """
    u = float(np.float32(0.999)) * (1 - np.arange(1000) / 1000)
    sigmas = shift * u / (1 + (shift - 1) * u)
    timesteps = np.floor(1000 * sigmas).astype(int)
    steps = []
    for timestep in timesteps[:: 1000 // STEPS]:
        rows = sigmas[timesteps == timestep][:2]
        steps.append(Step(int(timestep), float(rows[0]), float(rows[-1])))
    return steps


@dataclass(frozen=True)
class SeededNoise:
    """Noise that depends on the seed, chunk and step alone, so a longer run begins the same way on any device."""

    seed: int

    def __call__(self, chunk: int, step: int, shape: tuple[int, ...]) -> Tensor:
        generator = np.random.default_rng([step, chunk, self.seed])
        return torch.from_numpy(generator.standard_normal(shape, dtype=np.float32))
