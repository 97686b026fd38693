"""The two halves of a round of iterated closest points (ICP): pair the points, then fit a transform to the pairs."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from scipy.spatial import KDTree
from torch import Tensor


class Cloud(NamedTuple):
    points: Tensor  # [P, 3]
    tree: KDTree  # of the coordinates in which distances between the points are measured


def cloud(points: Tensor, coordinates: Tensor | None = None) -> Cloud:
    return Cloud(points, KDTree(points if coordinates is None else coordinates))


def closest_pairs(moving: Cloud, target: Cloud, probes: Cloud | None = None) -> tuple[Tensor, Tensor]:
    """Pairs [P, 3] in both directions: each moving point with its nearest target, and each target with its nearest.

    `probes` are fewer of the target's points, to stand for it in the second direction.
    """
    probes = probes or target
    return (
        torch.cat((moving.points, moving.points[moving.tree.query(probes.tree.data)[1]])),
        torch.cat((target.points[target.tree.query(moving.tree.data)[1]], probes.points)),
    )


class Step(NamedTuple):
    linear: Tensor  # [3, 3]: one rotation and scale for all groups of pairs
    moving_centres: Tensor  # [groups, 3]
    target_centres: Tensor
    residual: float  # the mean distance that remains, over the targets' mean radius

    def apply(self, points: Tensor) -> Tensor:
        """Move one point of each group, or any number of points if there is one group."""
        return (points - self.moving_centres) @ self.linear.T + self.target_centres


def _similarity(moving: Tensor, target: Tensor) -> Tensor:
    """The rotation and scale [3, 3] that best take centred points [P, 3] to their targets."""
    left, _, right = torch.linalg.svd(target.T @ moving)
    left[:, 2] *= (left @ right).det().sign()
    return left @ right * (target.norm() / moving.norm().clamp(min=1e-20))


def fit_step(groups: Sequence[tuple[Tensor, Tensor]], rotate: bool = True) -> Step:
    """Each group of (moving, target) pairs gets its own translation. Without `rotate`, that is all."""
    moving_centres, target_centres = (torch.stack([side.mean(0) for side in sides]) for sides in zip(*groups))
    moving, target = (torch.cat([side - side.mean(0) for side in sides]) for sides in zip(*groups))
    linear = _similarity(moving, target) if rotate and moving.any() else torch.eye(3)
    residual = float((moving @ linear.T - target).norm(dim=1).mean() / target.norm(dim=1).mean())
    return Step(linear, moving_centres, target_centres, residual)
