"""A 3D Gaussian avatar, bound to the faces of a posed body."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from ..camera.poses import FLIP_YZ
from .icp import closest_pairs, cloud, fit_step
from .mesh import bulk, face_frames, face_normals

PROBES = 4000  # points on a pose that are compared with the Gaussians
RESIDUAL_PROBES = 200  # fewer, because every pose is scored
MAX_CLOUD_POINTS = 20000  # about 1 cm apart on an adult, which is finer than poses differ
ICP_ROUNDS = 20
MAX_STRAY = 0.3  # as a fraction of the RMS radius, about 15 cm: a skirt is within it, and an arm in another pose is not
UPRIGHT, UPSIDE_DOWN = torch.eye(3), torch.from_numpy(FLIP_YZ[:3, :3]).float()


class Gaussians(NamedTuple):
    centres: Tensor  # [G, 3]
    axes: Tensor  # [G, 3, 3]; each column is one standard deviation long
    colours: Tensor  # [G, 4], ending with the opacity


@dataclass(frozen=True, eq=False)
class BoundGaussians:
    face: Tensor  # [G]
    local: Tensor  # [G, 3, 4]: axes, then centre, in that face's frame and in units of the body's bulk
    colours: Tensor

    def to(self, device: torch.device) -> "BoundGaussians":
        return BoundGaussians(self.face.to(device), self.local.to(device), self.colours.to(device))

    def posed(self, vertices: Tensor, faces: Tensor) -> Gaussians:
        origins, frames = face_frames(vertices, faces)
        placed = (frames * bulk(vertices, faces)).index_select(0, self.face) @ self.local
        return Gaussians(placed[..., 3] + origins.index_select(0, self.face), placed[..., :3], self.colours)


class Match(NamedTuple):
    residual: float  # the mean distance from the body to the Gaussians, over their RMS radius
    stray: float  # the 90th percentile of the Gaussians' distances from the body, over their RMS radius
    vertices: Tensor  # a pose of the body, moved onto the Gaussians


def _thinned(points: Tensor, count: int) -> Tensor:
    return points[torch.linspace(0, len(points) - 1, min(count, len(points))).long()]


def _radius(points: Tensor) -> float:
    return float((points - points.mean(0)).square().sum(1).mean().sqrt())


class _Matcher:
    def __init__(self, gaussians: Gaussians, pose: Tensor, faces: Tensor) -> None:
        solid = gaussians.centres[gaussians.colours[:, 3] >= gaussians.colours[:, 3].median() / 2]
        self.cloud, self.probes = cloud(_thinned(solid, MAX_CLOUD_POINTS)), cloud(_thinned(solid, PROBES))
        self.radius = _radius(self.probes.points)
        areas = face_normals(pose, faces).norm(dim=1).cumsum(0)
        self.even = faces[torch.searchsorted(areas, (torch.arange(PROBES) + 0.5) / PROBES * areas[-1])]

    def residual(self, vertices: Tensor) -> float:
        distances = self.cloud.tree.query(vertices[self.even[:: PROBES // RESIDUAL_PROBES]].mean(1))[0]
        return float(distances.mean()) / self.radius

    def match(self, vertices: Tensor) -> Match:
        stray = np.quantile(KDTree(vertices[self.even].mean(1)).query(self.probes.points)[0], 0.9) / self.radius
        return Match(self.residual(vertices), float(stray), vertices)

    def centred(self, vertices: Tensor) -> Tensor:
        own = vertices[self.even].mean(1)
        return (vertices - own.mean(0)) * (self.radius / _radius(own)) + self.probes.points.mean(0)

    def refined(self, vertices: Tensor) -> Tensor:
        """By iterated closest points, in both directions."""
        for _ in range(ICP_ROUNDS):
            pairs = closest_pairs(cloud(vertices[self.even].mean(1)), self.cloud, self.probes)
            vertices = fit_step([pairs]).apply(vertices)
        return vertices


def match_pose(gaussians: Gaussians, poses: Sequence[Tensor], faces: Tensor) -> Match:
    """The pose in which the Gaussians were exported. Their file does not say, nor where they are or which way is up."""
    matcher = _Matcher(gaussians, poses[0], faces)
    guesses = (matcher.centred(pose @ turn) for pose in poses for turn in (UPRIGHT, UPSIDE_DOWN))
    moved = min(map(matcher.refined, heapq.nsmallest(4, guesses, key=matcher.residual)), key=matcher.residual)
    # A pose that fits where it stands is the exact answer, whereas a fit swells the body to fill its clothes.
    unmoved = min(poses, key=matcher.residual)
    return matcher.match(unmoved if matcher.residual(unmoved) < 2 * matcher.residual(moved) else moved)


def bind(gaussians: Gaussians, match: Match, faces: Tensor) -> BoundGaussians:
    """Each Gaussian rides on the nearest face, and keeps its distance from it: hair and clothes stay."""
    if not match.stray <= MAX_STRAY:
        raise ValueError(
            "The Gaussian avatar matches none of the body's poses. Export it in the pose of one of the clip's frames "
            "or, with SMPL-X, in the T-pose."
        )
    origins, frames = face_frames(match.vertices, faces)
    usable = (frames.det() > 0.5).nonzero()[:, 0]
    face = usable[KDTree(origins[usable]).query(gaussians.centres)[1]]
    placed = torch.cat((gaussians.axes, (gaussians.centres - origins[face])[..., None]), dim=2)
    return BoundGaussians(face, frames[face].mT @ placed / bulk(match.vertices, faces), gaussians.colours)
