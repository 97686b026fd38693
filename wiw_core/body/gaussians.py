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
from .mesh import bulk, face_frames, face_normals, similarity

PROBES = 4000  # points on a pose that are compared with the Gaussians
FURTHEST = 0.3  # of the RMS radius, about 15 cm: a skirt is within it, and an arm in another pose is not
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
    misfit: float  # the mean distance from the body to the Gaussians, over their RMS radius
    stray: float  # the same for the distance from the body within which nine Gaussians in ten are
    vertices: Tensor  # a pose of the body, moved onto the Gaussians


def _thinned(points: Tensor, count: int) -> Tensor:
    return points[torch.linspace(0, len(points) - 1, min(count, len(points))).long()]


def _radius(points: Tensor) -> float:
    return float((points - points.mean(0)).square().sum(1).mean().sqrt())


class _Matcher:
    def __init__(self, gaussians: Gaussians, pose: Tensor, faces: Tensor) -> None:
        solid = gaussians.centres[gaussians.colours[:, 3] >= gaussians.colours[:, 3].median() / 2]
        self.cloud = _thinned(solid, 20000)
        self.tree, self.some = KDTree(self.cloud), _thinned(solid, PROBES)
        areas = face_normals(pose, faces).norm(dim=1).cumsum(0)
        self.even = faces[torch.searchsorted(areas, (torch.arange(PROBES) + 0.5) / PROBES * areas[-1])]

    def misfit(self, vertices: Tensor) -> float:
        return float(self.tree.query(vertices[self.even[:: PROBES // 200]].mean(1))[0].mean()) / _radius(self.some)

    def match(self, vertices: Tensor) -> Match:
        stray = np.quantile(KDTree(vertices[self.even].mean(1)).query(self.some)[0], 0.9) / _radius(self.some)
        return Match(self.misfit(vertices), float(stray), vertices)

    def centred(self, vertices: Tensor) -> Tensor:
        own = vertices[self.even].mean(1)
        return (vertices - own.mean(0)) * (_radius(self.some) / _radius(own)) + self.some.mean(0)

    def refined(self, vertices: Tensor) -> Tensor:
        """By iterated closest points, in both directions."""
        for _ in range(20):
            own = vertices[self.even].mean(1)
            first = torch.cat((own, own[KDTree(own).query(self.some)[1]]))
            second = torch.cat((self.cloud[self.tree.query(own)[1]], self.some))
            change = similarity(first - first.mean(0), second - second.mean(0))
            vertices = (vertices - first.mean(0)) @ change.T + second.mean(0)
        return vertices


def match_pose(gaussians: Gaussians, poses: Sequence[Tensor], faces: Tensor) -> Match:
    """The pose in which the Gaussians were exported. Their file does not say, nor where they are or which way is up."""
    matcher = _Matcher(gaussians, poses[0], faces)
    guesses = (matcher.centred(pose @ turn) for pose in poses for turn in (UPRIGHT, UPSIDE_DOWN))
    moved = min(map(matcher.refined, heapq.nsmallest(4, guesses, key=matcher.misfit)), key=matcher.misfit)
    # A pose that fits where it stands is the exact answer, whereas a fit swells the body to fill its clothes.
    unmoved = min(poses, key=matcher.misfit)
    return matcher.match(unmoved if matcher.misfit(unmoved) < 2 * matcher.misfit(moved) else moved)


def bind(gaussians: Gaussians, match: Match, faces: Tensor) -> BoundGaussians:
    """Each Gaussian rides on the nearest face, and keeps its distance from it: hair and clothes stay."""
    if not match.stray <= FURTHEST:
        raise ValueError(
            "The Gaussian avatar matches none of the body's poses. Export it in the pose of one of the clip's frames "
            "or, with SMPL-X, in the T-pose."
        )
    origins, frames = face_frames(match.vertices, faces)
    usable = (frames.det() > 0.5).nonzero()[:, 0]
    face = usable[KDTree(origins[usable]).query(gaussians.centres)[1]]
    placed = torch.cat((gaussians.axes, (gaussians.centres - origins[face])[..., None]), dim=2)
    return BoundGaussians(face, frames[face].mT @ placed / bulk(match.vertices, faces), gaussians.colours)
