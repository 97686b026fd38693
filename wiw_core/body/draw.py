"""Paper eq. 3: people as a camera sees them, with nothing else in the way."""

import dataclasses
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ..camera.camera import Camera
from ..render.splats import splat
from ..render.triangles import corner_weights, rasterise
from ..render.view import Picture
from .closeup import CloseUp, close_up, in_camera
from .people import Person

# A person within this many pixels gets four samples in each, so that fine colour does not crawl nor outlines swell.
SMALL_MESH, SMALL_GAUSSIANS = 2**17, 2**15
CLOTHES = 0.25  # Gaussians are drawn this far beyond the body, as a fraction of its extent


def _mesh(person: Person, vertices: Tensor, box: CloseUp) -> tuple[Tensor, Tensor]:
    """Colour and support [h, w, 4], and inverse depth [h, w], which is negative off the body."""
    assert person.skin
    raster, looks = rasterise(vertices, person.faces, box.intrinsics, box.size), vertices.new_zeros(*box.size[::-1], 4)
    looks[raster.covered] = person.skin.at(*corner_weights(vertices, person.faces, box.intrinsics, raster))
    return looks, raster.inverse_depth


def _gaussians(person: Person, vertices: Tensor, box: CloseUp) -> tuple[Tensor, Tensor]:
    assert person.gaussians
    rgb, opacity, depth = (
        each[0] for each in splat(*person.gaussians.posed(vertices, person.faces), box.intrinsics, box.size)
    )
    solid = opacity >= 0.5
    return F.pad(rgb, (0, 1), value=1) * solid[..., None], torch.where(solid, 1 / depth, -1)


def _drawn(person: Person, vertices: Tensor, box: CloseUp) -> Tensor:
    """[h, w, 5]: colour, support and depth, for the pixels that are mostly body."""
    tight = (close_up(box.camera, vertices) or box).size
    samples = 2 if tight[0] * tight[1] < (SMALL_GAUSSIANS if person.gaussians else SMALL_MESH) else 1
    fine = box._replace(size=(box.size[0] * samples, box.size[1] * samples))
    looks, inverse_depth = (_gaussians if person.gaussians else _mesh)(person, vertices, fine)
    means = F.avg_pool2d(torch.cat((looks.permute(2, 0, 1), inverse_depth[None] > 0)), samples).permute(1, 2, 0)
    fraction, depth = means[..., 4:], 1 / F.max_pool2d(inverse_depth[None], samples)[0, ..., None]
    # Pixels that are half covered go to the body on its upper and left edges only, so that it does not grow.
    kept = (fraction > 0.5) | (
        (fraction == 0.5) & (inverse_depth[samples - 1 :: samples, samples - 1 :: samples, None] > 0)
    )
    return torch.cat((means[..., :4] / fraction.clamp(min=0.5), depth), dim=-1) * kept


class Drawer:
    """Holds the people's colours on the device, so it lives only as long as one rendering does."""

    def __init__(self, people: Sequence[Person], device: torch.device) -> None:
        self.device, self._poses = device, people
        self._looks = [
            dataclasses.replace(
                each,
                faces=each.faces.to(device),
                vertices=each.typical[None].to(device),
                present=torch.ones(1, dtype=torch.bool),
                skin=each.skin and each.skin.to(device),
                gaussians=each.gaussians and each.gaussians.to(device),
            )
            for each in people
        ]

    def _posed(self, camera: Camera) -> list[tuple[Person, Tensor]]:
        poses = (person.at(float(camera.time[0])) for person in self._poses)
        return [
            (look, in_camera(pose.to(self.device), camera))
            for look, pose in zip(self._looks, poses)
            if pose is not None
        ]

    def __call__(self, camera: Camera) -> Picture:
        """One frame, at the camera's time. Depth orders the people."""
        layers = torch.zeros(*camera.size[::-1], 5, device=self.device)
        for person, vertices in self._posed(camera):
            if box := close_up(camera, vertices, margin=CLOTHES if person.gaussians else 0.0):
                drawn, before = _drawn(person, vertices, box), layers[box.region]
                nearer = (drawn[..., 3:4] > 0) & ((before[..., 3:4] == 0) | (drawn[..., 4:] < before[..., 4:]))
                before.copy_(drawn.where(nearer, before))
        return Picture(layers[None, ..., :3], layers[None, ..., 3], layers[None, ..., 4])

    def inverse_depth_in_clip(self, camera: Camera) -> Tensor:
        """[H, W] of the people whom the clip shows as they are posed, and 0 elsewhere."""
        inverse_depth = torch.zeros(*camera.size[::-1], device=self.device)
        for person, vertices in self._posed(camera):
            if person.in_clip:
                inverse_depth = inverse_depth.maximum(
                    rasterise(vertices, person.faces, camera.intrinsics[0], camera.size).inverse_depth
                )
        return inverse_depth
