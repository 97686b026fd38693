"""A small ray tracer. It shares no code with the warp, so its pictures are an independent truth."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

Point = tuple[float, float, float]
Paint = Callable[[Tensor], Tensor]  # points [P, 3], relative to the shape's anchor → colours [P, 3]
MISS = torch.inf


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return a[..., 0] * b[..., 0] + a[..., 1] * b[..., 1] + a[..., 2] * b[..., 2]


def _first_root(a: Tensor, half_b: Tensor, c: Tensor) -> Tensor:
    root = (-half_b - (half_b * half_b - a * c).sqrt()) / a
    return root.where(root > 1e-4, MISS)


@dataclass(frozen=True)
class Capsule:
    """Everything within `radius` of a segment. With both ends equal, a sphere."""

    anchor: Point
    end: Point
    radius: float
    paint: Paint

    def distance(self, origin: Tensor, ray: Tensor) -> Tensor:
        def to_ball(centre: Point) -> Tensor:
            offset = origin - torch.tensor(centre)
            return _first_root(_dot(ray, ray), _dot(offset, ray), _dot(offset, offset) - self.radius**2)

        if self.anchor == self.end:
            return to_ball(self.anchor)
        axis, offset = torch.tensor(self.end) - torch.tensor(self.anchor), origin - torch.tensor(self.anchor)
        along_ray, along_offset = (_dot(each, axis) / axis.dot(axis) for each in (ray, offset))
        across_ray, across = ray - along_ray[..., None] * axis, offset - along_offset[..., None] * axis
        side = _first_root(
            _dot(across_ray, across_ray), _dot(across, across_ray), _dot(across, across) - self.radius**2
        )
        fraction = along_offset + side * along_ray
        return (
            side.where((fraction > 0) & (fraction < 1), MISS).minimum(to_ball(self.anchor)).minimum(to_ball(self.end))
        )

    def normal(self, points: Tensor) -> Tensor:
        axis, offset = torch.tensor(self.end) - torch.tensor(self.anchor), points - torch.tensor(self.anchor)
        return (offset - (_dot(offset, axis) / (axis.dot(axis) + 1e-12)).clamp(0, 1)[:, None] * axis) / self.radius


def sphere(centre: Point, radius: float, paint: Paint) -> Capsule:
    return Capsule(centre, centre, radius, paint)


@dataclass(frozen=True)
class Box:
    """Axis-aligned, from `anchor` to `end`. From inside, its walls are seen."""

    anchor: Point
    end: Point
    paint: Paint

    def distance(self, origin: Tensor, ray: Tensor) -> Tensor:
        first, second = ((torch.tensor(corner) - origin) / ray for corner in (self.anchor, self.end))
        enter, leave = first.minimum(second).amax(-1), first.maximum(second).amin(-1)
        return enter.where(enter > 1e-4, leave).where((enter <= leave) & (leave > 1e-4), MISS)

    def normal(self, points: Tensor) -> Tensor:
        low, high = torch.tensor(self.anchor), torch.tensor(self.end)
        offset = points - (low + high) / 2
        return torch.eye(3)[(offset.abs() - (high - low) / 2).argmax(1)] * offset.sign()


Shape = Capsule | Box


class Hits(NamedTuple):
    depth: Tensor  # [H, W] along the camera's z; inf where nothing is hit
    shape: Tensor  # [H, W], index of the shape, or -1
    points: Tensor  # [H, W, 3] in the world
    rays: Tensor  # [H, W, 3]


def first_hit(shapes: Sequence[Shape], origin: Tensor, rays: Tensor) -> tuple[Tensor, Tensor]:
    """The distance, in lengths of each ray, and the index of the shape."""
    distance, index = torch.full(rays.shape[:-1], MISS), torch.full(rays.shape[:-1], -1)
    for number, shape in enumerate(shapes):
        found = shape.distance(origin, rays)
        index[found < distance] = number
        distance = distance.minimum(found)
    return distance, index


def trace(shapes: Sequence[Shape], c2w: Tensor, intrinsics: Tensor, size: tuple[int, int]) -> Hits:
    """One ray through each pixel's centre."""
    fx, fy, cx, cy = intrinsics.tolist()
    v, u = torch.meshgrid(torch.arange(size[1]) + 0.5, torch.arange(size[0]) + 0.5, indexing="ij")
    rays = torch.stack(((u - cx) / fx, (v - cy) / fy, torch.ones_like(u)), dim=-1) @ c2w[:3, :3].T
    depth, index = first_hit(shapes, c2w[:3, 3], rays)
    return Hits(depth, index, c2w[:3, 3] + rays * depth[..., None], rays)


def is_seen(shapes: Sequence[Shape], hits: Hits, c2w: Tensor, intrinsics: Tensor, size: tuple[int, int]) -> Tensor:
    """Which of the hit points another camera has in its frame, with nothing in the way."""
    sky = hits.depth.isinf()
    rays = torch.where(sky[..., None], hits.rays, hits.points - c2w[:3, 3])
    local = rays @ c2w[:3, :3]
    pixel = local[..., :2] / local[..., 2:] * intrinsics[:2] + intrinsics[2:]
    inside = (local[..., 2] > 0) & (pixel >= 0).all(-1) & (pixel < torch.tensor(size)).all(-1)
    return inside & (first_hit(shapes, c2w[:3, 3], rays)[0] >= torch.where(sky, MISS, 0.999))
