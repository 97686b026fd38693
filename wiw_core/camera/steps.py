"""A camera path in the form that the model takes: each latent's pose relative to the one before."""

import dataclasses
from dataclasses import dataclass

import torch
from torch import Tensor

from ..checks import require_shape
from ..grid import Size
from .camera import Camera
from .poses import between


@dataclass(frozen=True, eq=False)
class CameraSteps:
    steps: Tensor  # Δ [latents, 4, 4], with translations divided by ρ
    intrinsics: Tensor  # [latents, 4], in pixels of `size`
    size: Size
    rho: float  # the longest step of the whole path, in scene units; 0 if the camera only turns

    def __post_init__(self) -> None:
        require_shape("Camera steps", self.steps.shape, ("latents", 4, 4))
        require_shape("The lenses of camera steps", self.intrinsics.shape, (len(self.steps), 4))

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, latents: slice | list[int]) -> "CameraSteps":
        return dataclasses.replace(self, steps=self.steps[latents], intrinsics=self.intrinsics[latents])

    def _rows(self) -> list[list[float]]:
        # Rounded far below what bf16 rays resolve, so that a still camera's rounding residue does not count as a move.
        return torch.cat((self.steps.flatten(1), self.intrinsics), dim=1).double().round(decimals=9).tolist()

    def matches(self, other: "CameraSteps") -> bool:
        return self.size == other.size and self._rows() == other._rows()

    def after(self, kept: "CameraSteps") -> "CameraSteps":
        """Replace the first steps with `kept`.

        The later translations are rescaled to `kept`'s ρ and capped at length 1. If its ρ is 0, they keep their own.
        """
        rho, steps = kept.rho or self.rho, self.steps[len(kept) :].clone()
        moves = steps[:, :3, 3] * (self.rho / rho if rho else 0)
        steps[:, :3, 3] = moves / moves.norm(dim=1, keepdim=True).clamp(min=1) if rho != self.rho else moves
        intrinsics = torch.cat((kept.intrinsics, self.intrinsics[len(kept) :]))
        return CameraSteps(torch.cat((kept.steps, steps)), intrinsics, self.size, rho)

    def distinct(self) -> tuple["CameraSteps", list[int]]:
        """The different steps, and for each latent which of them it has."""
        rows = self._rows()
        firsts = [rows.index(row) for row in rows]
        kept = sorted(set(firsts))
        return self[kept], [kept.index(first) for first in firsts]


def latent_moments(camera: Camera, latents: int) -> Camera:
    """One pose for each latent, evenly spaced over the path. That is every fourth frame of a full-length path."""
    return camera.at(torch.arange(latents).double() * (len(camera) - 1) / max(latents - 1, 1))


def camera_steps(camera: Camera, latents: int, negligible: float = 1e-6) -> CameraSteps:
    """Steps between `latents` evenly spaced poses of `camera`.

    The model sees translations scaled so that the longest is 1, which would turn any jitter into a full-size move.
    So a path with no step longer than `negligible`, or that stays that close to one spot, has no translation.
    """
    moments = latent_moments(camera, latents)
    poses = moments.c2w.double()
    steps = between(torch.cat((poses[:1], poses[:-1])), poses)
    positions = poses[:, :3, 3]
    rho = float(steps[:, :3, 3].norm(dim=1).max())
    if min(rho, float((positions - positions.mean(0)).norm(dim=1).max())) <= negligible:
        rho = 0.0
    steps[:, :3, 3] *= 1 / rho if rho else 0
    return CameraSteps(steps.float(), moments.intrinsics, camera.size, rho)
