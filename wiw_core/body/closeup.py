"""The part of a frame that a person is in, so that work on them does not grow with the frame."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..camera.camera import Camera, lift, project
from ..camera.poses import transform
from ..grid import Size
from ..images import pixel_centres, sample, within_area


def in_camera(points: Tensor, camera: Camera) -> Tensor:
    """World points [P, 3] in the axes of a camera of one frame."""
    return transform(camera.c2w[0].double().inverse(), points)


class CloseUp(NamedTuple):
    camera: Camera  # the whole frame's
    box: tuple[int, int, int, int]  # left, top, right, bottom, in its pixels
    size: Size  # at which the box is looked at

    @property
    def box_size(self) -> Size:
        return self.box[2] - self.box[0], self.box[3] - self.box[1]

    @property
    def region(self) -> tuple[slice, slice]:
        """Its rows and columns in the frame."""
        return slice(self.box[1], self.box[3]), slice(self.box[0], self.box[2])

    @property
    def intrinsics(self) -> Tensor:
        zoom = torch.tensor(self.size * 2) / torch.tensor(self.box_size * 2)
        return (self.camera.intrinsics[0] - torch.tensor([0, 0, *self.box[:2]])) * zoom

    def within(self, pixels: float) -> "CloseUp":
        return self._replace(size=within_area(self.box_size, pixels))

    def read(self, values: Tensor) -> Tensor:
        """A map [h, w] or picture [h, w, C] of the whole frame, at this one's pixels."""
        u, v = (
            (self.box[axis] + centres * (self.box_size[axis] / self.size[axis])) / self.camera.size[axis]
            for axis, centres in enumerate(pixel_centres(self.size, values.device))
        )
        u, v = torch.broadcast_tensors(u, v)
        found = sample(values.float().reshape(1, *values.shape[:2], -1), u[None], v[None], "nearest")[0]
        return found[..., 0] if values.ndim == 2 else found

    def points(self, depth: Tensor) -> Tensor:
        """[h, w, 3] in the camera's axes, from a map of depth at this one's pixels."""
        return lift(*pixel_centres(self.size, depth.device), depth, self.intrinsics.to(depth))


def close_up(camera: Camera, points: Tensor, margin: float = 0.02) -> CloseUp | None:
    """Around `points` [P, 3] in the camera's axes, with `margin` times their extent. None if they are out of frame."""
    ahead, bounds = points[:, 2] > 0, torch.tensor(camera.size)
    if not ahead.all():
        return CloseUp(camera, (0, 0, *camera.size), camera.size) if ahead.any() else None
    low, high = (each.cpu() for each in project(points, camera.intrinsics[0].to(points)).aminmax(dim=0))
    extra = margin * (high - low).max().clamp(max=max(camera.size)) + 1
    left, top, right, bottom = (
        torch.stack((low - extra, high + extra + 1)).clamp(min=0).minimum(bounds).int().flatten().tolist()
    )
    return (
        CloseUp(camera, (left, top, right, bottom), (right - left, bottom - top))
        if left < right and top < bottom
        else None
    )
